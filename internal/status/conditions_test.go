package status

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type (
	base          = metav1.PartialObjectMetadata
	conditionList []metav1.Condition

	shared struct {
		Conditions         conditionList
		ObservedGeneration *int64
	}
	plain struct {
		base
		Status struct {
			Conditions         []metav1.Condition
			ObservedGeneration int64
		}
	}
	nested struct {
		base
		Status *struct{ shared }
	}
	withMethods struct {
		base
		elsewhere []metav1.Condition
	}
)

func (w *withMethods) GetConditions() []metav1.Condition  { return w.elsewhere }
func (w *withMethods) SetConditions(c []metav1.Condition) { w.elsewhere = c }

func TestConditionsAreFoundInEveryShape(t *testing.T) {
	set := func(conditionType, reason string) Change {
		return Change{Condition: metav1.Condition{Type: conditionType, Reason: reason}}
	}
	for obj, hasObserved := range map[client.Object]bool{&plain{}: true, &nested{}: true, &withMethods{}: false, &unstructured.Unstructured{}: true, &corev1.Pod{}: true} {
		t.Run(fmt.Sprintf("%T", obj), func(t *testing.T) {
			_, has := Observed(obj)
			assert.Equal(t, hasObserved, has)
			require.NoError(t, Edit{Changes: []Change{set("A", "One"), set("B", "One"), set("C", "One")}}.Apply(obj))
			before, err := Conditions(obj)
			require.NoError(t, err)
			require.NoError(t, Edit{Changes: []Change{set("B", "Two"), {Condition: metav1.Condition{Type: "A"}, Remove: true}}}.Apply(obj))
			after, err := Conditions(obj)
			require.NoError(t, err)
			assert.Equal(t, []metav1.Condition{{Type: "B", Reason: "Two"}, {Type: "C", Reason: "One"}}, after)
			assert.Equal(t, "One", before[1].Reason, "a list that was handed out stays as it is")

			SetObserved(obj, 7)
			observed, _ := Observed(obj)
			assert.Equal(t, hasObserved, observed == 7)
		})
	}
}

func TestAnObjectWithoutConditionsNamesTheFix(t *testing.T) {
	for _, obj := range []client.Object{
		&corev1.Secret{},
		&unstructured.Unstructured{Object: map[string]any{"status": "fine"}},
		&unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"conditions": "fine"}}},
	} {
		assert.ErrorContains(t, Edit{}.Apply(obj), "StoreAnnotation")
	}
}

func TestAShapeThatCannotHoldAWaitNamesTheMissingField(t *testing.T) {
	type noMessage struct {
		base
		Status struct {
			Conditions []struct{ Type, Status, Reason string }
		}
	}
	type boolStatus struct {
		base
		Status struct {
			Conditions []*struct {
				Type, Reason, Message string
				Status                bool
			}
		}
	}
	assert.ErrorContains(t, validateConditionsField(&noMessage{}), `no string field "message"`)
	assert.ErrorContains(t, validateConditionsField(&boolStatus{}), `no string field "status"`)
}

func TestTimestampsMoveOnlyWithTheirEntry(t *testing.T) {
	node, first := &corev1.Node{}, time.Unix(1000, 0)
	set := func(now time.Time, messages ...string) {
		edit := Edit{Now: now}
		for i, message := range messages {
			edit.Changes = append(edit.Changes, Change{Condition: metav1.Condition{Type: fmt.Sprint(i), Message: message}})
		}
		require.NoError(t, edit.Apply(node))
	}
	set(first, "same", "old")
	set(first.Add(time.Hour), "same", "new")
	assert.Equal(t, first.Unix(), node.Status.Conditions[0].LastHeartbeatTime.Unix())
	assert.Equal(t, first.Add(time.Hour).Unix(), node.Status.Conditions[1].LastHeartbeatTime.Unix())
}
