//go:build upgrade

package upgrade

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

// There is no garbage collector, so what a teardown leaves behind stays to be found.
func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{}) }

// Each of these owners is named for what it does, or for where the upgrade finds it.
var (
	waitsInProgress = []string{"await", "keyed", "hourly", "reschedule", "poll"}
	waitsThatRanOut = []string{"timed-out", "released"}
	workflows       = []string{"job-running", "job-ends-unseen", "job-failed", "rolling-out", "ready", "backing-up", "deleting", "deleted-unseen"}
)

// The releases take turns, since an operator reconciles the owners of every namespace.
func TestTodaysOperatorCarriesOnFromEachRelease(t *testing.T) {
	for _, r := range releases {
		t.Run(r.name, func(t *testing.T) { upgradeFrom(t, r) })
	}
}

func upgradeFrom(t *testing.T, r release) {
	oldBinary, newBinary := r.buildOperator(t), r.build(t, ".")
	c := cluster{t: t, namespace: testbed.Namespace(t)}
	jobsCreated := c.countJobs()

	old := start(t, oldBinary, r.name)
	c.beginWaits()
	c.beginWorkflows()
	if r.hasDo {
		c.beginBackup()
	}
	c.create("short", "short")
	c.create("short-workflow", "short-workflow")
	c.awaitReason("short", "Signal", waitfor.ReasonWaiting)
	c.awaitReason("short-workflow", "Migration", waitfor.ReasonWaiting)
	old.kill()
	waitsBefore, dependentsBefore := c.waits(t), c.dependents()

	c.endJob("job-ends-unseen", jobComplete)
	c.delete(c.owner("deleted-unseen"))
	today := start(t, newBinary, r.name)
	testbed.Eventually(t, func(check *assert.CollectT) {
		assert.Subset(check, today.printed("reconciled"), append([]string{"await", "keyed", "hourly", "timed-out", "released", "holder", "queued"}, workflows...))
		assert.Greater(check, c.waits(check)["reschedule/Signal"].Attempt, waitsBefore["reschedule/Signal"].Attempt)
	})
	c.awaitReason("short", "Signal", waitfor.ReasonTimedOut)
	c.awaitReason("short-workflow", "Migration", waitfor.ReasonTimedOut)
	c.awaitReason("job-ends-unseen", "Web", waitfor.ReasonWaiting)
	c.await(c.owner("deleted-unseen"), condition.Deleted())
	assertSameWaits(t, waitsBefore, c.waits(t))
	c.finishWork()
	c.assertNothingOwnsItself()

	dependents := c.dependents()
	for name, before := range dependentsBefore {
		if !strings.HasSuffix(name, " deleting") && !strings.HasSuffix(name, " deleted-unseen") {
			assert.Equal(t, before, dependents[name], "%s was replaced or rolled out", name)
		}
	}

	if r.hasDo {
		require.False(t, waitsBefore["backing-up/Backup"].Since.IsZero(), "the backup had no deadline to keep")
		c.patch(c.owner("backing-up"), `{"metadata":{"annotations":{"backed-up":null}}}`)
	}
	require.NoError(t, testbed.Client().DeleteAllOf(t.Context(), &ownerv1.Owner{}, client.InNamespace(c.namespace)))
	oneEach := map[string]int{}
	for _, name := range append([]string{"short-workflow"}, workflows...) {
		c.await(c.owner(name), condition.Deleted())
		c.await(&batchv1.Job{ObjectMeta: c.named(name)}, condition.Deleted())
		oneEach[name] = 1
	}
	assert.Empty(t, c.dependents(), "today's teardown finds what the old release made")
	assert.Equal(t, oneEach, jobsCreated(), "no Job runs twice")
	if r.hasDo {
		require.Subset(t, old.printed("announced"), []string{"ready", "rolling-out", "deleting"})
		require.Contains(t, old.printed("backed-up"), "deleting")
		for _, work := range []string{"announced", "backed-up"} {
			for _, owner := range today.printed(work) {
				assert.NotContains(t, old.printed(work), owner, "it was %s twice", work)
			}
		}
		assert.Contains(t, today.printed("announced"), "job-running")
		assert.Subset(t, today.printed("backed-up"), []string{"ready", "backing-up"})
	}
}

func (c cluster) beginWaits() {
	for _, name := range slices.Concat(waitsInProgress, waitsThatRanOut) {
		c.create(name, name)
	}
	c.create("holder", "rollout")
	c.awaitReason("holder", "Turn", waitfor.ReasonMet)
	c.create("queued", "rollout")
	c.awaitReason("queued", "Turn", waitfor.ReasonWaiting)
	for _, name := range waitsInProgress {
		c.awaitReason(name, "Signal", waitfor.ReasonWaiting)
	}
	for _, name := range waitsThatRanOut {
		c.awaitReason(name, "Signal", waitfor.ReasonTimedOut)
	}
}

