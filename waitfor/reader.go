package waitfor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/watch"
)

// installRecheck is when to look for a missing kind again, if no watch has a say.
const installRecheck = 5 * time.Second

// reader is how one check reads Kubernetes objects.
type reader struct {
	live *watch.Live
	// With a hub, reads register the subscriber and come from the cache.
	hub        *watch.Hub
	subscriber *watch.Subscriber
	// skipCache still registers, but asks the API server.
	skipCache bool
	// last is set for the check that decides a timeout.
	last bool
	// maybeMet is set if the last verdict, which may have come from the API server,
	// was met, or if a failed check has since hidden what it was.
	maybeMet bool
}

// Get implements client.Reader.
func (r reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if r.hub == nil {
		return r.live.Get(ctx, key, obj)
	}
	return r.hub.Get(ctx, r.subscriber, key, obj, r.skipCache, opts...)
}

// List implements client.Reader.
func (r reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if r.hub == nil {
		return r.live.List(ctx, list, opts...)
	}
	return r.hub.List(ctx, r.subscriber, list, r.skipCache, opts...)
}

func (r reader) cached() bool { return r.hub != nil && !r.skipCache }

func (r reader) uncached() reader {
	r.skipCache = true
	return r
}

// mustConfirm reports whether a verdict is too weighty for the cache: it times the
// wait out, may undo a met wait, or rests on an absence. A lagging cache shows all three.
func (r reader) mustConfirm(verdict condition.State, absent bool) bool {
	if verdict == condition.Met {
		return r.cached() && absent
	}
	return r.cached() && (r.last || r.maybeMet)
}

// kindOf names the kind of an object, or of a list's items.
func (r reader) kindOf(obj runtime.Object) string {
	if o, ok := obj.(client.Object); ok {
		if kind := o.GetObjectKind().GroupVersionKind().Kind; kind != "" {
			return kind
		}
	}
	gvk, err := watch.GVK(obj, r.live.Client.Scheme())
	if err != nil {
		return fmt.Sprintf("%T", obj)
	}
	return gvk.Kind
}

// notInstalled is the verdict on a kind that is not served, and when to look again.
func notInstalled(err error) (condition.Verdict, time.Duration) {
	verdict := condition.Verdict{State: condition.Pending, Message: "its kind is not installed"}
	if missing, ok := errors.AsType[*watch.NotInstalledError](err); ok {
		return verdict, missing.RetryIn
	}
	return verdict, installRecheck
}

// refusal is the reader of a pass that cannot be used.
type refusal struct{}

var errUnusablePass = errors.New("waitfor: this pass cannot read: return the result of its Commit, which says why")

// Get implements client.Reader.
func (refusal) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return errUnusablePass
}

// List implements client.Reader.
func (refusal) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errUnusablePass
}
