package waits

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func (s space) createPod(name, apiVersion, controller string, phase corev1.PodPhase) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: s.meta(name), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}}}
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: apiVersion, Kind: controller, Name: "web", UID: "uid", Controller: new(true)},
	}
	s.create(pod)
	s.setPhase(pod, phase)
	return pod
}

func (s space) setPhase(pod *corev1.Pod, phase corev1.PodPhase) {
	body := fmt.Appendf(nil, `{"status":{"phase":%q,"conditions":[{"type":"Ready","status":"True"}]}}`, phase)
	require.NoError(s.t, testbed.Client().Status().Patch(s.t.Context(), pod, client.RawPatch(types.MergePatchType, body)))
}

func TestASelectionUnderReadyLeavesOutPodsThatHaveBeenReplaced(t *testing.T) {
	t.Parallel()
	typed := func() client.ObjectList { return &corev1.PodList{} }
	for title, tc := range map[string]struct {
		list func() client.ObjectList
		c    condition.Condition
		wait waitfor.Wait
	}{
		"Await":       {typed, condition.Ready(), waitfor.Wait{}},
		"VerdictOnly": {typed, condition.All(condition.Exists(), condition.Ready()), waitfor.Wait{VerdictOnly: true}},
		"Reschedule": {typed, condition.Ready(), waitfor.Wait{
			Mode: waitfor.Reschedule(reschedule.Every(50 * time.Millisecond)), Timeout: time.Hour,
		}},
		"unstructured": {func() client.ObjectList {
			return &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "PodList"}}
		}, condition.ReadyByKind(nil), waitfor.Wait{}},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			s.createPod("a", "apps/v1", "ReplicaSet", corev1.PodFailed)
			s.createPod("b", "apps/v1", "StatefulSet", corev1.PodSucceeded)
			s.createPod("c", "apps/v1", "DaemonSet", corev1.PodFailed)
			s.createPod("d", "v1", "ReplicationController", corev1.PodFailed)
			s.start(setup{wait: on(func() waitfor.Subject {
				return waitfor.Objects(tc.list(), 1, tc.c, client.InNamespace(s.ns))
			}, tc.wait)})
			owner := s.createOwner("a")
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonWaiting).Message, "0 of at least 1 exist")
			s.createPod("successor", "apps/v1", "ReplicaSet", corev1.PodRunning)
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonMet).Message, "1 of 1 met")

			s.createPod("of-a-job", "batch/v1", "Job", corev1.PodFailed)
			s.touch(owner)
			s.awaitReason("a", waitfor.ReasonFailed)
		})
	}
}

func TestAwaitTakesAFieldSelectorThatTheAPIServerKnows(t *testing.T) {
	t.Parallel()
	for _, selector := range []string{"status.phase!=Failed", "status.phase=Running"} {
		t.Run(selector, func(t *testing.T) {
			s := newSpace(t)
			s.createPod("failed", "batch/v1", "Job", corev1.PodFailed)
			op := s.start(setup{wait: on(func() waitfor.Subject {
				byField := client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie(selector)}
				return waitfor.Objects(&corev1.PodList{}, 1, condition.Ready(), client.InNamespace(s.ns), byField)
			}, waitfor.Wait{})})
			s.createOwner("a")
			s.awaitReason("a", waitfor.ReasonWaiting)
			pod := s.createPod("running", "batch/v1", "Job", corev1.PodRunning)
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonMet).Message, "1 of 1 met")
			op.settle()
			s.setPhase(pod, corev1.PodFailed)
			s.awaitReason("a", waitfor.ReasonWaiting)
		})
	}
}

func TestAFieldSelectorGoesToTheAPIServerWhileTheCacheLoads(t *testing.T) {
	t.Parallel()
	for selector, want := range map[string]struct{ reason, message string }{
		"status.phase!=Failed": {waitfor.ReasonMet, "1 of 1 met"},
		"may.be.an.index=a":    {waitfor.ReasonCheckFailed, "still loading"},
	} {
		t.Run(selector, func(t *testing.T) {
			s := newSpace(t)
			s.createPod("running", "batch/v1", "Job", corev1.PodRunning)
			op := s.prepare(setup{wait: on(func() waitfor.Subject {
				byField := client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie(selector)}
				return waitfor.Objects(&corev1.PodList{}, 1, condition.Ready(), client.InNamespace(s.ns), byField)
			}, waitfor.Wait{})})
			op.Requests.Intercept(testbed.Match{Resource: "pods", Where: func(r testbed.Request) bool {
				return r.Query.Has("sendInitialEvents") || r.Verb == "list" && r.Query.Get("resourceVersion") == "0"
			}}, testbed.Fail(http.StatusInternalServerError))
			op.Run()
			assert.Contains(t, s.awaitReason(s.createOwner("a").Name, want.reason).Message, want.message)
		})
	}
}

func TestAFieldSelectorNeedsOnlyARoleBesideAClusterWideCache(t *testing.T) {
	s := newSpace(t)
	user := testbed.NewUser(t, readOwners, patchStatus)
	user.GrantIn(t, s.ns, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list", "watch"}})
	s.createPod("running", "batch/v1", "Job", corev1.PodRunning)
	s.start(setup{user: user.Config, wideCache: true, wait: on(func() waitfor.Subject {
		byField := client.MatchingFields{"status.phase": "Running"}
		return waitfor.Objects(&corev1.PodList{}, 1, condition.Ready(), client.InNamespace(s.ns), byField)
	}, waitfor.Wait{})})
	s.awaitReason(s.createOwner("a").Name, waitfor.ReasonMet)
}