func (c cluster) beginWorkflows() {
	for _, name := range workflows {
		c.create(name, "workflow")
	}
	for _, name := range workflows {
		c.awaitReason(name, "Migration", waitfor.ReasonWaiting)
	}
	c.endJob("job-failed", jobFailed)
	c.awaitReason("job-failed", "Migration", waitfor.ReasonFailed)
	c.await(&batchv1.Job{ObjectMeta: c.named("job-failed")}, condition.Deleted())
	for _, name := range []string{"rolling-out", "ready", "backing-up", "deleting", "deleted-unseen"} {
		c.endJob(name, jobComplete)
		c.awaitReason(name, "Web", waitfor.ReasonWaiting)
		c.await(&batchv1.Job{ObjectMeta: c.named(name)}, condition.Deleted())
	}
	for _, name := range []string{"ready", "backing-up", "deleting", "deleted-unseen"} {
		c.rollOut(name)
		c.awaitReason(name, "Ready", waitfor.ReasonMet)
	}
	c.patch(&appsv1.Deployment{ObjectMeta: c.named("deleting")}, `{"metadata":{"finalizers":["upgrade.kubewait.example/hold"]}}`)
	c.delete(c.owner("deleting"))
	c.awaitReason("deleting", "Web", waitfor.ReasonWaiting)
}

// beginBackup leaves an owner in the middle of its OnDelete step. Its objects must outlast the upgrade.
func (c cluster) beginBackup() {
	c.patch(c.owner("backing-up"), `{"metadata":{"annotations":{"backed-up":"not yet"}}}`)
	c.delete(c.owner("backing-up"))
	c.awaitReason("backing-up", "Backup", waitfor.ReasonWaiting)
}

// assertNothingOwnsItself looks at the objects that come before the OnDelete step, to which the third release gave
// such a reference.
func (c cluster) assertNothingOwnsItself() {
	for _, name := range []string{"ready", "backing-up"} {
		for _, obj := range []client.Object{&appsv1.Deployment{}, &corev1.Secret{}} {
			require.NoError(c.t, testbed.Client().Get(c.t.Context(), client.ObjectKey{Namespace: c.namespace, Name: name}, obj))
			for _, reference := range obj.GetOwnerReferences() {
				assert.NotEqual(c.t, obj.GetUID(), reference.UID, "%T %s", obj, name)
			}
		}
	}
}

// assertSameWaits allows only the changes that the test has brought about.
func assertSameWaits(t *testing.T, before, after map[string]wait) {
	for _, name := range []string{"await/Signal", "short/Signal", "short-workflow/Migration", "job-running/Migration", "rolling-out/Web", "deleting/Web"} {
		require.False(t, before[name].Since.IsZero(), "%s had no deadline to keep", name)
	}
	require.True(t, before["released/Signal"].Released)

	for name, was := range before {
		is := after[name]
		if was.Reason == waitfor.ReasonMet {
			is.Progress = was.Progress // It has no deadline, and today's format may record more of it.
		}
		switch owner, _, _ := strings.Cut(name, "/"); owner {
		case "job-ends-unseen", "deleted-unseen":
		case "short", "short-workflow":
			assert.Equal(t, was.Since, is.Since, name)
		case "reschedule", "poll":
			assert.Equal(t, was.Since, is.Since, name)
			assert.GreaterOrEqual(t, is.Attempt, was.Attempt, name)
		default:
			assert.Equal(t, was, is, name)
		}
	}
}

// finishWork ends what is still waiting, which shows that today's operator is watching it.
func (c cluster) finishWork() {
	require.NoError(c.t, testbed.Client().Create(c.t.Context(), &corev1.ConfigMap{ObjectMeta: c.named("signal")}))
	for _, name := range []string{"await", "keyed", "reschedule", "poll", "short", "timed-out", "released"} {
		c.awaitReason(name, "Signal", waitfor.ReasonMet)
	}
	c.patch(c.owner("holder"), `{"metadata":{"annotations":{"done":"true"}}}`)
	c.awaitReason("queued", "Turn", waitfor.ReasonMet)

	c.endJob("job-running", jobComplete)
	for _, name := range []string{"job-running", "job-ends-unseen", "rolling-out"} {
		c.rollOut(name)
		c.awaitReason(name, "Ready", waitfor.ReasonMet)
	}
	c.patch(&appsv1.Deployment{ObjectMeta: c.named("deleting")}, `{"metadata":{"finalizers":null}}`)
	c.await(c.owner("deleting"), condition.Deleted())
}
