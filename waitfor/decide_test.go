package waitfor_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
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
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestRescheduleFollowsItsBackoffAndChecksOnceMoreAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, d := newRig(t), &dial{}
		wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: waitfor.Reschedule(reschedule.Exponential(time.Second, 5*time.Second)), Timeout: 15 * time.Second}
		for _, seconds := range []int{1, 2, 4, 5, 3} {
			want := time.Duration(seconds) * time.Second
			assert.Equal(t, want, r.requeue(r.until(wait)))
			time.Sleep(want / 2)
			early := r.until(wait)
			assert.Equal(t, want/2, r.requeue(early))
			assert.False(t, early.Checked())
			time.Sleep(want / 2)
		}
		out := r.until(wait)
		assert.True(t, out.TimedOut())
		assert.EqualError(t, errorOf(out), `terminal error: wait "A" timed out after 15s: dial: Unknown`)
		assert.Equal(t, [2]int{6, 6}, [2]int{d.calls, r.progress().Attempt})

		r.until(wait)
		assert.Equal(t, [2]int{7, 6}, [2]int{d.calls, r.progress().Attempt},
			"a wait that is over still checks, and counts nothing")
	})
}

func TestAFailedCheckIsAnErrorOnlyUnderAwait(t *testing.T) {
	cause := errors.New("refused")
	for _, mode := range []waitfor.Mode{waitfor.Await(), every(time.Second), waitfor.Poll(time.Second)} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, waitfor.WithPollBudget(0))
			wait := waitfor.Wait{Name: "A", For: (&dial{err: cause}).subject(), Mode: mode, Timeout: time.Minute}
			err := errorOf(r.until(wait))
			assert.Equal(t, mode == waitfor.Await(), errors.Is(err, cause), mode)
			assert.Equal(t, mode == waitfor.Await(), r.progress().Attempt == 0, mode)
			assert.NotErrorIs(t, err, reconcile.TerminalError(nil))
			assert.Equal(t, metav1.ConditionUnknown, r.stored("A").Status)

			time.Sleep(time.Minute)
			assert.ErrorIs(t, errorOf(r.until(wait)), waitfor.ErrTimedOut, "the deadline runs either way")
		})
	}
}

func TestAStoredStateThatCannotBeRightIsNotTrusted(t *testing.T) {
	const since, afresh = "since=1999-12-31T23:59:00.000Z", "[since=2000-01-01T00:00:00.000Z attempt=1 next=2000-01-01T00:00:10.000Z]"
	const resumed = "[" + since + " attempt=4 next=2000-01-01T00:00:10.000Z]"
	for stored, want := range map[string]string{
		"[" + since + " attempt=3]":                               resumed,
		"[" + since + " attempt=3 later=field]":                   resumed,
		"[" + since + " attempt=3 next=2000-01-01T09:00:00.000Z]": resumed,
		"[" + since + " attempt=3 released=true]":                 resumed,
		"[" + since + " attempt=3 next=2000-01-01T00:00:04.000Z]": "[" + since + " attempt=3 next=2000-01-01T00:00:04.000Z]",
		"[" + since + " attempt=9223372036854775807]":             "[" + since + " attempt=9223372036854775807 next=2000-01-01T00:00:10.000Z]",
		"[" + since + " attempt=-1]":                              afresh,
		"[" + since + " attempt=3 key=0123]":                      afresh,
		"[since=2000-01-01T00:00:01.000Z attempt=3]":              afresh,
		"[since=yesterday]":                                       afresh,
		"no suffix":                                               afresh,
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.store(metav1.Condition{Type: "A", Status: "False", Reason: "Waiting", ObservedGeneration: 1, Message: "dial: Pending " + stored})
			out := r.until(waitfor.Wait{Name: "A", For: fixed(condition.Pending), Mode: every(10 * time.Second), Timeout: time.Hour})
			assert.Equal(t, "dial: Pending "+want, strings.Replace(r.stored("A").Message, " generation=1", "", 1), stored)
			assert.False(t, out.Proceed(), stored)
		})
	}
}

func TestAWaitThatStopsBeingMetOrFailedStartsAfresh(t *testing.T) {
	for _, between := range []condition.State{condition.Met, condition.Failed} {
		synctest.Test(t, func(t *testing.T) {
			r, d := newRig(t), &dial{}
			wait := waitfor.Wait{Name: "A", For: d.subject(), Timeout: time.Minute}
			r.until(wait)
			time.Sleep(time.Hour)
			d.state = between
			r.until(wait)
			time.Sleep(time.Hour)
			d.state = condition.Pending
			assert.Equal(t, time.Minute, r.requeue(r.until(wait)))
		})
	}
}

func TestALongerTimeoutRevivesATimedOutWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Timeout: time.Minute}
		r.until(wait)
		time.Sleep(time.Minute)
		require.True(t, r.until(wait).TimedOut())
		wait.Timeout = time.Hour
		assert.Equal(t, 59*time.Minute, r.requeue(r.until(wait)))
	})
}

func TestAStaleOwnerBacksOffButNotBeyondItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.refuse = apierrors.NewConflict(schema.GroupResource{}, "app", errors.New("it has changed"))
		wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Timeout: 5 * time.Second}
		for _, milliseconds := range []int{200, 200, 400, 800, 1600, 1800} {
			delay := r.requeue(r.until(wait))
			assert.Equal(t, time.Duration(milliseconds)*time.Millisecond, delay)
			time.Sleep(delay)
		}
	})
}

func TestTheLongestDurationsDoNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, waitfor.WithPollBudget(0))
		for name, mode := range map[string]waitfor.Mode{"A": waitfor.Await(), "B": every(math.MaxInt64), "C": waitfor.Poll(math.MaxInt64)} {
			d := &dial{}
			for range 2 {
				assert.Greater(t, r.requeue(r.until(waitfor.Wait{Name: name, For: d.subject(), Mode: mode, Timeout: math.MaxInt64})), 1000*time.Hour, mode)
			}
			assert.Equal(t, mode == waitfor.Await(), d.calls == 2, mode)
		}
	})
}

func TestAReleasedPollSlowsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Mode: waitfor.Poll(10 * time.Millisecond), Timeout: time.Second, OnTimeout: waitfor.Proceed()}
		assert.Equal(t, time.Second/4, r.requeue(r.until(wait)))
		time.Sleep(time.Hour)
		out := r.until(wait)
		assert.True(t, out.Proceed())
		assert.Equal(t, 30*time.Second, r.requeue(out))
	})
}

func TestRememberLastsForItsDurationAndKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, d := newRig(t), &dial{state: condition.Met}
		wait := waitfor.Wait{Name: "A", For: d.subject(), Remember: time.Minute}
		expect := func(calls int, requeue time.Duration) {
			t.Helper()
			out := r.until(wait)
			assert.True(t, out.Met())
			assert.GreaterOrEqual(t, r.requeue(out), requeue)
			assert.LessOrEqual(t, r.requeue(out), requeue+wait.Remember/5)
			assert.Equal(t, calls, d.calls)
		}
		expect(1, time.Minute)
		time.Sleep(20 * time.Second)
		expect(1, 40*time.Second)
		time.Sleep(40 * time.Second)
		expect(2, time.Minute)

		owner := r.owner()
		owner.Generation++
		require.NoError(t, r.client.Update(t.Context(), owner))
		expect(3, time.Minute)
		wait.Key = "other"
		expect(4, time.Minute)
		expect(4, time.Minute)
	})
}

// Reconciles come at random times, the verdict wanders, writes fail and the
// operator restarts. Only a restart may forget what could not be written.
func TestInvariantsHoldOverRandomHistories(t *testing.T) {
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r, d := newRig(t, waitfor.WithPollBudget(0)), &dial{}
			const pause = 3 * time.Second
			mode := []waitfor.Mode{waitfor.Await(), every(pause), waitfor.Poll(pause)}[seed%3]
			wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: mode, Timeout: 20 * time.Second, OnTimeout: waitfor.GiveUp()}
			var began, lastCheck time.Time
			attempt := 0
			for range 80 {
				time.Sleep(time.Duration(random.IntN(2500)) * time.Millisecond)
				d.state, d.err, r.refuse = condition.Pending, nil, nil
				switch random.IntN(25) {
				case 0:
					d.state = condition.Met
				case 1, 2, 3:
					d.err = errors.New("refused")
				case 4, 5, 6:
					r.refuse = errors.New("the server is down")
				}
				now, calls := time.Now(), d.calls
				out := r.until(wait)
				checked := d.calls > calls
				expired := !began.IsZero() && now.Sub(began) >= wait.Timeout
				due := mode == waitfor.Await() || began.IsZero() || expired || now.Sub(lastCheck) >= pause
				require.Equal(t, due, checked, "seed %d", seed)
				require.Equal(t, checked && d.state == condition.Met, out.Met(), "seed %d", seed)
				require.Equal(t, expired && !out.Met(), out.TimedOut(), "seed %d", seed)

				decided, _ := out.Condition("A")
				progress, _ := reschedule.ProgressOf(decided)
				switch {
				case out.Met():
					began, attempt = time.Time{}, 0
				case began.IsZero():
					began = now
				}
				require.True(t, began.Equal(progress.Since), "seed %d", seed)
				require.GreaterOrEqual(t, progress.Attempt, attempt, "seed %d", seed)
				if attempt = progress.Attempt; checked {
					lastCheck = now
				}
				if r.refuse == nil && random.IntN(5) == 0 {
					r.restart()
				}
			}
		})
	}
}
