package faults

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/watch"
	"github.com/kubewait/kubewait/waitfor"
)

// The races in this file are too narrow for a storm to hit, so each is staged.

// stagedCache can run a function between a read of ConfigMaps and its return.
type stagedCache struct {
	cache.Cache
	afterRead atomic.Pointer[func()]
	// handled counts the events of ConfigMaps that handlers are done with.
	handled atomic.Int64
}

func (c *stagedCache) install(opts *manager.Options) {
	opts.NewCache = func(cfg *rest.Config, opts cache.Options) (_ cache.Cache, err error) {
		c.Cache, err = cache.New(cfg, opts)
		return c, err
	}
}

func (c *stagedCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if _, ok := obj.(*corev1.ConfigMap); ok {
		defer c.pause()
	}
	return c.Cache.Get(ctx, key, obj, opts...)
}

func (c *stagedCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	defer c.pause()
	return c.Cache.List(ctx, list, opts...)
}

func (c *stagedCache) pause() {
	if f := c.afterRead.Swap(nil); f != nil {
		(*f)()
	}
}

func (c *stagedCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.Cache.GetInformer(ctx, obj, opts...)
	if _, ok := obj.(*corev1.ConfigMap); ok && err == nil {
		informer = countingInformer{informer, &c.handled}
	}
	return informer, err
}

// countingInformer counts updates once a handler has returned from them.
type countingInformer struct {
	cache.Informer
	handled *atomic.Int64
}

func (i countingInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.Informer.AddEventHandler(watch.Handler(func(old, current client.Object) {
		switch {
		case old == nil:
			h.OnAdd(current, false)
		case current == nil:
			h.OnDelete(old)
		default:
			h.OnUpdate(old, current)
			i.handled.Add(1)
		}
	}))
}

func TestChangeBetweenTheReadAndItsVerdictWakesTheOwner(t *testing.T) {
	t.Parallel()
	for _, r := range []role{awaitObject, awaitList} {
		for _, verdictOnly := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/VerdictOnly=%t", r.name, verdictOnly), func(t *testing.T) {
				t.Parallel()
				staged := &stagedCache{}
				// With specOnly, the subject's event is the one thing that can wake the owner.
				w := newWorld(t, setup{specOnly: true, verdictOnly: verdictOnly, adjust: staged.install})
				w.syncSubjects()
				// A wait's first read is confirmed with the API server, which would hide the race.
				w.create(r)
				w.awaitEnds()
				w.awaitSilence(2 * interval)

				wake := func() { require.NoError(t, w.markReady(r.name, "nobody")) }
				if verdictOnly {
					wake = func() { w.notify(r.name) }
				}
				staged.duringNextRead(w, wake, func() { w.release(r.name) })
				w.awaitEnds()
			})
		}
	}
}

// duringNextRead calls cause, and holds the read that follows it until the event of
// change has been handled.
func (c *stagedCache) duringNextRead(w *world, cause, change func()) {
	read, resume := make(chan struct{}), make(chan struct{})
	defer close(resume)
	c.afterRead.Store(new(func() {
		close(read)
		<-resume
	}))
	cause()
	w.await("the subject is read", func() error { return closed(read) })
	handled := c.handled.Load()
	change()
	w.await("the event is handled", func() error { return unless(c.handled.Load() > handled) })
}

func closed(c <-chan struct{}) error {
	select {
	case <-c:
		return nil
	default:
		return unless(false)
	}
}

func TestConditionAddedJustBeforeTheStatusWriteIsKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	w.create(awaitObject)
	w.awaitEnds()
	w.api.Intercept(statusWrites, testbed.Times(1, w.rivalWrite))
	w.release(awaitObject.name)
	w.awaitEnds()

	owner, err := w.stored(awaitObject.name)
	require.NoError(t, err)
	assert.Len(t, owner.Status.Conditions, 2, "the rival's condition and the wait's")
}

func TestEarlyReconcilesSpendNoAttempt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{})
	r := role{name: "hourly", subject: aProbe, every: time.Hour, attempts: 3}
	w.create(r)
	first := w.awaitReason(r.name, waitfor.ReasonWaiting)
	w.await("the owner is reconciled many times", func() error {
		w.notify(r.name)
		return unless(w.reconciles.Load() >= 10)
	})
	assert.Equal(t, first, w.awaitReason(r.name, waitfor.ReasonWaiting))
	assert.Equal(t, 1, first.Attempt)
}

// A cache that lists again reports a re-created owner as an update, from
// generation 1 to generation 1, which the controller's predicate drops.
func TestOwnerReplacedBetweenTwoListsIsReconciled(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{specOnly: true})
	w.create(awaitProbe)
	w.awaitEnds()
	w.awaitSilence(interval)

	release := w.api.HoldWatches(targets)
	w.delete(awaitProbe.name)
	w.create(awaitProbe)
	require.Positive(t, w.expireWatches(release))
	w.awaitEnds()
}

func TestMetWaitStartsAfreshWhenItsSubjectIsReplaced(t *testing.T) {
	t.Parallel()
	for _, r := range []role{awaitObject, awaitList} {
		t.Run(r.name, func(t *testing.T) {
			w := newWorld(t, setup{specOnly: true})
			w.create(r)
			w.release(r.name)
			w.awaitEnds()

			w.cast[r.name].unruly.Store(true)
			replaced := time.Now()
			w.deleteSubject(r.name)
			w.createSubject(r.name)
			assert.False(t, w.awaitReason(r.name, waitfor.ReasonWaiting).Since.Before(replaced))
			require.NoError(t, w.markReady(r.name, w.cast[r.name].uid))
			w.awaitEnds()
		})
	}
}

func TestProbeThatAlwaysHangsOrPanicsTimesOut(t *testing.T) {
	t.Parallel()
	probes := crowd{t: t}
	defer probes.wait()
	for name, misbehave := range map[string]func(context.Context) error{
		"hangs": func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		},
		"panics": func(context.Context) error { panic("injected") },
	} {
		probes.run(name, func(t *testing.T) {
			w := newWorld(t, setup{workers: 1})
			w.spoilProbes(misbehave)
			w.create(role{name: "await", subject: aProbe, timeout: 2 * interval})
			w.create(role{name: "reschedule", subject: aProbe, every: interval, timeout: 2 * interval})
			w.create(role{name: "poll", subject: aProbe, every: interval, polls: true, timeout: 2 * interval})
			w.create(awaitObject)
			w.release(awaitObject.name)
			w.awaitEnds()
			w.mendProbes() // Reschedule and Poll go on checking until they are answered.
			w.awaitSilence(time.Second)
		})
	}
}
