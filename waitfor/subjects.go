package waitfor

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
)

// Subject is what a wait checks. Make one with [Object], [Objects], [Quorum], [Probe] or
// [Time], and combine them with [All], [Any] and [In].
type Subject = engine.Subject

// Object is met when one Kubernetes object satisfies c.
//
// obj names the object and receives what was read; it is left as it is if the
// object does not exist. It may be typed, unstructured or metadata-only. If it
// has a resourceVersion, as it does after you write it, no older copy is judged.
func Object(obj client.Object, c condition.Condition) Subject { return engine.Object(obj, c) }

// Objects is met when the options select at least atLeast objects, and all of them
// satisfy c. It fails when one of them does. list receives what was read.
//
// To wait until none is left, pass 0 and condition.Deleted().
func Objects(list client.ObjectList, atLeast int, c condition.Condition, opts ...client.ListOption) Subject {
	return engine.Objects(list, atLeast, c, opts...)
}

// Quorum is met when n of the objects that the options select satisfy c. It fails only
// when n or more are selected, and too many of them have failed for n to be reached.
// list receives what was read.
func Quorum(list client.ObjectList, n int, c condition.Condition, opts ...client.ListOption) Subject {
	return engine.Quorum(list, n, c, opts...)
}

// Probe checks anything by calling f, on the goroutine that calls Until. The name
// starts the condition's message.
//
// f must return when its context ends. An error or a panic is a failed check; to
// end the wait, return a Failed verdict. To put off the next check, see [RetryAfter].
func Probe(name string, f func(context.Context) (condition.Verdict, error)) Subject {
	return engine.Probe(name, f)
}

// Time is met from t on. It wakes its owner at t in every mode, and spends no attempts.
// Derive t from the owner, such as its creation time, and not from time.Now.
func Time(t time.Time) Subject { return engine.Time(t) }

// All is met when every subject is met in the same check. It fails when one does.
func All(subjects ...Subject) Subject { return engine.All(subjects...) }

// Any is met when one subject is, even if others cannot be checked. Its message is then
// that of the first that is met. It fails only when all do.
func Any(subjects ...Subject) Subject { return engine.Any(subjects...) }

// In reads and watches the objects of s in another cluster. Keep one running Cluster for
// each, as with mgr.Add, and pass the same one every time.
//
// Every check asks that cluster's API server, so one that is out of reach is a failed
// check. Under [Await] its cache is used as the manager's is. The waiter's handlers and watches
// end once no wait uses them; the informers are the cluster's, and end when it stops.
func In(c cluster.Cluster, s Subject) Subject { return engine.In(c, s) }

// RetryAfter is an error for a [Probe] or a workflow's Resource to return, as when a server
// answers with a Retry-After header. The next check is no sooner than d, in every mode,
// whatever the backoff's Max, and after a restart too. The deadline still holds.
//
// Alone it is no failure, and the verdict beside it stands. Joined to another error, as by
// errors.Join, the check has failed. A d of zero counts as one second.
//
// A wait that was met stays so while its checks fail with RetryAfter, or give it with no
// verdict, for at most its Timeout.
func RetryAfter(d time.Duration) error {
	switch {
	case d < 0:
		return fmt.Errorf("waitfor.RetryAfter got %v: pass 0 or more, as by max(time.Until(t), 0)", d)
	case d == 0:
		d = time.Second
	}
	return decide.RetryAfterError(d)
}
