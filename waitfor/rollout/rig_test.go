package rollout_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waitfor/rollout"
)

// The defaults, and how long they let the head of the queue be late.
const (
	cooldown    = time.Minute
	maxHold     = 5 * time.Minute
	maxLateness = 10 * time.Second
)

var (
	leaseKey = client.ObjectKey{Namespace: "ops", Name: "rollout"}
	onV1     = rollout.Applied{Revision: "v1", Generation: 1}
	serial   atomic.Int64
)

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(ownerv1.AddToScheme(scheme))
	utilruntime.Must(coordinationv1.AddToScheme(scheme))
	return scheme
}

// cluster is a fake API server with owners a to e.
type cluster struct {
	client.WithWatch
	t *testing.T
}

func inBubble(t *testing.T, name string, test func(*testing.T, *cluster)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c := &cluster{t: t, WithWatch: fake.NewClientBuilder().WithScheme(newScheme()).WithStatusSubresource(&ownerv1.Owner{}).Build()}
			for _, name := range "abcde" {
				c.create(string(name), types.UID("uid-"+string(name)))
			}
			test(t, c)
		})
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (c *cluster) create(name string, uid types.UID) {
	require.NoError(c.t, c.Create(c.t.Context(), &ownerv1.Owner{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: uid, Generation: 1},
	}))
}

func (c *cluster) owner(name string) *ownerv1.Owner {
	owner := &ownerv1.Owner{}
	require.NoError(c.t, c.Get(c.t.Context(), client.ObjectKey{Namespace: "shop", Name: name}, owner))
	return owner
}

func (c *cluster) setPaused(name string, paused bool) {
	owner := c.owner(name)
	owner.Annotations = map[string]string{"paused": fmt.Sprint(paused)}
	require.NoError(c.t, c.Update(c.t.Context(), owner))
}

func (c *cluster) remove(obj client.Object) {
	require.NoError(c.t, c.Delete(c.t.Context(), obj))
}

func (c *cluster) lease() *coordinationv1.Lease {
	lease := &coordinationv1.Lease{}
	require.NoError(c.t, c.Get(c.t.Context(), leaseKey, lease))
	return lease
}

func (c *cluster) holder() string {
	return ptr.Deref(c.lease().Spec.HolderIdentity, "")
}

// operator is one manager's gate. A second one stands for a restart or a shard.
type operator struct {
	*cluster
	waiter *waitfor.Waiter
	gate   *rollout.Gate

	// fault may stand in for a request, named like "get Lease".
	fault    func(request string, send func() error) error
	mu       sync.Mutex
	requests []string
}

func (c *cluster) operator() *operator {
	o := &operator{cluster: c}
	through := func(verb string, obj client.Object, send func() error) error {
		var request string
		switch obj.(type) {
		case *coordinationv1.Lease:
			request = verb + " Lease"
		case *metav1.PartialObjectMetadata:
			request = verb + " holder"
		default: // The waiter's own, not the gate's.
			return send()
		}
		o.mu.Lock()
		o.requests = append(o.requests, request)
		o.mu.Unlock()
		if o.fault != nil {
			return o.fault(request, send)
		}
		return send()
	}
	o.waiter = waitfor.NewForClient(interceptor.NewClient(c.WithWatch, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return through("get", obj, func() error { return c.Get(ctx, key, obj, opts...) })
		},
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return through("write", obj, func() error { return c.Create(ctx, obj, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			return through("write", obj, func() error { return c.Update(ctx, obj, opts...) })
		},
	}), fmt.Sprint("operator-", serial.Add(1)),
		waitfor.WithPause(func(owner client.Object) bool { return owner.GetAnnotations()["paused"] == "true" }))

	var err error
	o.gate, err = rollout.New(o.waiter, rollout.Config{Lease: leaseKey})
	require.NoError(c.t, err)
	return o
}

func (o *operator) until(name string, have rollout.Applied, want string) waitfor.Outcome {
	owner := o.owner(name)
	return o.waiter.Until(o.t.Context(), owner, waitfor.Wait{Name: "Turn", For: o.gate.Turn(owner, have, want)})
}

// ask has each named owner ask in turn to go from v1 to want, and returns those that may.
func (o *operator) ask(names, want string) (admitted string) {
	o.t.Helper()
	for _, name := range names {
		out := o.until(string(name), onV1, want)
		_, err := out.Result()
		require.NoError(o.t, err)
		if out.Proceed() {
			admitted += string(name)
		}
	}
	return admitted
}

// askFor has the owners ask for v2 every second, and fails if one may roll out
// before d has passed. It returns those that may then.
func (o *operator) askFor(d time.Duration, names string) string {
	o.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); pass(min(time.Second, time.Until(end))) {
		require.Empty(o.t, o.ask(names, "v2"), "%s early", time.Until(end))
	}
	return o.ask(names, "v2")
}

func (o *operator) done(name string) {
	o.t.Helper()
	require.NoError(o.t, o.gate.Done(o.t.Context(), o.owner(name)))
}

func (o *operator) queueLength() float64 {
	families, err := metrics.Registry.Gather()
	require.NoError(o.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if labels := m.GetLabel(); family.GetName() == "kubewait_rollout_queue_length" &&
				labels[0].GetValue() == o.waiter.Name() && labels[1].GetValue() == "ops/rollout" {
				return m.GetGauge().GetValue()
			}
		}
	}
	require.FailNow(o.t, "the gate has no queue length series")
	return 0
}
