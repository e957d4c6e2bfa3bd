package waits

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/shapes"
	"github.com/kubewait/kubewait/waitfor"
)

const shapeTimeout = 10 * time.Minute

// foreignEntry has the fields of every shape. Each CRD keeps those that it knows.
const foreignEntry = `{"type":"Foreign","status":"False","reason":"Theirs","message":"not ours","severity":"Warning","observedGeneration":1,
"lastTransitionTime":"2020-01-01T00:00:00Z","lastUpdateTime":"2020-01-02T00:00:00Z","lastHeartbeatTime":"2020-01-03T00:00:00Z","lastProbeTime":"2020-01-04T00:00:00Z"}`

// A usage waits for ConfigMap "subject", under the usual name. It is called for each start of an operator.
type usage func(s space) setup

func (s space) shapeWait() waitfor.Wait {
	return waitfor.Wait{Name: name, For: waitfor.Object(s.configMap("subject"), condition.Exists()), Timeout: shapeTimeout, OnTimeout: waitfor.GiveUp()}
}

func asWait(s space) setup {
	return setup{reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
		return w.Until(ctx, o, s.shapeWait()).Result()
	}}
}

func withStoreCaller(s space) setup {
	return setup{
		options: []waitfor.Option{waitfor.WithStore(waitfor.StoreCaller)},
		reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
			before := o.DeepCopyObject()
			out := w.Until(ctx, o, s.shapeWait())
			if !equality.Semantic.DeepEqual(before, o) {
				if err := w.Client().Status().Update(ctx, o); err != nil {
					return reconcile.Result{}, err
				}
			}
			return out.Result()
		},
	}
}

func asWorkflow(s space) setup {
	var once sync.Once
	var flow *dependent.Workflow[client.Object]
	return setup{reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
		once.Do(func() {
			step := dependent.Wait(name, func(context.Context, client.Object) (struct{}, waitfor.Subject, error) {
				return struct{}{}, s.shapeWait().For, nil
			}).Timeout(shapeTimeout, waitfor.GiveUp())
			var err error
			flow, err = dependent.NewWorkflow(w, dependent.Config{Name: "kubewait.example/shapes"}, step)
			assert.NoError(s.t, err)
		})
		return flow.Reconcile(ctx, o).Result()
	}}
}

func TestOwnersOfEveryConventionalShape(t *testing.T) {
	t.Parallel()
	for _, typed := range []client.Object{
		&shapes.Certificate{}, &shapes.Machine{}, &shapes.Bucket{}, &shapes.Route{}, &shapes.Table{}, &shapes.Agent{}, &shapes.Pool{},
	} {
		kind := testbed.Kind{GroupVersionKind: shapes.GroupVersion.WithKind(reflect.TypeOf(typed).Elem().Name())}
		testbed.InstallCRD(t, testbed.ShapeCRD(kind.Resource()))
		for title, use := range map[string]usage{"a wait": asWait, "StoreCaller": withStoreCaller, "a workflow": asWorkflow} {
			t.Run(kind.Kind+" with "+title, func(t *testing.T) { waitTimeOutAndSucceed(newSpace(t), kind, typed, use) })
		}
		// These have no observedGeneration, and the second has required timestamps. Only the CRD says so.
		if kind.Kind == "Machine" || kind.Kind == "Agent" {
			t.Run(kind.Kind+" unstructured", func(t *testing.T) { waitTimeOutAndSucceed(newSpace(t), kind, kind.Object("", ""), asWait) })
		}
	}
}

// waitTimeOutAndSucceed takes one owner through waiting, a restart, a timeout, a new generation and success.
func waitTimeOutAndSucceed(s space, kind testbed.Kind, blank client.Object, use usage) {
	t, clock, owner := s.t, clocktesting.NewFakeClock(time.Now()), kind.Object(s.ns, "a")
	var op *operator
	restart := func() {
		if op != nil {
			op.Stop()
		}
		with := use(s)
		with.owner, with.options = blank, append(with.options, waitfor.WithClock(clock))
		op = s.start(with)
		testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, op.results("a")) })
	}
	awaitMessage := func(reason string) metav1.Condition {
		t.Helper()
		var message string
		testbed.Eventually(t, func(c *assert.CollectT) {
			entry := entryOf(c, owner, name)
			message, _ = entry["message"].(string)
			assert.Equal(c, reason, entry["reason"], message)
		})
		return metav1.Condition{Message: message}
	}

	s.create(owner)
	restart()
	since := progressOf(t, awaitMessage(waitfor.ReasonWaiting)).Since
	addForeign := client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/status/conditions/0","value":`+foreignEntry+`}]`))
	require.NoError(t, testbed.Client().Status().Patch(t.Context(), owner, addForeign))
	foreign := entryOf(t, owner, "Foreign")

	clock.Step(shapeTimeout - time.Minute)
	restart()
	op.settle()
	assert.Zero(t, op.writes(), "the wait goes on as it was stored")
	clock.Step(time.Minute + time.Second)
	assert.Equal(t, since, progressOf(t, awaitMessage(waitfor.ReasonTimedOut)).Since)

	op.Stop()
	s.patch(owner, `{"spec":{"value":"new"}}`)
	restart()
	assert.WithinDuration(t, clock.Now(), progressOf(t, awaitMessage(waitfor.ReasonWaiting)).Since, time.Millisecond)

	s.create(s.configMap("subject"))
	awaitMessage(waitfor.ReasonMet)
	clock.Step(time.Hour)
	restart()
	op.settle()
	assert.Zero(t, op.writes(), "a settled wait writes nothing")
	assert.Equal(t, foreign, entryOf(t, owner, "Foreign"))
}

// entryOf returns one of the owner's conditions as the API server has it, with all its fields.
func entryOf(t assert.TestingT, owner *unstructured.Unstructured, conditionType string) map[string]any {
	live := owner.DeepCopy()
	assert.NoError(t, testbed.Client().Get(context.Background(), client.ObjectKeyFromObject(owner), live))
	entries, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	i := slices.IndexFunc(entries, func(entry any) bool { return entry.(map[string]any)["type"] == conditionType })
	if !assert.GreaterOrEqual(t, i, 0, "%s is missing from %v", conditionType, live.Object["status"]) {
		return nil
	}
	return entries[i].(map[string]any)
}

func TestRequiredStatusFieldsOfAnUnstructuredOwnerAreNamed(t *testing.T) {
	s, kind := newSpace(t), testbed.NewKind("Pool")
	crd := testbed.ShapeCRD("pools")
	crd.Name, crd.Spec.Group = strings.Replace(crd.Name, crd.Spec.Group, kind.Group, 1), kind.Group
	testbed.InstallCRD(t, crd)
	with := asWait(s)
	with.owner = kind.Object("", "")
	op := s.start(with)
	s.create(kind.Object(s.ns, "a"))
	err := op.awaitError("a")
	assert.ErrorContains(t, err, "set the required fields on the owner before you wait")
	assert.ErrorContains(t, err, "replicas: Required value")
}
