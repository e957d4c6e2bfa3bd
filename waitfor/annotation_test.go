package waitfor_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

const stateAnnotation = "kubewait/waits"

var inAnnotation = waitfor.WithStore(waitfor.StoreAnnotation)

func says(v condition.Verdict) waitfor.Subject {
	return waitfor.Probe("the: service", func(context.Context) (condition.Verdict, error) { return v, nil })
}

func TestTheAnnotationKeepsEveryKindOfStateThroughRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, once, paced := newRig(t, inAnnotation, pausedBySpec), &dial{state: condition.Met}, &dial{state: condition.Pending}
		waits := []waitfor.Wait{
			{Name: "Once", For: once.subject(), Once: true},
			{Name: "Paced", For: paced.subject(), Mode: every(40 * time.Minute), Timeout: time.Hour},
			{Name: "Stable", For: fixed(condition.Met), StableFor: 30 * time.Minute},
		}
		after := func(d time.Duration) waitfor.Outcome {
			time.Sleep(d)
			r.restart()
			return r.until(waits...)
		}
		assert.Equal(t, 30*time.Minute, r.requeue(after(0)))
		version := r.owner().ResourceVersion
		assert.Equal(t, 20*time.Minute, r.requeue(after(10*time.Minute)))
		assert.Equal(t, version, r.owner().ResourceVersion, "a settled wait writes nothing")

		r.suspend(true)
		after(0)
		r.suspend(false)
		assert.Equal(t, 20*time.Minute, r.requeue(after(5*time.Hour)))
		assert.Equal(t, 10*time.Minute, r.requeue(after(20*time.Minute)))
		assert.True(t, after(30*time.Minute).TimedOut())
		assert.Equal(t, [2]int{1, 2}, [2]int{once.calls, paced.calls})
		assert.Empty(t, r.owner().Status.Conditions)
		assert.Zero(t, r.writes)
	})
}

func TestAWaitMovesToTheAnnotationAndItsConditionGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, once := newRig(t), &dial{state: condition.Met}
		waits := []waitfor.Wait{
			{Name: "A", For: fixed(condition.Pending), Timeout: time.Hour},
			{Name: "Once", For: once.subject(), Once: true},
			{Name: "Plain", For: fixed(condition.Met)},
		}
		r.until(waits...)
		r.store(metav1.Condition{Type: "Own", Status: "False", Reason: "Provisioning"})
		waits = append(waits, waitfor.Wait{Name: "Own", For: fixed(condition.Met)})
		r.opts = []waitfor.Option{inAnnotation}

		time.Sleep(time.Minute)
		r.restart()
		r.refuse = errConflict // The process ends between the two writes.
		r.until(waits...)
		r.refuse = nil
		r.restart()
		assert.Equal(t, 59*time.Minute, r.requeue(r.until(waits...)))
		assert.Equal(t, 1, once.calls)
		require.Len(t, r.owner().Status.Conditions, 1)
		assert.Equal(t, "Provisioning", r.stored("Own").Reason, "the author's condition only shares a name")
	})
}

func TestAnAuthorsConditionMayHaveTheNameOfItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inAnnotation)
		wait := waitfor.Wait{Name: "A", For: says(overQuota), Mode: every(time.Hour), Timeout: time.Hour}
		for _, left := range []time.Duration{time.Hour, 59 * time.Minute, 58 * time.Minute} {
			pass := r.waiter.Begin(r.owner())
			verdict, _ := pass.Until(t.Context(), wait).Verdict("A")
			pass.Set(metav1.Condition{Type: "A", Status: "False", Reason: "Quota", Message: verdict.Message})
			assert.Equal(t, left, r.requeue(pass.Commit(t.Context())))
			time.Sleep(time.Minute)
			r.restart()
		}
		assert.Equal(t, "3 of 5", r.stored("A").Message)
	})
}

func TestAnOwnerWithNoConditionsDropsThoseThatAreSet(t *testing.T) {
	secret := &corev1.Secret{ObjectMeta: named("owner")}
	c := clientFor(secret).Build()
	pass := waitfor.NewForClient(c, "test", inAnnotation).Begin(secret)
	pass.Until(t.Context(), waitfor.Wait{Name: "A", For: fixed(condition.Met), Once: true})
	pass.Set(metav1.Condition{Type: "Ready", Status: "True", Reason: "Done"})
	pass.Observe()
	require.True(t, pass.Commit(t.Context()).Proceed())
	assert.Contains(t, secret.Annotations[stateAnnotation], "once=true")
	assert.NotContains(t, secret.Annotations[stateAnnotation], "Ready")
	assert.NoError(t, c.Update(t.Context(), secret), "the caller's own update works")
}

func TestTwoWaitersShareTheAnnotation(t *testing.T) {
	r := newRig(t, inAnnotation)
	other := waitfor.NewForClient(r.client, "other", inAnnotation)
	early := r.owner()
	r.until(waitfor.Wait{Name: "First", For: fixed(condition.Pending)})
	second := waitfor.Wait{Name: "Second", For: fixed(condition.Met)}
	assert.False(t, other.Until(t.Context(), early, second).Proceed(), "it has not seen the first")
	assert.True(t, other.Until(t.Context(), r.owner(), second).Proceed())
	assert.Regexp(t, "First.*Second", r.owner().Annotations[stateAnnotation])

	pass := other.Begin(r.owner())
	pass.Remove("First")
	pass.Remove("Second")
	pass.Commit(t.Context())
	assert.NotContains(t, r.owner().Annotations, stateAnnotation)
}

func TestAnAnnotationThatIsNotTheOwnersOwnIsIgnored(t *testing.T) {
	for _, value := range []string{
		"", "{", "null", "[]", `{"waits":7}`, `{"waits":[null,{}]}`, `{"ownGenerations":-5}`,
		`{"uid":"the-original","waits":[{"type":"A","status":"True","reason":"Met","message":"[since=2000-01-01T00:00:00Z generation=1 once=true]"}]}`,
	} {
		r := newRig(t, inAnnotation)
		owner := r.owner()
		owner.Annotations = map[string]string{stateAnnotation: value, "theirs": "kept"}
		require.NoError(t, r.client.Update(t.Context(), owner))
		out := r.until(waitfor.Wait{Name: "A", For: fixed(condition.Pending), Once: true})
		assert.NoError(t, errorOf(out), value)
		assert.False(t, out.Met(), value)
		assert.Contains(t, r.owner().Annotations[stateAnnotation], "Waiting", value)
		assert.Equal(t, "kept", r.owner().Annotations["theirs"])
	}
}

func TestTheAnnotationIsBounded(t *testing.T) {
	r := newRig(t, inAnnotation)
	wordy := says(condition.Verdict{State: condition.Pending, Message: strings.Repeat("é", 50_000)})
	waits := make([]waitfor.Wait, 400)
	for i := range waits {
		waits[i] = waitfor.Wait{Name: fmt.Sprint("Wait", i), For: wordy}
	}
	require.NoError(t, errorOf(r.until(waits[:20]...)))
	saved := r.owner()
	assert.Less(t, len(saved.Annotations[stateAnnotation]), 20*500)
	r.restart()
	require.NoError(t, errorOf(r.until(waits[:20]...)))
	assert.ErrorContains(t, errorOf(r.until(waits...)), "Pass.Remove")
	assert.Equal(t, saved, r.owner())
}
