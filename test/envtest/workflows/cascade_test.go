package workflows

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	inBackground = metav1.DeletePropagationBackground
	inForeground = metav1.DeletePropagationForeground
	orphaning    = metav1.DeletePropagationOrphan
)

func TestWhatADeletionLeavesIfTheOperatorWasDown(t *testing.T) {
	t.Parallel()
	testbed.RequireWorkloads(t)
	for title, tc := range map[string]struct {
		policy                    metav1.DeletionPropagation
		hasConfig, hasSecondOwner bool
		isTornDown, keepsData     bool
	}{
		"background":                      {policy: inBackground, hasConfig: true, isTornDown: true},
		"foreground":                      {policy: inForeground, hasConfig: true, isTornDown: true},
		"orphan":                          {policy: orphaning, hasConfig: true, keepsData: true},
		"no object tells":                 {policy: inForeground, isTornDown: true, keepsData: true},
		"the only one has a second owner": {policy: inForeground, hasConfig: true, hasSecondOwner: true, isTornDown: true, keepsData: true},
	} {
		t.Run(title, func(t *testing.T) {
			o := newOperator(t)
			data, db, backup := dataStep(""), &database{}, &action{}
			backup.done.Store(true)
			steps := []node{data, db.step(), dependent.OnDelete("Backup", backup.run, waitfor.Await()).After(data)}
			if tc.hasConfig {
				steps = append(steps, configStep("Config", configMapAt("", "config")))
			}
			app := o.start(steps...).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			claim := get(t, claimAt(o.ns, "data"))
			o.Stop()
			if tc.hasSecondOwner {
				config, other := get(t, configMapAt(o.ns, "config")), create(t, configMapAt(o.ns, "other"))
				config.OwnerReferences = append(config.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: other.Name, UID: other.UID})
				require.NoError(t, testbed.Client().Update(t.Context(), config))
			}
			remove(t, app, client.PropagationPolicy(tc.policy))
			awaitCollector(t, app)

			o.start(steps...)
			awaitGone(t, app)
			assert.Equal(t, tc.isTornDown, backup.calls.Load() > 0)
			assert.Equal(t, tc.isTornDown, !db.exists.Load())
			if tc.keepsData {
				unreplaced(t, claim)
				o.announces("LeftInPlace", "PersistentVolumeClaim.*data")
			} else {
				awaitGone(t, claim)
			}
		})
	}
}

func TestOrphaningIsSeenForAnOwnerThatHasHadNoPass(t *testing.T) {
	testbed.RequireWorkloads(t)
	o, db := newOperator(t), &database{}
	app := o.start(db.step()).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	release := make(chan struct{})
	o.beforePass = func() { <-release }
	o.start(db.step())
	time.Sleep(time.Second) // The controller starts its sources.
	remove(t, app, client.PropagationPolicy(orphaning))
	awaitCollector(t, app)
	close(release)
	awaitGone(t, app)
	assert.True(t, db.exists.Load())
}

func TestOrphaningIsSeenThoughTheInformerHasMissedIt(t *testing.T) {
	testbed.RequireWorkloads(t)
	o, db := newOperator(t), &database{}
	app := o.start(db.step()).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.orphanUnseen(app)
	assert.True(t, db.exists.Load())
}

