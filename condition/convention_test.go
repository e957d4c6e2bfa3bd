package condition_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubewait/kubewait/condition"
)

// conditionsOf gives the YAML of entries written Type=Status[:Reason[:observedGeneration]].
func conditionsOf(entries string) (list []string) {
	for entry := range strings.FieldsSeq(entries) {
		kind, rest, _ := strings.Cut(entry, "=")
		parts := strings.Split(rest+"::", ":")
		list = append(list, "{type: "+kind+", status: '"+parts[0]+"', reason: '"+parts[1]+"', observedGeneration: "+parts[2]+"}")
	}
	return list
}

func TestReadyByConditionsInAnyOrder(t *testing.T) {
	for entries, want := range map[string]condition.State{
		"ready=true":                                                   met,
		"READY=TRUE DEGRADED=TRUE":                                     pending,
		"Ready=True Ready=False":                                       pending,
		"Ready=Unknown":                                                pending,
		"NotReady=True":                                                pending,
		"Ready=True Synced=True::1":                                    unknown,
		"Ready=True::2 Issuing=True::1":                                met,
		"Ready=False::1 Stalled=True::1":                               unknown,
		"Ready=True Stalled=True":                                      failed,
		"Ready=True Failed=True":                                       pending,
		"Ready=True Active=False":                                      met,
		"Ready=True Warning=True":                                      met,
		"Ready=True DatabaseUpgrading=True":                            pending,
		"Ready=True BackupError=True":                                  pending,
		"Available=True Progressing=True:NewReplicaSetAvailable":       met,
		"Available=True Progressing=True:ReplicaSetUpdated":            pending,
		"Available=True Progressing=False:ProgressDeadlineExceeded":    failed,
		"Available=True UpdateAvailable=False":                         met,
		"UpdateAvailable=True":                                         unknown,
		"Degraded=False":                                               unknown,
		"Initialized=True":                                             unknown,
		"Synced=True:ReconcileSuccess":                                 unknown,
		"Installed=True Healthy=False":                                 pending,
		"Accepted=True PodsReady=False":                                pending,
		"AllReplicasReady=True ReconcileSuccess=True NoWarnings=False": met,
		"ACK.ResourceSynced=True ACK.Terminal=False":                   met,
		"ACK.ResourceSynced=False ACK.Terminal=True":                   failed,
		"Succeeded=Unknown:Running":                                    pending,
		"Succeeded=False:TaskRunTimeout":                               failed,
		"Finished=True:Failed":                                         failed,
		"JobCreated=True":                                              unknown,
		"Available=True SyncError=":                                    pending,
		"Available=True Failed=":                                       pending,
		"Ready=True ReplacingNodes=True":                               pending,
		"Ready=True ScalingLimited=True":                               met,
		"Ready=True Updated=Unknown:Waiting":                           pending,
		"Ready=True Deployed=False:InstallError":                       pending,
		"Ready=True Active=False:ScalerNotActive":                      met,
		"Ready=True MachinesUpToDate=False":                            pending,
		"Ready=True ConfigSynced=False:SyncDisabled":                   met,
		"Ready=True BackupSynced=False":                                met,
		"Ready=True Executing=True":                                    pending,
		"Available=True Degraded=Unknown":                              pending,
		"Available=True Update=InProgress":                             pending,
		"Available=True Update=Completed":                              met,
		"PodsReady=True Storage=False:MountError":                      pending,
		"PodsReady=True Storage=False:Mounting":                        pending,
		"WidgetReady=True Storage=True:NoError":                        met,
		"WidgetReady=True Storage=False:MountError":                    pending,
		"WidgetReady=True Storage=False:Mounting":                      pending,
		"PodsReady=True Storage=True:NoError":                          unknown,
		"WidgetNetworkReady=True":                                      unknown,
		"DatabaseRunning=True":                                         unknown,
		"ArtifactInStorage=True:Succeeded":                             unknown,
		"Synced=True:ReconcileSuccess Responsive=True":                 unknown,
		"ReconcileSucceeded=True":                                      met,
		"PodsReady=True Available=True":                                met,
		"Ready=True:Progressing":                                       pending,
		"Ready=True:ChartPullFailed":                                   pending,
		"Ready=True:ReconcileError":                                    pending,
		"Ready=True:DependencyNotReady":                                pending,
		"Ready=True:FailedToFetch":                                     pending,
		"Ready=True:NoError":                                           met,
		"Ready=True:WatchingResources":                                 met,
		"Ready=False:Failed":                                           pending,
		"Created=True Running=False Succeeded=True":                    met,
	} {
		t.Run(entries, func(t *testing.T) {
			list := conditionsOf(entries)
			for range 2 {
				v := judge(t, condition.Ready(), object(t, widget, "status: {conditions: ["+strings.Join(list, ", ")+"]}"))
				assert.Equal(t, want, v.State, v.Message)
				slices.Reverse(list)
			}
		})
	}
}

