package waits

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waitfor/rollout"
)

var inAnnotation = waitfor.WithStore(waitfor.StoreAnnotation)

type props = apiextensionsv1.JSONSchemaProps

// kindWithConditions installs a kind whose conditions have the given fields, and no others.
func kindWithConditions(t *testing.T, adjust func(list *props), fields ...string) testbed.Kind {
	entry := props{Type: "object", Properties: map[string]props{}}
	for _, field := range fields {
		entry.Properties[field] = props{Type: "string"}
	}
	list := props{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &entry}}
	adjust(&list)
	kind := testbed.NewKind("Widget")
	kind.Status = true
	crd := kind.CRD()
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema = &props{Type: "object", Properties: map[string]props{
		"spec":   {Type: "object", XPreserveUnknownFields: new(true)},
		"status": {Type: "object", Properties: map[string]props{"conditions": list}},
	}}
	testbed.InstallCRD(t, crd)
	return kind
}

var usualFields = []string{"type", "status", "reason", "message", "lastTransitionTime"}

func anyList(*props) {}

func onlyReadyAndDeleted(list *props) {
	list.Items.Schema.Properties["type"] = props{Type: "string", Enum: []apiextensionsv1.JSON{{Raw: []byte(`"Ready"`)}, {Raw: []byte(`"Deleted"`)}}}
}

// terse is the Go type of an owner whose conditions have only a type and a status.
type terse struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Conditions []struct {
			Type   string `json:"type"`
			Status string `json:"status"`
		} `json:"conditions,omitempty"`
	} `json:"status"`
}

type terseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []terse `json:"items"`
}

func copyOf[T any](from *T) *T {
	var to T
	encoded, _ := json.Marshal(from)
	_ = json.Unmarshal(encoded, &to)
	return &to
}

func (o *terse) DeepCopyObject() runtime.Object     { return copyOf(o) }
func (l *terseList) DeepCopyObject() runtime.Object { return copyOf(l) }

// annotated returns the usual wait as the API server has it in the owner's annotation.
func annotated(t assert.TestingT, owner client.Object) metav1.Condition {
	live := owner.DeepCopyObject().(client.Object)
	assert.NoError(t, testbed.Client().Get(context.Background(), client.ObjectKeyFromObject(owner), live))
	var state struct{ Waits []metav1.Condition }
	assert.NoError(t, json.Unmarshal([]byte(live.GetAnnotations()["kubewait/waits"]), &state))
	if c := meta.FindStatusCondition(state.Waits, name); c != nil {
		return *c
	}
	return metav1.Condition{}
}

func (s space) deployment(name string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{ObjectMeta: s.meta(name), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: "web:1"}}},
		},
	}}
}

// annotatedOwner is an owner that the default store would refuse, or that is not ours to report on.
type annotatedOwner struct {
	object, blank client.Object
	manager       func(*manager.Options)
	// hasReady is set if a workflow's summary is to be stored.
	hasReady bool
}

func ownerOfKind(s space, kind testbed.Kind, hasReady bool) annotatedOwner {
	return annotatedOwner{object: kind.Object(s.ns, "a"), blank: kind.Object("", ""), hasReady: hasReady}
}

