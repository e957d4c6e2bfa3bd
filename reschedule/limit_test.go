package reschedule_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/reschedule"
)

var (
	errBroken    = errors.New("broken")
	limitRequest = reconcile.Request{NamespacedName: client.ObjectKey{Namespace: "shop", Name: "web"}}
	limitRuns    atomic.Int64
)

// limitRig is a Limit of three failures around a scripted reconciler, and the
// reader of its one object.
type limitRig struct {
	client.Reader
	t       *testing.T
	name    string
	limited reconcile.Reconciler

	object  *metav1.ObjectMeta
	readErr error
	inner   func() (reconcile.Result, error)
	gaveUp  []error
	logs    []string
}

func newLimitRig(t *testing.T, readsObject bool) *limitRig {
	r := &limitRig{t: t, name: fmt.Sprint("limit-", limitRuns.Add(1)), object: &metav1.ObjectMeta{UID: "a", Generation: 1}}
	opts := []reschedule.LimitOption{
		reschedule.WithName(r.name),
		reschedule.OnGiveUp(func(_ context.Context, req reconcile.Request, err error) {
			assert.Equal(t, limitRequest, req)
			r.gaveUp = append(r.gaveUp, err)
		}),
	}
	if readsObject {
		opts = append(opts, reschedule.WithObject(r, &corev1.Pod{}))
	}
	r.limited = reschedule.Limit(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
		return r.inner()
	}), 3, opts...)
	return r
}

func (r *limitRig) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	if r.readErr != nil {
		return r.readErr
	}
	if r.object == nil {
		return podNotFound(key.Name)
	}
	obj.(*corev1.Pod).ObjectMeta = *r.object
	return nil
}

func podNotFound(name string) error {
	return fmt.Errorf("reading: %w", apierrors.NewNotFound(corev1.Resource("pods"), name))
}

// play runs a script of words and returns what the controller would do after
// each reconcile in it: ok, retry or stop.
func (r *limitRig) play(script string) string {
	changes := map[string]func(){
		"edit":       func() { r.object.Generation++ },
		"touch":      func() { r.object.ResourceVersion += "1" },
		"recreate":   func() { r.object = &metav1.ObjectMeta{UID: "b", Generation: 1} },
		"terminate":  func() { r.object.DeletionTimestamp = new(metav1.Now()) },
		"delete":     func() { r.object = nil },
		"unreadable": func() { r.readErr = errors.New("cache is down") },
		"readable":   func() { r.readErr = nil },
		"13h":        func() { time.Sleep(13 * time.Hour); synctest.Wait() },
	}
	var outcomes []string
	for word := range strings.FieldsSeq(script) {
		if change, ok := changes[word]; ok {
			change()
			continue
		}
		switch err := r.reconcile(word); {
		case err == nil:
			outcomes = append(outcomes, "ok")
		case errors.Is(err, reconcile.TerminalError(nil)):
			outcomes = append(outcomes, "stop")
		default:
			outcomes = append(outcomes, "retry")
		}
	}
	return strings.Join(outcomes, " ")
}

func (r *limitRig) reconcile(word string) error {
	ctx, cancel := context.WithCancel(logf.IntoContext(r.t.Context(),
		funcr.New(func(_, line string) { r.logs = append(r.logs, line) }, funcr.Options{})))
	defer cancel()

	result, cause, during := reconcile.Result{Priority: new(7)}, errBroken, func() {}
	switch word {
	case "fail":
	case "succeed":
		cause = nil
	case "wait":
		result.RequeueAfter, cause = time.Minute, nil
	case "terminal":
		cause = reconcile.TerminalError(errBroken)
	case "notfound":
		cause = podNotFound(limitRequest.Name)
	case "notfound-other":
		cause = podNotFound("db")
	case "shutdown":
		during = cancel
	case "canceled":
		cause = context.Canceled
	case "timeout":
		ctx, cancel = context.WithTimeout(ctx, 0)
		defer cancel()
		cause = ctx.Err()
	case "fail-while-edited":
		during = func() { r.object.Generation++ }
	case "panic":
		result, cause, during = reconcile.Result{}, nil, explodeInReconcile
	default:
		require.FailNow(r.t, "unknown word", word)
	}
	r.inner = func() (reconcile.Result, error) {
		during()
		return result, cause
	}
	got, err := r.limited.Reconcile(ctx, limitRequest)
	assert.Equal(r.t, result, got, "the result passes through")
	if cause != nil {
		assert.ErrorIs(r.t, err, cause)
	}
	return err
}