func TestReadyByFields(t *testing.T) {
	const ready = "conditions: [{type: Ready, status: 'True'}]"
	for status, want := range map[string]condition.State{
		"":                                                              unknown,
		"phase: Running":                                                met,
		"state: ACTIVE":                                                 met,
		"state: INACTIVE":                                               pending,
		"state: not_ready":                                              pending,
		"phase: Cluster in healthy state":                               met,
		"phase: Setting up primary":                                     pending,
		"phase: Waiting for ready instances":                            pending,
		"phase: ProvisioningComplete":                                   met,
		"phase: CompletedWithErrors":                                    pending,
		"phase: AlreadyExists":                                          unknown,
		"phase: Failed":                                                 failed,
		"phase: Purple":                                                 unknown,
		"phase: Purple, " + ready:                                       met,
		"phase: Upgrading, " + ready:                                    pending,
		"phase: Ready, health: red":                                     pending,
		"phase: Ready, lastPhase: Failed":                               met,
		"phase: Ready, observedGeneration: '1'":                         unknown,
		"phase: Ready, observedGeneration: 7c9f":                        met,
		"phase: Ready, reconciledGeneration: 1":                         unknown,
		"phase: Running, failureMessage: gone":                          pending,
		"health: {status: Healthy}, sync: {status: Synced}":             met,
		"health: {status: Progressing}":                                 pending,
		"health: {status: Healthy}, sync: {status: OutOfSync}":          pending,
		"health: {status: Healthy}, operationState: {phase: Running}":   pending,
		"phase: RunningMigrations":                                      pending,
		"phase: ROLLED_BACK":                                            pending,
		"phase: Ready, upgrading: true":                                 pending,
		"phase: Ready, failed: 0, paused: false":                        met,
		"members: 3, readyMembers: 3":                                   met,
		"phase: Ready, desiredWorkers: 3, readyWorkers: 2":              pending,
		"phase: Ready, pools: [{replicas: 2, readyReplicas: 1}]":        pending,
		"scale: {statusReplicas: 3/3}":                                  met,
		"scale: {statusReplicas: 1/3}":                                  pending,
		"applied: false":                                                pending,
		"readyToUse: true":                                              met,
		"ready: false":                                                  pending,
		"ready: 2/3":                                                    pending,
		"replicas: 3, readyReplicas: 3":                                 met,
		"replicas: 3, readyReplicas: 2":                                 pending,
		"replicas: 3":                                                   pending,
		"readyReplicas: 3, updatedReplicas: 1":                          pending,
		"shards: [{phase: Failed}], " + ready:                           pending,
		"history: [{phase: Failed}], " + ready:                          met,
		"phase: Created":                                                unknown,
		"phase: Error":                                                  pending,
		"replicas: 2, readyReplicas: 3":                                 pending,
		"readyReplicas: 4":                                              pending,
		"state: 1":                                                      unknown,
		"state: 1, reportedBy: gloo":                                    met,
		"statuses: {a: {state: Accepted}, b: {state: Rejected}}":        pending,
		"ancestors: [{conditions: [{type: Accepted, status: 'True'}]}]": met,
		"ingress: [{conditions: [{type: Admitted, status: 'False'}]}]":  pending,
	} {
		t.Run(status, func(t *testing.T) {
			v := condition.Ready().Evaluate(object(t, widget, "spec: {replicas: 3}, status: {"+status+"}"))
			assert.Equal(t, want, v.State, v.Message)
		})
	}
}