func TestStoreAnnotationServesOwnersOfAnyShape(t *testing.T) {
	t.Parallel()
	for title, ownerIn := range map[string]func(space) annotatedOwner{
		"no status": func(s space) annotatedOwner {
			kind := testbed.NewKind("Widget")
			testbed.InstallCRD(s.t, kind.CRD())
			return ownerOfKind(s, kind, false)
		},
		"only type and status": func(s space) annotatedOwner {
			return ownerOfKind(s, kindWithConditions(s.t, anyList, "type", "status"), true)
		},
		"only type and status, typed": func(s space) annotatedOwner {
			kind, scheme := kindWithConditions(s.t, anyList, "type", "status"), runtime.NewScheme()
			require.NoError(s.t, corev1.AddToScheme(scheme))
			scheme.AddKnownTypeWithName(kind.GroupVersionKind, &terse{})
			scheme.AddKnownTypeWithName(kind.GroupVersion().WithKind("WidgetList"), &terseList{})
			metav1.AddToGroupVersion(scheme, kind.GroupVersion())
			return annotatedOwner{kind.Object(s.ns, "a"), &terse{}, func(o *manager.Options) { o.Scheme = scheme }, true}
		},
		"an enum": func(s space) annotatedOwner {
			return ownerOfKind(s, kindWithConditions(s.t, onlyReadyAndDeleted, usualFields...), true)
		},
		"a Secret": func(s space) annotatedOwner { return annotatedOwner{object: s.secret("a"), blank: &corev1.Secret{}} },
	} {
		t.Run(title+" with a wait", func(t *testing.T) {
			s := newSpace(t)
			owner := ownerIn(s)
			owner.hasReady = false
			owner.waitTimeOutAndSucceed(s, asWait)
		})
		t.Run(title+" with a workflow", func(t *testing.T) {
			s := newSpace(t)
			ownerIn(s).waitTimeOutAndSucceed(s, asWorkflow)
		})
	}
	t.Run("a Node", func(t *testing.T) {
		s := newSpace(t)
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}
		annotatedOwner{object: node, blank: &corev1.Node{}}.waitTimeOutAndSucceed(s, asWait)
	})
	t.Run("a Deployment, whose annotations make generations", func(t *testing.T) {
		s := newSpace(t)
		annotatedOwner{object: s.deployment("a"), blank: &appsv1.Deployment{}}.waitTimeOutAndSucceed(s, asWait)
	})
}

func (o annotatedOwner) waitTimeOutAndSucceed(s space, use usage) {
	t, clock := s.t, clocktesting.NewFakeClock(time.Now())
	var op *operator
	restart := func() {
		if op != nil {
			op.Stop()
			for _, result := range op.results(o.object.GetName()) {
				assert.NoError(t, result.err)
			}
		}
		with := use(s)
		with.owner, with.manager, with.options = o.blank, o.manager, []waitfor.Option{inAnnotation, waitfor.WithClock(clock)}
		op = s.start(with)
		testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, op.results(o.object.GetName())) })
	}
	await := func(reason, ready string) (stored metav1.Condition) {
		t.Helper()
		testbed.Eventually(t, func(c *assert.CollectT) {
			stored = annotated(c, o.object)
			assert.Equal(c, reason, stored.Reason)
			if o.hasReady {
				assert.Equal(c, ready, entryOf(c, o.object.(*unstructured.Unstructured), "Ready")["status"])
			}
		})
		return stored
	}
	acceptedWrites := func() int { return op.Requests.Count(testbed.Match{Verb: "patch", Code: 200}) }

	s.create(o.object)
	restart()
	since := progressOf(t, await(waitfor.ReasonWaiting, "False")).Since
	clock.Step(shapeTimeout - time.Minute)
	restart()
	op.settle()
	assert.Zero(t, acceptedWrites(), "the wait goes on as it was stored")
	clock.Step(time.Minute + time.Second)
	assert.Equal(t, since, progressOf(t, await(waitfor.ReasonTimedOut, "False")).Since)

	s.create(s.configMap("subject"))
	await(waitfor.ReasonMet, "True")
	restart()
	op.settle()
	assert.Zero(t, acceptedWrites(), "a settled wait writes nothing")

	require.NoError(t, testbed.Client().Get(t.Context(), client.ObjectKeyFromObject(o.object), o.object))
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o.object)
	require.NoError(t, err)
	conditions, _, _ := unstructured.NestedSlice(content, "status", "conditions")
	assert.Len(t, conditions, map[bool]int{true: 1}[o.hasReady])
}

func TestTheAnnotationInterruptsNoPollButANewSpecDoes(t *testing.T) {
	s := newSpace(t)
	var svc service
	op := s.start(setup{
		owner: &appsv1.Deployment{}, options: []waitfor.Option{inAnnotation},
		reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
			return w.Until(ctx, o, waitfor.Wait{Name: name, For: svc.subject(), Mode: waitfor.Poll(50 * time.Millisecond), Timeout: time.Hour}).Result()
		},
	})
	owner := s.deployment("a")
	s.create(owner)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(svc.called()), 20) })
	assert.Empty(t, op.results("a"))
	first := progressOf(t, annotated(t, owner))

	s.patch(owner, `{"spec":{"replicas":2}}`)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 2, annotated(c, owner).ObservedGeneration) })
	assert.True(t, progressOf(t, annotated(t, owner)).Since.After(first.Since))
}

