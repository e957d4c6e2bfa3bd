package waitfor_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

func TestTheVerdictIsTheSubjectsOwnWhetherOrNotItIsChecked(t *testing.T) {
	done := condition.Verdict{State: condition.Met, Reason: "Done", Message: "at last: [1 of 1]"}
	bare := condition.Verdict{State: condition.Unknown}
	hourly := waitfor.Wait{Mode: every(time.Hour), Timeout: 9 * time.Hour}
	for title, tc := range map[string]struct {
		subject waitfor.Subject
		wait    waitfor.Wait
		want    condition.Verdict
	}{
		"awaited":          {says(overQuota), waitfor.Wait{}, overQuota},
		"between attempts": {says(overQuota), hourly, overQuota},
		"with no words":    {says(bare), hourly, bare},
		"once":             {says(done), waitfor.Wait{Once: true}, done},
		"remembered":       {says(done), waitfor.Wait{Remember: time.Hour}, done},
		"not yet stable":   {says(done), waitfor.Wait{Mode: hourly.Mode, Timeout: hourly.Timeout, StableFor: time.Hour}, done},
		"timed out":        {says(overQuota), waitfor.Wait{Timeout: time.Second}, overQuota},
		"an object":        {configMap("missing"), hourly, isUp.Evaluate(nil)},
		"a failed check": {
			(&dial{err: errors.New("refused")}).subject(), hourly,
			condition.Verdict{State: condition.Unknown, Reason: waitfor.ReasonCheckFailed, Message: "dial: refused"},
		},
	} {
		for _, store := range []waitfor.Store{waitfor.StoreStatus, waitfor.StoreAnnotation, waitfor.StoreMemory} {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, waitfor.WithStore(store))
				tc.wait.Name, tc.wait.For = "A", tc.subject
				for _, then := range []func(){func() {}, r.restart, func() {}} {
					got, has := r.until(tc.wait).Verdict("A")
					assert.True(t, has, title)
					assert.Equal(t, tc.want, got, title)
					time.Sleep(time.Minute)
					then()
				}
			})
		}
	}
}

func TestAWaitThatDidNotRunHasNoVerdict(t *testing.T) {
	r := newRig(t, pausedBySpec)
	wait := waitfor.Wait{Name: "A", For: fixed(condition.Met)}
	_, has := r.until(wait).Verdict("Other")
	assert.False(t, has)
	r.suspend(true)
	_, has = r.until(wait).Verdict("A")
	assert.False(t, has)
}

func TestASelectionOrAGroupHasTheReasonOfItsWorstMember(t *testing.T) {
	r := newRig(t)
	r.label("first", "down")
	r.label("second", "broken")
	withReason := condition.Func("up", func(cm *corev1.ConfigMap) condition.Verdict {
		return condition.Verdict{State: isUp.Evaluate(cm).State, Reason: cm.Name}
	})
	selection := waitfor.Objects(&corev1.ConfigMapList{}, 1, withReason)
	for _, subject := range []waitfor.Subject{selection, waitfor.All(says(overQuota), selection)} {
		verdict, _ := r.until(waitfor.Wait{Name: "A", For: subject}).Verdict("A")
		assert.Equal(t, "second", verdict.Reason)
	}
}