// Each status is Met without allocating, and stops being so after one change.
func TestReadyNoticesOneSignAgainst(t *testing.T) {
	for _, c := range []struct{ status, good, bad, message string }{
		{"phase: Ready, lastAppliedGeneration: %s, templateGeneration: 1", "2", "1", "status is for generation 1, not yet 2"},
		{"expectedNodes: 3, healthyNodes: %s", "3", "2", "healthyNodes is 2 of 3"},
		{"pods: 3, readyPods: 3, currentPods: %s", "3", "1", "currentPods is 1 of 3"},
		{"ready: true, size: 3, upToDateMembers: %s", "3", "1", "upToDateMembers is 1 of 3"},
		{"desired: 3, ready: %s", "3", "1", "ready is 1 of 3"},
		{"phase: Ready, totalAddresses: 9, availableAddresses: 1, unavailableReplicas: %s", "0", "1", "unavailableReplicas is 1"},
		{"phase: Ready, targetVersion: '8.1', currentVersion: %s", "v8.1.3", "8.10.0", "targetVersion is 8.1, but it is at 8.10.0"},
		{"phase: Ready, tlsEnabled: false, warning: true, restartRequired: %s", "false", "true", "restartRequired is true"},
		{"phase: Ready, isRollingUpdate: %s", "false", "true", "isRollingUpdate is true"},
		{"matchedPods: 3, updatedPods: 3, readyPods: %s", "3", "2", "readyPods is 2 of 3"},
		{"readyPods: 3, updatedPods: %s", "3", "2", "updatedPods is 2 of 3"},
		{"updatedPods: 3, readyPods: %s", "3", "2", "readyPods is 2 of 3"},
		{"members: 3, readyMembers: %s", "3", "4", "readyMembers is 4, but the total is 3"},
		{"replicas: 3, readyReplicas: %s", "3", "4", "the number of ready replicas is 4, but the total is 3"},
		{"updatedReplicas: 3, readyReplicas: %s", "3", "2", "2 replicas are ready, but updatedReplicas is 3"},
		{"machineCount: 3, readyMachineCount: 3, updatedMachineCount: %s", "3", "2", "updatedMachineCount is 2 of 3"},
		{"instances: [{replicas: 2, readyReplicas: 2}, {replicas: 2, readyReplicas: %s}]", "2", "1", "1 of 2 replicas ready in instances"},
		{"phase: Ready, podStatus: {conditions: [{type: Ready, status: '%s'}]}", "True", "False", "podStatus: Ready is False"},
		{"active: %s", "true", "false", "active is false"},
		{"validation: %s", "Success", "Failed", "validation is Failed"},
		{"phase: Ready, backupError: full, syncError: %s", "None", "denied", "syncError: denied"},
		{"phase: Ready, problems: [%s]", "", "dangling", "problems: dangling"},
		{"phase: Ready, store: {phase: %s}", "Normal", "Upgrade", "store.phase is Upgrade"},
		{"phase: Ready, proxy: {size: 2, ready: %s}", "2", "1", "1 of 2 replicas ready in proxy"},
		{"phase: Ready, nodes: [{ready: %s}]", "true", "false", "nodes.ready is false"},
		{"phase: Ready, nodes: [{conditions: [{type: Ready, status: '%s'}]}]", "True", "False", "nodes: Ready is False"},
		{"syncStatus: Synced, zones: {a: {phase: Ready}, b: {phase: %s}}", "Ready", "Failed", "zones.phase is Failed"},
	} {
		t.Run(c.status, func(t *testing.T) {
			good := object(t, widget, "status: {"+fmt.Sprintf(c.status, c.good)+"}")
			assert.Equal(t, met, condition.Ready().Evaluate(good).State)
			assert.Zero(t, testing.AllocsPerRun(10, func() { condition.Ready().Evaluate(good) }))
			v := condition.Ready().Evaluate(object(t, widget, "status: {"+fmt.Sprintf(c.status, c.bad)+"}"))
			assert.NotEqual(t, met, v.State)
			assert.Equal(t, c.message, v.Message)
		})
	}
}

