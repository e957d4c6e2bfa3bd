package waittest_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

// cloud makes a bucket for each token that it has not seen, and for each call without one.
type cloud struct {
	mu      sync.Mutex
	buckets []string
}

func (c *cloud) createBucket(token string) (id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, seen := range c.buckets {
		if token != "" && token == seen {
			return fmt.Sprint("bucket-", i)
		}
	}
	c.buckets = append(c.buckets, token)
	return fmt.Sprint("bucket-", len(c.buckets)-1)
}

func (c *cloud) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.buckets)
}

// bucketScenario has an operator that creates a bucket and then saves its ID.
func bucketScenario(tokenOf func(*ownerv1.Owner) string) func(testing.TB) {
	return func(t testing.TB) {
		provider := &cloud{}
		op := waittest.Start(t, configOf(func(ctx context.Context, c client.Client, owner *ownerv1.Owner) (ctrl.Result, error) {
			if owner.Status.Note != "" {
				return ctrl.Result{}, nil
			}
			owner.Status.Note = provider.createBucket(tokenOf(owner))
			return ctrl.Result{}, c.Status().Update(ctx, owner)
		}))
		op.Await(waitfor.Object(createOwner(t, op), condition.Field("{.status.note}")))
		assert.Equal(t, 1, provider.count(), "the number of buckets")
	}
}

func TestSweepCatchesACloudResourceThatIsCreatedTwice(t *testing.T) {
	t.Parallel()
	withoutToken := bucketScenario(func(*ownerv1.Owner) string { return "" })
	t.Run("an ordinary test misses the bug", func(t *testing.T) { withoutToken(t) })

	output := failureOf(t, func(t testing.TB) { waittest.KillAtEachWrite(t, withoutToken) })
	assert.Contains(t, output, "the number of buckets")
	assert.Regexp(t, `killed before write 1: update owners/status \S+/shop`, output)
	assert.NotContains(t, output, "after write", "the sweep ends at the first failure")

	t.Run("a token mends it", func(t *testing.T) {
		waittest.KillAtEachWrite(t, bucketScenario(func(owner *ownerv1.Owner) string { return string(owner.UID) }))
	})
}

func TestSweepKillsOnBothSidesOfEachWrite(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var storedAtRestart []int
	waittest.KillAtEachWrite(t, func(t testing.TB) {
		config := configOf(func(ctx context.Context, c client.Client, owner *ownerv1.Owner) (ctrl.Result, error) {
			for _, name := range []string{"a", "b", "c"} {
				// Errors are ignored, to show that a killed operator reaches the server no more.
				_ = c.Create(context.WithoutCancel(ctx), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: name}})
			}
			return copyValue(ctx, c, owner)
		})
		var started atomic.Pointer[waittest.Operator]
		config.Options = func(*ctrl.Options) {
			if op := started.Load(); op != nil {
				var stored corev1.ConfigMapList
				assert.NoError(t, op.Client.List(context.Background(), &stored, client.InNamespace(op.Namespace)))
				mu.Lock()
				defer mu.Unlock()
				storedAtRestart = append(storedAtRestart, len(stored.Items))
			}
		}
		op := waittest.Start(t, config)
		started.Store(op)
		op.Await(hasNote(createOwner(t, op), "first"))
	}, waittest.Parallel(3))

	// Later kills find all three, and their number depends on when each scenario ends.
	incomplete := []int{}
	for _, stored := range storedAtRestart {
		if stored < 3 {
			incomplete = append(incomplete, stored)
		}
	}
	assert.ElementsMatch(t, []int{0, 1, 1, 2, 2}, incomplete)
	assert.Contains(t, storedAtRestart, 3)
}

func TestSampleSpreadsItsRunsOverTheWrites(t *testing.T) {
	t.Parallel()
	for sample, want := range map[int][]string{
		2: {"", "/after_write_1", "/before_write_3"},
		9: {"", "/before_write_1", "/after_write_1", "/before_write_2", "/after_write_2", "/before_write_3", "/after_write_3"},
	} {
		t.Run(fmt.Sprint(sample), func(parent *testing.T) {
			var runs []string
			waittest.KillAtEachWrite(parent, func(t testing.TB) {
				runs = append(runs, strings.TrimPrefix(t.Name(), parent.Name()))
				op := waittest.Start(t, configOf(func(ctx context.Context, c client.Client, owner *ownerv1.Owner) (ctrl.Result, error) {
					if len(owner.Status.Note) == 3 {
						return ctrl.Result{}, nil
					}
					owner.Status.Note += "x"
					return ctrl.Result{}, c.Status().Update(ctx, owner)
				}))
				op.Await(hasNote(createOwner(t, op), "xxx"))
			}, waittest.Sample(sample))
			assert.Equal(parent, want, runs)
		})
	}
}

func TestAlsoShowsWhatTheClusterDoesNot(t *testing.T) {
	t.Parallel()
	scenario := func(t testing.TB) {
		provider := &cloud{}
		waittest.Also(t, "buckets", func() any { return provider.count() })
		op := waittest.Start(t, configOf(func(ctx context.Context, c client.Client, owner *ownerv1.Owner) (ctrl.Result, error) {
			if owner.Status.Note != "" {
				return ctrl.Result{}, nil
			}
			provider.createBucket("")
			owner.Status.Note = "created"
			return ctrl.Result{}, c.Status().Update(ctx, owner)
		}))
		op.Await(hasNote(createOwner(t, op), "created"))
	}
	output := failureOf(t, func(t testing.TB) { waittest.KillAtEachWrite(t, scenario, waittest.SameEndState()) })
	assert.Contains(t, output, "buckets: it is 2, and 1 when undisturbed")

	output = failureOf(t, func(t testing.TB) { waittest.KillAtEachWrite(t, scenario, waittest.SameEndState(" ")) })
	assert.Contains(t, output, `pass a path such as "spec.ports"`)

	output = failureOf(t, func(t testing.TB) {
		waittest.KillAtEachWrite(t, func(t testing.TB) {
			waittest.Also(t, "hidden", func() any { return []struct{ buckets int }{{1}} })
			scenario(t)
		}, waittest.SameEndState())
	})
	assert.Contains(t, output, "export the fields")
}
