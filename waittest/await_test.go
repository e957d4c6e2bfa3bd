package waittest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

func settings(mode string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "settings"}, Data: map[string]string{"mode": mode}}
}

func TestAwaitFailsWithTheLastVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := fake.NewClientBuilder().WithObjects(settings("slow")).Build(), time.Now()
		changing := waitfor.Probe("backup", func(context.Context) (condition.Verdict, error) {
			if time.Since(began) < 50*time.Second {
				return condition.Verdict{State: condition.Pending, Message: "copying"}, nil
			}
			return condition.Verdict{State: condition.Failed, Message: "100% of the disk is used"}, nil
		})
		assert.Equal(t, "waittest: not met after 1m0s: Failed: backup: 100% of the disk is used\n",
			failureOf(t, func(t testing.TB) { waittest.Await(t, c, changing, time.Minute) }))

		assert.Regexp(t, `Waiting: ConfigMap shop/settings: .*slow`, failureOf(t, func(t testing.TB) {
			waittest.Await(t, c, waitfor.Object(settings(""), condition.Field("{.data.mode}", "fast")), time.Second)
		}))
	})
}

func TestAwaitOutlastsAFailedVerdictAndAFailedCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		checks := 0
		waittest.Await(t, fake.NewClientBuilder().Build(), waitfor.Probe("backup", func(context.Context) (condition.Verdict, error) {
			switch checks++; checks {
			case 1:
				return condition.Verdict{State: condition.Failed}, nil
			case 2:
				return condition.Verdict{}, errors.New("no answer")
			}
			return condition.Verdict{State: condition.Met}, nil
		}), time.Minute)
		assert.Equal(t, 3, checks)
	})
}

func TestMeetJudgesObjectsAndTheirAbsence(t *testing.T) {
	fast := waittest.Meet(condition.Field("{.data.mode}", "fast"))
	for name, tt := range map[string]struct {
		matcher waittest.Matcher
		actual  any
		matches bool
		err     string
	}{
		"met":           {matcher: fast, actual: settings("fast"), matches: true},
		"pending":       {matcher: fast, actual: settings("slow")},
		"nil":           {matcher: waittest.Meet(condition.Deleted()), matches: true},
		"a nil pointer": {matcher: waittest.Meet(condition.Deleted()), actual: (*corev1.Pod)(nil), matches: true},
		"no pointer":    {matcher: fast, actual: *settings("fast"), err: "pass a pointer"},
		"no condition":  {matcher: waittest.Meet(nil), actual: settings("fast"), err: "nil"},
	} {
		matches, err := tt.matcher.Match(tt.actual)
		assert.Equal(t, tt.matches, matches, name)
		if tt.err == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, tt.err, name)
		}
	}
	assert.Regexp(t, `shop/settings to meet .*fast.*, but the verdict is Pending: .*slow`, fast.FailureMessage(settings("slow")))
	assert.Regexp(t, `shop/settings not to meet .*, but the verdict is Met`, fast.NegatedFailureMessage(settings("fast")))
}