func TestRunningIsNotReadyForATask(t *testing.T) {
	for _, status := range []string{"phase: Running", "conditions: [{type: Created, status: 'True'}, {type: Running, status: 'True'}]"} {
		assert.Equal(t, pending, judge(t, condition.Ready(), object(t, "vendor.io/v1 TrainingJob", "status: {"+status+"}")).State, status)
	}
}

func TestAReadyPartDoesNotMakeTheWholeReady(t *testing.T) {
	const status = "status: {conditions: [{type: PodsReady, status: 'True'}]}"
	assert.Equal(t, unknown, judge(t, condition.Ready(), object(t, "vendor.io/v1 JobSet", status)).State)
	v := judge(t, condition.Ready(), object(t, "vendor.io/v1 Cluster", status))
	assert.Equal(t, unknown, v.State)
	assert.Contains(t, v.Message, "PodsReady is True, but")
}

// withConditions is object with status.conditions, written as for conditionsOf.
func withConditions(t *testing.T, kind, entries, fields string) *unstructured.Unstructured {
	t.Helper()
	u := object(t, kind, fields)
	if list := conditionsOf(entries); list != nil {
		conditions := object(t, widget, "list: ["+strings.Join(list, ", ")+"]").Object["list"]
		require.NoError(t, unstructured.SetNestedField(u.Object, conditions, "status", "conditions"))
	}
	return u
}

type readyCase struct {
	kind, conditions, fields string
	want                     condition.State
}

func assertReady(t *testing.T, cases []readyCase) {
	t.Helper()
	for _, c := range cases {
		v := condition.Ready().Evaluate(withConditions(t, c.kind, c.conditions, c.fields))
		assert.Equal(t, c.want, v.State, "%+v: %s", c, v.Message)
	}
}

func TestATaskIsJudgedByHowItEnds(t *testing.T) {
	assertReady(t, []readyCase{
		{"vendor.io/v1 Workflow", "", "status: {phase: Error}", failed},
		{"vendor.io/v1 Backup", "", "status: {state: TimedOut}", failed},
		{"vendor.io/v1 Backup", "Completed=True:Error", "", failed},
		{"vendor.io/v1 CertificateRequest", "Ready=False:Denied", "", failed},
		{"vendor.io/v1 TrainingJob", "", "status: {jobStatus: FAILED}", failed},
		{"vendor.io/v1 CertificateRequest", "Ready=False:Pending", "", pending},
		{"vendor.io/v1 ScheduledBackup", "", "status: {state: Error}", pending},
		{"vendor.io/v1 Database", "", "status: {phase: Error}", pending},
		{"vendor.io/v1 TrainingJob", "Accepted=True", "", unknown},
		{"vendor.io/v1 TrainingJob", "", "status: {clusterStatus: {state: ready}}", unknown},
		{"vendor.io/v1 TrainingJob", "JobSucceeded=True", "", met},
	})
}

func TestZeroCountersNeedAControllerThatHasLooked(t *testing.T) {
	assertReady(t, []readyCase{
		{widget, "", "status: {observedGeneration: 2, desiredNumberScheduled: 0, numberReady: 0}", met},
		{widget, "", "status: {observedGeneration: 2, matchedPods: 0, readyPods: 0}", met},
		{widget, "", "status: {matchedPods: 0, readyPods: 0}", unknown},
		{widget, "", "status: {observedGeneration: 2, replicas: 0, readyReplicas: 0}", unknown},
		{widget, "", "status: {readyReplicas: 1}", unknown},
	})
}
