package waitfor_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

var errConflict = apierrors.NewConflict(schema.GroupResource{}, "app", errors.New("changed"))

func TestOutcomesMergeWithoutJoiningTheTwoErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("refused")
		ordinary := waitfor.Wait{Name: "Ordinary", For: (&dial{err: cause}).subject()}
		terminal := waitfor.Wait{Name: "Terminal", For: fixed(condition.Failed)}
		soon := waitfor.Wait{Name: "Soon", For: fixed(condition.Pending), Timeout: time.Second}
		late := waitfor.Wait{Name: "Late", For: fixed(condition.Pending), Timeout: time.Hour}
		never := waitfor.Wait{Name: "Never", For: fixed(condition.Pending)}
		r := newRig(t)

		err := errorOf(r.until(terminal, ordinary, soon))
		assert.ErrorIs(t, err, cause)
		assert.NotErrorIs(t, err, reconcile.TerminalError(nil))
		fatal := (&dial{err: reconcile.TerminalError(errors.New("fatal"))}).subject()
		err = errorOf(r.until(waitfor.Wait{Name: "Both", For: waitfor.All(fatal, ordinary.For)}))
		assert.ErrorContains(t, err, "fatal")
		assert.NotErrorIs(t, err, reconcile.TerminalError(nil))
		assert.ErrorIs(t, errorOf(r.until(soon, terminal)), reconcile.TerminalError(nil))
		assert.Equal(t, time.Second, r.requeue(r.until(late, never, soon)))
		assert.Zero(t, r.requeue(r.until(never)))
		assert.True(t, r.until().Proceed())
		assert.False(t, waitfor.Outcome{}.Proceed())
	})
}

func TestAConflictVoidsThePass(t *testing.T) {
	r := newRig(t)
	r.refuse = errConflict
	for _, state := range []condition.State{condition.Met, condition.Failed} {
		owner := r.owner()
		out := r.waiter.Until(t.Context(), owner, waitfor.Wait{Name: "A", For: fixed(state)})
		assert.False(t, out.Proceed())
		assert.Positive(t, r.requeue(out))
		assert.Empty(t, owner.Status.Conditions)
	}
}

func TestAnOwnerThatIsGoneEndsQuietly(t *testing.T) {
	r := newRig(t)
	owner := r.owner()
	require.NoError(t, r.client.Delete(t.Context(), owner))
	out := r.waiter.Until(t.Context(), owner, waitfor.Wait{Name: "A", For: fixed(condition.Pending), Timeout: time.Hour})
	assert.False(t, out.Proceed())
	assert.Zero(t, r.requeue(out))
}

func TestAStaleOwnerIsNotChecked(t *testing.T) {
	r, d := newRig(t), &dial{state: condition.Met}
	stale, wait := r.owner(), waitfor.Wait{Name: "A", For: d.subject()}
	r.until(wait)
	out := r.waiter.Until(t.Context(), stale, wait)
	assert.False(t, out.Proceed())
	assert.Positive(t, r.requeue(out))
	assert.Equal(t, 1, d.calls)

	require.NoError(t, r.client.Delete(t.Context(), stale))
	require.NoError(t, r.client.Create(t.Context(), &App{ObjectMeta: named("app")}))
	assert.True(t, r.until(wait).Met(), "a namesake on the fake client is not stale")
}

func TestAnEndedContextCountsNoAttempt(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	out := r.waiter.Until(ctx, r.owner(), waitfor.Wait{Name: "A", Mode: every(time.Hour), Timeout: time.Hour,
		For: waitfor.Probe("cut short", func(ctx context.Context) (condition.Verdict, error) {
			cancel()
			return condition.Verdict{}, ctx.Err()
		})})
	assert.False(t, out.Proceed())
	assert.Positive(t, r.requeue(out))
	assert.Zero(t, r.writes)
}

func TestManyConcurrentWaitsAreSavedByCommit(t *testing.T) {
	r := newRig(t)
	owner := r.owner()
	pass := r.waiter.Begin(owner)
	var steps sync.WaitGroup
	for i := range 100 {
		steps.Go(func() {
			assert.True(t, pass.Until(t.Context(), waitfor.Wait{Name: fmt.Sprint("Step", i), For: fixed(condition.Met)}).Met())
		})
	}
	steps.Wait()
	assert.Zero(t, r.writes)
	assert.True(t, pass.Commit(t.Context()).Met())
	assert.True(t, pass.Commit(t.Context()).Met())
	assert.Len(t, owner.Status.Conditions, 100)
	assert.Equal(t, r.owner(), owner)
}

