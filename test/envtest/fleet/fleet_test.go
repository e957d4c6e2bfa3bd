package fleet

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waitfor/rollout"
)

const cooldown = 100 * time.Millisecond

// fleet is a namespace of owners that have rolled out v1, and their gate's settings.
type fleet struct {
	space
	config  rollout.Config
	mode    waitfor.Mode
	options []waitfor.Option
	journal journal
	jammed  atomic.Bool // the first rollout hangs

	mu    sync.Mutex
	turns []turn // as a watch on the Lease reports them
}

type turn struct {
	holder string
	began  time.Time
}

func nameOf(i int) string { return fmt.Sprintf("o%03d", i) }

func otherThan(name string) string {
	if name == nameOf(0) {
		return nameOf(1)
	}
	return nameOf(0)
}

// newFleet deals its owners out to the shards "0" and "1". Its MaxHold is out of
// reach, so that a turn that is never released fails the test.
func newFleet(t *testing.T, size int) *fleet {
	f := &fleet{space: newSpace(t)}
	f.config = rollout.Config{Lease: client.ObjectKey{Namespace: f.ns, Name: "gate"}, Cooldown: cooldown, MaxHold: time.Hour}
	require.NoError(t, testbed.Client().Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: f.meta("release"), Data: map[string]string{"revision": "v1"},
	}))
	for i := range size {
		owner := f.create(nameOf(i), fmt.Sprint(i%2), ownerv1.OwnerSpec{})
		owner.Status.Revision, owner.Status.RolledOutGeneration = "v1", owner.Generation
		require.NoError(t, testbed.Client().Status().Update(t.Context(), owner))
	}
	f.watchLease()
	return f
}

func (f *fleet) watchLease() {
	var leases coordinationv1.LeaseList
	w, err := testbed.Client().Watch(f.t.Context(), &leases, client.InNamespace(f.ns),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	require.NoError(f.t, err)
	f.t.Cleanup(w.Stop)
	go func() {
		for event := range w.ResultChan() {
			if lease, ok := event.Object.(*coordinationv1.Lease); ok && lease.Spec.HolderIdentity != nil && lease.Spec.AcquireTime != nil {
				f.mu.Lock()
				if t := (turn{*lease.Spec.HolderIdentity, lease.Spec.AcquireTime.Time}); !slices.Contains(f.turns, t) {
					f.turns = append(f.turns, t)
				}
				f.mu.Unlock()
			}
		}
	}()
}

func (f *fleet) release(revision string) {
	require.NoError(f.t, testbed.Client().Update(f.t.Context(), &corev1.ConfigMap{
		ObjectMeta: f.meta("release"), Data: map[string]string{"revision": revision},
	}))
}

// awaitReasons waits until the owners' turn conditions have these reasons, by count.
func (f *fleet) awaitReasons(want map[string]int) {
	f.t.Helper()
	testbed.Eventually(f.t, func(c *assert.CollectT) {
		got := map[string]int{}
		for _, owner := range f.owners(c) {
			got[conditionOf(&owner, turnWait).Reason]++
		}
		assert.Equal(c, want, got)
	})
}

// awaitRevision waits until that many owners have rolled the revision out. Its
// patience starts again with each, as turns are slow on a loaded machine.
func (f *fleet) awaitRevision(revision string, want int) {
	f.t.Helper()
	got := -1
	for got < want {
		before := got
		testbed.Eventually(f.t, func(c *assert.CollectT) {
			got = 0
			for _, owner := range f.owners(c) {
				if owner.Status.Revision == revision {
					got++
				}
			}
			assert.Greater(c, got, before, "owners at %s, of %d", revision, want)
		})
	}
	require.Equal(f.t, want, got, "owners at %s", revision)
}

func (f *fleet) awaitRuns(n int) []run {
	f.t.Helper()
	testbed.Eventually(f.t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(f.journal.list()), n) })
	return f.journal.list()
}

func (f *fleet) awaitTurns(n int) (turns []turn) {
	f.t.Helper()
	testbed.Eventually(f.t, func(c *assert.CollectT) {
		f.mu.Lock()
		defer f.mu.Unlock()
		turns = slices.Clone(f.turns)
		assert.GreaterOrEqual(c, len(turns), n)
	})
	return turns
}

// jam releases v2 and returns the first holder, which hangs, once all the others wait.
func (f *fleet) jam(size int) string {
	f.t.Helper()
	f.jammed.Store(true)
	f.release("v2")
	holder := f.awaitRuns(1)[0].name
	f.awaitReasons(map[string]int{waitfor.ReasonMet: 1, waitfor.ReasonWaiting: size - 1})
	return holder
}

// unjam lets the first holder finish.
func (f *fleet) unjam() {
	f.jammed.Store(false)
	f.label(f.journal.list()[0].name, "jammed", "no")
}

// assertPaced checks that there were n rollouts, each in a turn that the Lease
// recorded a cooldown after the last, and begun after the last was finished.
// The first is excused from finishing if abandoned is set.
func (f *fleet) assertPaced(n int, abandoned bool) {
	f.t.Helper()
	runs, turns := f.awaitRuns(n), f.awaitTurns(n)
	require.Len(f.t, runs, n)
	for i := 1; i < len(turns); i++ {
		assert.GreaterOrEqual(f.t, turns[i].began.Sub(turns[i-1].began), f.config.Cooldown, "turn %d", i)
	}
	next := 0
	for i, run := range runs {
		at := slices.IndexFunc(turns[next:], func(t turn) bool { return t.holder == f.ns+"/"+run.name })
		require.GreaterOrEqual(f.t, at, 0, "%s began without a turn", run.name)
		next += at + 1
		assert.False(f.t, run.began.Before(turns[next-1].began), "%s began before its turn", run.name)
		if i > 1 || i == 1 && !abandoned {
			last := runs[i-1]
			assert.True(f.t, !last.finished.IsZero() && last.finished.Before(run.began), "%s began before %s was done", run.name, last.name)
		}
	}
}
