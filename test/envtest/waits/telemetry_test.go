package waits

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// scrape returns the operator's series from a metrics endpoint.
func (op *operator) scrape(t assert.TestingT, url string) (series []string) {
	response, err := http.Get(url)
	if !assert.NoError(t, err) {
		return nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	for line := range strings.Lines(string(body)) {
		if strings.HasPrefix(line, "kubewait_") && strings.Contains(line, `controller="`+op.name+`"`) {
			series = append(series, strings.TrimSpace(strings.ReplaceAll(line, op.name, "app")))
		}
	}
	return series
}

// metric sums the operator's series of one name.
func (op *operator) metric(t assert.TestingT, name string) (sum float64) {
	server := httptest.NewServer(promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	defer server.Close()
	for _, line := range op.scrape(t, server.URL) {
		if strings.HasPrefix(line, name+"{") {
			value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			assert.NoError(t, err)
			sum += value
		}
	}
	return sum
}

func (op *operator) awaitMetric(name string, want float64) {
	op.t.Helper()
	testbed.Eventually(op.t, func(c *assert.CollectT) { assert.InDelta(c, want, op.metric(c, name), 0, name) })
}

// events lists an owner's Events in order, as type, reason and note.
func (s space) events(t assert.TestingT, owner string) (story []string) {
	var list eventsv1.EventList
	assert.NoError(t, testbed.Client().List(s.t.Context(), &list, client.InNamespace(s.ns), client.MatchingFields{"regarding.name": owner}))
	slices.SortFunc(list.Items, func(a, b eventsv1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	for _, e := range list.Items {
		story = append(story, fmt.Sprint(e.Type, " ", e.Reason, " ", e.Note))
	}
	return story
}

func TestMetricsEventsAndTheLogTellTheStory(t *testing.T) {
	s := newSpace(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	var svc service
	op := s.start(setup{
		manager: func(o *manager.Options) { o.Metrics.BindAddress = listener.Addr().String() },
		wait: always(waitfor.Wait{
			For: svc.subject(), Mode: waitfor.Reschedule(reschedule.Backoff{Initial: 50 * time.Millisecond, MaxAttempts: 4}), Timeout: time.Hour,
		}),
	})
	owner := s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonTimedOut)
	for _, next := range []struct {
		state  condition.State
		reason string
	}{{condition.Failed, waitfor.ReasonFailed}, {condition.Met, waitfor.ReasonMet}} {
		op.settle()
		svc.set(next.state)
		s.touch(owner)
		s.awaitReason("a", next.reason)
	}
	s.touch(owner)
	op.settle()

	testbed.Eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(s.events(c, "a")), 4) })
	assert.Equal(t, []string{
		"Normal Waiting SubjectReady: service: Pending",
		"Warning TimedOut SubjectReady: service: Pending",
		"Warning Failed SubjectReady: service: Failed",
		"Normal Met SubjectReady: service: Met",
	}, s.events(t, "a"))

	series := op.scrape(t, "http://"+listener.Addr().String()+"/metrics")
	series = slices.DeleteFunc(series, func(line string) bool { return strings.Contains(line, "_bucket{") || strings.Contains(line, "_sum{") })
	assert.ElementsMatch(t, []string{
		`kubewait_attempts_total{controller="app",wait="SubjectReady"} 6`,
		`kubewait_poll_workers_blocked{controller="app"} 0`,
		`kubewait_timeouts_total{controller="app",wait="SubjectReady"} 1`,
		`kubewait_wait_duration_seconds_count{controller="app",outcome="failed",wait="SubjectReady"} 1`,
		`kubewait_wait_duration_seconds_count{controller="app",outcome="met",wait="SubjectReady"} 1`,
		`kubewait_wait_duration_seconds_count{controller="app",outcome="timed_out",wait="SubjectReady"} 1`,
		`kubewait_waits_in_progress{controller="app",wait="SubjectReady"} 0`,
		`kubewait_waits_stuck{controller="app",wait="SubjectReady"} 0`,
	}, series)
	assert.GreaterOrEqual(t, op.metric(t, "kubewait_wait_duration_seconds_sum"), 1.0)

	for _, message := range []string{"Wait started", "Wait timed out", "Wait failed", "Wait met"} {
		assert.Len(t, op.Log.Lines(message, `"name"="a"`, `"wait"="SubjectReady"`, `"intended"="1h0m0s"`, `"remaining"=`), 1, message)
	}
}

func TestMissingRBACForEventsBreaksNoWait(t *testing.T) {
	s := newSpace(t)
	var svc service
	op := s.start(setup{user: testbed.NewUser(t, readOwners, patchStatus).Config, wait: always(waitfor.Wait{For: svc.subject()})})
	owner := s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	svc.set(condition.Met)
	s.touch(owner)
	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()

	assert.Empty(t, s.events(t, "a"))
	assert.Len(t, op.Log.Lines("grant the operator create on events"), 1)
	for _, r := range op.results("a") {
		assert.NoError(t, r.err)
	}
}

func TestTheStuckGaugeFollowsTheWaits(t *testing.T) {
	s := newSpace(t)
	const threshold = 5 * time.Second
	operate := func() *operator {
		return s.start(setup{
			options: []waitfor.Option{waitfor.WithStuckAfter(threshold)},
			reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
				if o.Spec.Value == "waits no more" {
					return w.Until(ctx, o).Result()
				}
				return w.Until(ctx, o, waitfor.Wait{Name: name, For: waitfor.Object(s.configMap(o.Name), condition.Exists())}).Result()
			},
		})
	}
	first := operate()
	began := time.Now()
	deleted, changed := s.createOwner("deleted"), s.createOwner("changed")
	s.createOwner("met")
	first.awaitMetric("kubewait_waits_in_progress", 3)
	first.settle()
	reconciles, _ := first.activity()
	first.awaitMetric("kubewait_waits_stuck", 3)
	assert.GreaterOrEqual(t, time.Since(began), threshold)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Len(c, first.Log.Lines("is stuck"), 3) })
	time.Sleep(3 * time.Second) // Two more rounds of the watchdog.
	for _, owner := range []string{"deleted", "changed", "met"} {
		assert.Len(t, first.Log.Lines("is stuck", `"name"="`+owner+`"`, name), 1)
	}
	later, _ := first.activity()
	assert.Equal(t, reconciles, later, "the gauge rose with no reconcile")
	first.Stop()
	first.awaitMetric("kubewait_waits_stuck", 0)

	second := operate()
	second.awaitMetric("kubewait_waits_in_progress", 3)
	assert.EqualValues(t, 3, second.metric(t, "kubewait_waits_stuck"), "the clocks came from the stored conditions")
	s.remove(deleted)
	second.awaitMetric("kubewait_waits_stuck", 2)
	s.patch(changed, `{"spec":{"value":"waits no more"}}`)
	second.awaitMetric("kubewait_waits_stuck", 1)
	s.create(s.configMap("met"))
	second.awaitMetric("kubewait_waits_stuck", 0)
	second.awaitMetric("kubewait_waits_in_progress", 0)
}

func TestAnOwnerDeletedBeforeItsFirstWaitIsForgotten(t *testing.T) {
	s := newSpace(t)
	var op *operator
	op = s.prepare(setup{
		options: []waitfor.Option{waitfor.WithStore(waitfor.StoreMemory)},
		reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
			s.remove(o.DeepCopy())
			testbed.Eventually(t, func(c *assert.CollectT) {
				assert.Error(c, op.GetCache().Get(ctx, client.ObjectKeyFromObject(o), &ownerv1.Owner{}))
			})
			out := w.Until(ctx, o, waitfor.Wait{Name: name, For: new(service).subject()})
			assert.EqualValues(t, 1, op.metric(t, "kubewait_waits_in_progress"))
			return out.Result()
		},
	})
	op.Run()
	s.createOwner("a")
	testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, op.results("a")) })
	op.awaitMetric("kubewait_waits_in_progress", 0)
}