func TestSetAndRemove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		commit := func(edit func(*waitfor.Pass)) waitfor.Outcome {
			pass := r.waiter.Begin(r.owner())
			edit(pass)
			return pass.Commit(t.Context())
		}
		set := func(status metav1.ConditionStatus, reason, message string) waitfor.Outcome {
			return commit(func(p *waitfor.Pass) {
				p.Set(metav1.Condition{Type: "Ready", Status: status, Reason: reason, Message: message})
			})
		}
		set("False", "One", strings.Repeat("x", 100_000))
		first := r.stored("Ready")
		assert.Len(t, first.Message, 32768)
		assert.EqualValues(t, 1, first.ObservedGeneration)

		time.Sleep(time.Second)
		set("False", "Two", "")
		assert.Equal(t, first.LastTransitionTime, r.stored("Ready").LastTransitionTime)
		set("True", "Two", "")
		assert.True(t, r.stored("Ready").LastTransitionTime.After(first.LastTransitionTime.Time))

		set("True", "Two", "new text")
		assert.Empty(t, r.stored("Ready").Message)
		time.Sleep(30 * time.Second)
		set("True", "Two", "new text")
		assert.Equal(t, "new text", r.stored("Ready").Message)

		assert.ErrorContains(t, errorOf(set("True", "two words", "")), "reason")
		assert.ErrorContains(t, errorOf(set("Maybe", "Two", "")), "status")
		assert.ErrorContains(t, errorOf(commit(func(p *waitfor.Pass) { p.Set(metav1.Condition{}) })), "type")

		for range 2 {
			commit(func(p *waitfor.Pass) {
				p.Remove("Ready")
				_, has := p.Condition("Ready")
				assert.False(t, has)
			})
		}
		assert.Empty(t, r.owner().Status.Conditions)

		cause := errors.New("mine")
		assert.ErrorIs(t, errorOf(commit(func(p *waitfor.Pass) { p.Fail(cause) })), cause)
		assert.Positive(t, r.requeue(commit(func(p *waitfor.Pass) { p.Fail(errConflict) })))
		assert.True(t, commit(func(p *waitfor.Pass) { p.Fail(nil) }).Proceed())
	})
}

func TestTheOtherStoresWriteNothingAndKeepTheClock(t *testing.T) {
	for store, edits := range map[waitfor.Store]int{waitfor.StoreCaller: 1, waitfor.StoreMemory: 0} {
		synctest.Test(t, func(t *testing.T) {
			r, d := newRig(t, waitfor.WithStore(store)), &dial{}
			wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: every(time.Minute), Timeout: 90 * time.Second}
			for _, want := range []time.Duration{time.Minute, 30 * time.Second, 30 * time.Second} {
				owner := r.owner() // It never shows what the caller was to save.
				assert.Equal(t, want, r.requeue(r.waiter.Until(t.Context(), owner, wait)))
				assert.Len(t, owner.Status.Conditions, edits)
				time.Sleep(30 * time.Second)
			}
			assert.True(t, r.until(wait).TimedOut())
			assert.Equal(t, 3, d.calls)
			assert.Zero(t, r.writes)
		})
	}
}

func TestASetOrRemoveBeforeAWaitDoesNotRestartIt(t *testing.T) {
	for _, first := range []func(*waitfor.Pass){
		func(p *waitfor.Pass) { p.Set(metav1.Condition{Type: "A", Status: "Unknown", Reason: "Initializing"}) },
		func(p *waitfor.Pass) { p.Remove("A") },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			for _, left := range []time.Duration{time.Hour, 59 * time.Minute, 58 * time.Minute} {
				pass := r.waiter.Begin(r.owner())
				first(pass)
				pass.Until(t.Context(), waitfor.Wait{Name: "A", For: fixed(condition.Pending), Timeout: time.Hour})
				assert.Equal(t, left, r.requeue(pass.Commit(t.Context())))
				time.Sleep(time.Minute)
			}
		})
	}
}

// Waiter.Until leaves the pass out for a wait that is still met. That must not show.
func TestUntilIsAPassInOneCall(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			dice := rand.New(rand.NewPCG(seed, 0))
			opts := []waitfor.Option{pausedBySpec, waitfor.WithPollBudget(0)}
			short, long, d := newRig(t, opts...), newRig(t, opts...), &dial{}
			wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: modes(time.Second)[seed%3], Timeout: time.Minute}
			changes := []func(*rig){
				(*rig).restart,
				func(r *rig) { r.erase() },
				func(r *rig) { r.suspend(!r.owner().Spec.Suspend) },
				func(r *rig) { r.suspend(false) },
				func(*rig) { d.state = condition.Pending },
				func(*rig) { d.err = errors.New("refused") },
				func(*rig) { d.err = waitfor.RetryAfter(time.Second) },
			}
			for range 40 {
				d.state, d.err = condition.Met, nil
				if i := dice.IntN(3 * len(changes)); i < len(changes) {
					changes[i](short)
					changes[i](long)
				}
				d.calls = 0
				got, calls := short.until(wait), d.calls
				pass := long.waiter.Begin(long.owner())
				pass.Until(t.Context(), wait)
				require.Equal(t, pass.Commit(t.Context()), got)
				require.Equal(t, 2*calls, d.calls)
				require.Equal(t, long.owner(), short.owner())
				time.Sleep(2 * time.Second)
			}
		})
	}
}

func TestWordsThatWereHeldBackAreStoredAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		saying := func(message string) waitfor.Wait {
			return waitfor.Wait{Name: "A", For: says(condition.Verdict{State: condition.Pending, Message: message})}
		}
		r.until(saying("old"))
		r.until(saying("new"))
		require.Contains(t, r.stored("A").Message, "old")
		r.restart()
		r.until(saying("new"))
		assert.Contains(t, r.stored("A").Message, "new")
	})
}