func TestAWaitInProgressMovesToTheAnnotation(t *testing.T) {
	s := newSpace(t)
	var svc service
	with := setup{wait: always(waitfor.Wait{For: svc.subject(), Mode: hourly, Timeout: 9 * time.Hour})}
	op := s.start(with)
	owner := s.createOwner("a")
	before := s.awaitReason("a", waitfor.ReasonWaiting)
	op.Stop()

	with.options = []waitfor.Option{inAnnotation}
	s.start(with)
	s.awaitReason("a", "")
	assert.Equal(t, before, annotated(t, owner))
	assert.Len(t, svc.called(), 1)
}

func TestTwoControllersKeepEachOthersAnnotatedWaits(t *testing.T) {
	s := newSpace(t)
	var finished atomic.Int32
	for _, wait := range []string{name, "Other"} {
		var calls atomic.Int32
		counter := waitfor.Probe("counter", func(context.Context) (condition.Verdict, error) {
			if calls.Add(1) < 10 {
				return condition.Verdict{State: condition.Pending}, nil
			}
			finished.Add(1)
			return condition.Verdict{State: condition.Met}, nil
		})
		s.start(setup{options: []waitfor.Option{inAnnotation, waitfor.WithPollBudget(0)}, wait: func(*ownerv1.Owner) waitfor.Wait {
			return waitfor.Wait{Name: wait, For: counter, Mode: waitfor.Poll(20 * time.Millisecond), Timeout: time.Hour, Once: true}
		}})
	}
	s.createOwner("a")
	testbed.Eventually(t, func(c *assert.CollectT) {
		assert.Regexp(c, "once=true.*once=true", s.owner(c, "a").Annotations["kubewait/waits"])
	})
	assert.EqualValues(t, 2, finished.Load())
}

func TestAWorkflowsOwnAnnotationRestartsNoWaitOfADeployment(t *testing.T) {
	s, action := newSpace(t), service{state: condition.Met}
	op := s.start(setup{
		owner: &appsv1.Deployment{}, options: []waitfor.Option{inAnnotation},
		reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
			pass := w.Begin(o)
			if pass.Until(ctx, waitfor.Wait{Name: name, For: action.subject(), Once: true}).Met() {
				pass.Fail((*engine.Pass)(pass).PatchOwner(ctx, func(ctx context.Context, version string) (client.Object, error) {
					reply := s.deployment("a")
					patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{"record":"done"}}}`, version)
					return reply, w.Client().Patch(ctx, reply, client.RawPatch(types.MergePatchType, patch))
				}))
			}
			return pass.Commit(ctx).Result()
		},
	})
	s.create(s.deployment("a"))
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(op.results("a")), 1) })
	op.settle()
	assert.Len(t, action.called(), 1)
}

func TestADeploymentWaitsForItsTurnThoughItsWaitsMakeGenerations(t *testing.T) {
	s := newSpace(t)
	var gate *rollout.Gate
	var rolledOut atomic.Bool
	op := s.prepare(setup{
		owner: &appsv1.Deployment{}, options: []waitfor.Option{inAnnotation},
		reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
			turn := gate.Turn(o, rollout.Applied{Revision: "old", Generation: 1}, "new")
			out := w.Until(ctx, o, waitfor.Wait{Name: name, For: turn})
			if out.Proceed() && o.GetName() == "second" {
				rolledOut.Store(true)
			}
			return out.Result()
		},
	})
	gate, err := rollout.New(op.waiter, rollout.Config{Lease: client.ObjectKey{Namespace: s.ns, Name: "turn"}, MaxHold: time.Hour})
	require.NoError(t, err)
	op.Run()
	for _, owner := range []string{"holder", "second"} {
		s.create(s.deployment(owner))
		testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(op.results(owner)), 1) })
	}
	op.settle()
	assert.False(t, rolledOut.Load())

	s.patch(s.deployment("second"), `{"spec":{"minReadySeconds":1}}`)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.True(c, rolledOut.Load(), "a new spec needs no turn") })
}