func TestDataStaysIfTheAPIServerNoLongerKnowsHowAMissedDeletionBegan(t *testing.T) {
	testbed.RequireWorkloads(t)
	o, data, backup := newOperator(t), dataStep(""), &action{}
	backup.done.Store(true)
	app := o.start(data, dependent.OnDelete("Backup", backup.run, waitfor.Await()).After(data)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	isAboutThePast := func(r testbed.Request) bool { return r.Query.Get("resourceVersionMatch") == "Exact" }
	o.Requests.Intercept(testbed.Match{Resource: "owners", Where: isAboutThePast}, testbed.Fail(http.StatusGone))
	o.orphanUnseen(app)
	intact(t, claimAt(o.ns, "data"))
}

// orphanUnseen deletes the owner during a gap of its informer, and returns once it has gone.
func (o *operator) orphanUnseen(app *App) {
	t := o.t
	owners := testbed.Match{Verb: "watch", Resource: "owners"}
	release := o.Requests.HoldWatches(owners)
	remove(t, app, client.PropagationPolicy(orphaning))
	awaitCollector(t, app)
	o.Requests.Intercept(owners, testbed.Times(1, testbed.Fail(http.StatusGone)))
	o.Requests.CutWatches(owners)
	release()
	awaitGone(t, app)
}

func TestARestartAfterABackupIsGivenUpSkipsNoDelete(t *testing.T) {
	o, db := newOperator(t), &database{}
	cloud, config := db.step(), configStep("Config", configMapAt("", "config"))
	data := dataStep("").After(config.After(cloud))
	steps := []node{cloud, config, data, dependent.OnDelete("Backup", (&action{}).run, waitfor.Await()).After(data).Timeout(time.Second, waitfor.Proceed())}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	held := patch(t, configMapAt(o.ns, "config"), holdOn)
	remove(t, app)
	awaitReason(t, app, "Config", "Waiting")
	o.Stop()
	patch(t, held, letGo)
	o.start(steps...)
	awaitGone(t, app)
	assert.False(t, db.exists.Load())
	intact(t, claimAt(o.ns, "data"))
}

func TestACloudResourceStaysIfItsSnapshotIsGivenUp(t *testing.T) {
	t.Parallel()
	for title, allowsLoss := range map[string]bool{"by default": false, "with AllowDataLoss": true} {
		t.Run(title, func(t *testing.T) {
			o, network, db, other := newOperator(t), &database{}, &database{}, &database{}
			first := dependent.External("Network", network, waitfor.Await())
			second := db.step().After(first)
			if allowsLoss {
				first.AllowDataLoss()
				second.AllowDataLoss()
			}
			snapshot := dependent.OnDelete("Snapshot", (&action{}).run, waitfor.Await()).After(second).Timeout(time.Second, waitfor.Proceed())
			app := o.start(first, second, snapshot, dependent.External("Other", other, waitfor.Await())).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			remove(t, app)
			awaitGone(t, app)
			assert.Equal(t, []bool{!allowsLoss, !allowsLoss, false}, []bool{network.exists.Load(), db.exists.Load(), other.exists.Load()})
		})
	}
}

func TestOrphaningSparesAClaimWithAnOutdatedMarkOfRetain(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	app := o.start(dataStep("").CreateOnly()).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	claim := patch(t, claimAt(o.ns, "data"), `{"metadata":{"annotations":{"`+flowName+`.retained":"true"}}}`)
	remove(t, app, client.PropagationPolicy(orphaning))
	awaitCollector(t, app)
	o.start(dataStep("").CreateOnly())
	awaitGone(t, app)
	unreplaced(t, claim)
}

// The operator has only the manual's rights, which the stage "permissions" of .ci/run puts to the test.
func TestTheReferencesOfFormat3ComeOffWithNoNewGeneration(t *testing.T) {
	o := newOperator(t)
	rule := func(group, resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
	}
	group := ownerv1.GroupVersion.Group
	o.config = testbed.NewUser(t, rule(group, "owners", "get", "list", "watch", "patch"), rule(group, "owners/status", "patch"),
		rule(group, "owners/finalizers", "update"), rule("apps", "deployments", "get", "list", "watch", "create", "patch", "delete")).Config
	ready := func() *dependent.Step[*App, *appsv1.Deployment] { return webStep().ReadyWhen(condition.Exists()) }
	app := o.start(ready()).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)
	o.Stop()
	web := get(t, webAt(o.ns))
	web = patch(t, web, `{"metadata":{"ownerReferences":[`+asJSON(t, web.OwnerReferences[0])+`,`+
		asJSON(t, metav1.OwnerReference{APIVersion: "apps/v1", Kind: "Deployment", Name: web.Name, UID: web.UID})+`]}}`)
	for range 2 {
		step := ready()
		o.start(step, dependent.OnDelete("Backup", (&action{}).run, waitfor.Await()).After(step))
		o.poke(app)
		now := get(t, web)
		assert.Empty(t, now.OwnerReferences)
		assert.Equal(t, web.Spec, now.Spec)
		o.Requests.AssertAtMost(t, 0, applies)
	}
}

func asJSON[T any](t *testing.T, value T) string {
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func TestAJobIsLetGoIfTheOwnersFinalizerIsRemovedByHand(t *testing.T) {
	t.Parallel()
	testbed.RequireWorkloads(t)
	for _, policy := range []metav1.DeletionPropagation{inBackground, inForeground} {
		t.Run(string(policy), func(t *testing.T) {
			o, job, _ := jobOperator(t, envtest.PodPending)
			o.options = append(o.options, waitfor.WithPause(func(app client.Object) bool { return app.(*App).Spec.Suspend }))
			app := o.start(jobStep(new(int32(600)))).create(ownerv1.OwnerSpec{Value: "1"})
			awaitReason(t, app, "Migration", "Waiting")
			require.Contains(t, get(t, job).Finalizers, flowName)
			app = patch(t, app, `{"spec":{"suspend":true}}`)
			awaitReason(t, app, "Ready", "Paused")
			patch(t, app, letGo)
			remove(t, app, client.PropagationPolicy(policy))
			awaitGone(t, app, job)
		})
	}
}

func TestTheCascadeIsStoredBeforeTheFirstDeletion(t *testing.T) {
	o := newOperator(t)
	app := o.start(configStep("Config", configMapAt("", "config"))).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	var record atomic.Value
	o.Requests.Intercept(deletes, func(ctx context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
		stored := &App{}
		err := testbed.Client().Get(ctx, client.ObjectKeyFromObject(app), stored)
		record.Store(stored.Annotations[flowName+".record"])
		assert.NoError(t, err)
		return send()
	})
	remove(t, app)
	awaitGone(t, app)
	assert.Contains(t, record.Load(), `"cascade":"delete"`)
}