func explodeInReconcile() { panic("100% boom") }

// scrape returns the rig's series as "name" or "name/cause".
func (r *limitRig) scrape() map[string]float64 {
	families, err := metrics.Registry.Gather()
	require.NoError(r.t, err)
	series := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name, ours := family.GetName(), false
			for _, label := range m.GetLabel() {
				if label.GetName() == "controller" {
					ours = label.GetValue() == r.name
				} else {
					name += "/" + label.GetValue()
				}
			}
			if ours {
				series[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return series
}

func TestLimitSpendsAndRenewsBudgets(t *testing.T) {
	const spend, spent = "fail fail fail ", "retry retry stop "
	tests := []struct {
		name         string
		readsObject  bool
		script, want string
		giveUps      int
		counts       float64
	}{
		{"the last failure is terminal", false, spend, spent, 1, 1},
		{"past the limit an event earns one try", false, spend + "fail fail", spent + "stop stop", 1, 1},
		{"success clears the count", false, "fail fail succeed " + spend, "retry retry ok " + spent, 1, 1},
		{"success past the limit renews the budget", false, spend + "succeed " + spend, spent + "ok " + spent, 2, 1},
		{"waiting is no failure", false, "wait wait wait wait", "ok ok ok ok", 0, 0},
		{"waiting ends a run of failures", false, "fail fail wait fail fail", "retry retry ok retry retry", 0, 1},
		{"a terminal error is not counted", false, "terminal terminal terminal fail", "stop stop stop retry", 0, 1},
		{"a terminal error earns no budget", false, spend + "terminal fail", spent + "stop stop", 1, 1},
		{"shutdown leaves the count alone", false, "fail fail shutdown shutdown fail", "retry retry retry retry stop", 1, 1},
		{"a reconciliation timeout is a failure", false, "timeout timeout timeout", spent, 1, 1},
		{"the reconciler's own cancellation is a failure", false, "canceled canceled canceled", spent, 1, 1},
		{"a panic spends the budget", false, "panic panic fail", "stop stop stop", 1, 1},
		{"success after a panic renews the budget", false, "panic succeed fail", "stop ok retry", 1, 1},
		{"an unseen edit earns nothing", false, spend + "edit fail", spent + "stop", 1, 1},
		{"resyncs keep a budget spent", false, spend + "13h fail 13h fail 13h fail", spent + "stop stop stop", 1, 1},

		{"a new generation earns a budget", true, spend + "edit " + spend, spent + spent, 2, 1},
		{"a new UID earns a budget", true, spend + "recreate " + spend, spent + spent, 2, 1},
		{"the start of deletion earns a budget", true, spend + "terminate " + spend, spent + spent, 2, 1},
		{"a status write earns nothing", true, spend + "touch fail", spent + "stop", 1, 1},
		{"an edit is not charged for the try before it", true, "fail-while-edited " + spend, "retry " + spent, 1, 1},
		{"a failed read earns nothing", true, "fail unreadable fail readable fail", spent, 1, 1},
		{"a first failed read earns nothing", true, "unreadable fail readable fail fail", spent, 1, 1},
		{"an edit is seen after a failed read", true, spend + "edit unreadable fail readable fail", spent + "stop retry", 1, 1},
		{"a missing namesake is an ordinary failure", true, "notfound notfound notfound notfound", spent + "stop", 1, 1},
		{"another missing object is an ordinary failure", false, "notfound-other notfound-other notfound-other fail", spent + "stop", 1, 1},

		{"gone: NotFound ignored", false, spend + "delete succeed", spent + "ok", 1, 0},
		{"gone: NotFound unignored", false, "delete notfound notfound notfound", spent, 1, 0},
		{"gone: NotFound unignored past the limit", false, spend + "delete notfound", spent + "stop", 1, 0},
		{"gone: fails for ever", false, "delete " + spend + "13h 13h", spent, 1, 0},
		{"gone: never reconciled again", true, spend + "delete 13h 13h", spent, 1, 0},
		{"gone and seen: NotFound unignored", true, "fail delete notfound", "retry stop", 0, 0},
		{"gone and seen: fails for ever", true, spend + "delete " + spend, spent + spent, 2, 0},
		{"gone and seen: terminal error", true, "fail delete terminal", "retry stop", 0, 0},
		{"gone and seen: panic", true, "fail delete panic", "retry stop", 1, 0},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newLimitRig(t, tt.readsObject)
				assert.Equal(t, strings.TrimSpace(tt.want), r.play(tt.script))
				assert.Len(t, r.gaveUp, tt.giveUps)
				assert.Equal(t, tt.counts, r.scrape()["kubewait_limit_failing_objects"])
			})
		})
	}
}

func TestLimitLogsAndCountsRetriesAndGivingUp(t *testing.T) {
	r := newLimitRig(t, false)
	r.play("fail fail fail fail")

	assert.Equal(t, []string{
		`"level"=0 "msg"="Retrying after a failure" "failures"=1 "maxFailures"=3 "error"="broken"`,
		`"level"=0 "msg"="Retrying after a failure" "failures"=2 "maxFailures"=3 "error"="broken"`,
		`"msg"="Giving up" "error"="giving up at failure 3: broken" "failures"=3 "maxFailures"=3`,
	}, r.logs)
	assert.Equal(t, map[string]float64{
		"kubewait_limit_retries_total":           2,
		"kubewait_limit_give_ups_total/failures": 1,
		"kubewait_limit_give_ups_total/panic":    0,
		"kubewait_limit_failing_objects":         1,
	}, r.scrape())
	require.Len(t, r.gaveUp, 1)
	assert.ErrorIs(t, r.gaveUp[0], errBroken)
}

func TestLimitReportsAPanicWithItsStack(t *testing.T) {
	r := newLimitRig(t, false)
	err := r.reconcile("panic")

	require.ErrorIs(t, err, reconcile.TerminalError(nil))
	require.Len(t, r.logs, 1)
	require.Len(t, r.gaveUp, 1)
	for _, report := range []string{err.Error(), r.logs[0], r.gaveUp[0].Error()} {
		assert.Contains(t, report, "panic: 100% boom")
		assert.Contains(t, report, "explodeInReconcile")
	}
	assert.Equal(t, 1.0, r.scrape()["kubewait_limit_give_ups_total/panic"])
}

var alwaysBroken = reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
	return reconcile.Result{}, errBroken
})

func TestLimitStillGivesUpWhenTheCallbackPanics(t *testing.T) {
	limited := reschedule.Limit(alwaysBroken, 1, reschedule.OnGiveUp(func(context.Context, reconcile.Request, error) {
		panic("callback")
	}))
	_, err := limited.Reconcile(t.Context(), limitRequest)
	assert.ErrorIs(t, err, reconcile.TerminalError(nil))
	assert.ErrorIs(t, err, errBroken)
}

func TestLimitCountsEachObjectApart(t *testing.T) {
	limited := reschedule.Limit(alwaysBroken, 5, nil, reschedule.OnGiveUp(nil), reschedule.WithName("\xff"))
	var workers sync.WaitGroup
	for i := range 20 {
		workers.Go(func() {
			req := reconcile.Request{NamespacedName: client.ObjectKey{Namespace: fmt.Sprint(i % 4), Name: fmt.Sprint(i / 4)}}
			for try := 1; try <= 5; try++ {
				_, err := limited.Reconcile(t.Context(), req)
				assert.Equal(t, try == 5, errors.Is(err, reconcile.TerminalError(nil)), "%s, try %d", req, try)
			}
		})
	}
	workers.Wait()
}

func TestLimitNamesTheFixForBadArguments(t *testing.T) {
	tests := map[string]struct {
		limited reconcile.Reconciler
		want    string
	}{
		"nil reconciler":   {reschedule.Limit(nil, 3), "the reconciler is nil"},
		"zero failures":    {reschedule.Limit(alwaysBroken, 0), "maxFailures is 0: pass 1 or more"},
		"negative":         {reschedule.Limit(alwaysBroken, -1), "maxFailures is -1: pass 1 or more"},
		"nil reader":       {reschedule.Limit(alwaysBroken, 3, reschedule.WithObject(nil, &corev1.Pod{})), "WithObject needs"},
		"nil kind":         {reschedule.Limit(alwaysBroken, 3, reschedule.WithObject(&limitRig{}, nil)), "WithObject needs"},
		"nil kind pointer": {reschedule.Limit(alwaysBroken, 3, reschedule.WithObject(&limitRig{}, (*corev1.Pod)(nil))), "WithObject needs"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			_, err := tt.limited.Reconcile(t.Context(), limitRequest)
			assert.ErrorIs(t, err, reconcile.TerminalError(nil))
			assert.ErrorContains(t, err, tt.want)
		})
	}
}
