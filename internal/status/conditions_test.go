package status

import (
	"fmt"
	"testing"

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
	for obj, hasObserved := range map[client.Object]bool{&plain{}: true, &nested{}: true, &withMethods{}: false, &unstructured.Unstructured{}: true} {
		t.Run(fmt.Sprintf("%T", obj), func(t *testing.T) {
			_, has := Observed(obj)
			assert.Equal(t, hasObserved, has)
			require.NoError(t, Apply(obj, []Change{set("A", "One"), set("B", "One"), set("C", "One")}))
			before, err := Conditions(obj)
			require.NoError(t, err)
			require.NoError(t, Apply(obj, []Change{set("B", "Two"), {Condition: metav1.Condition{Type: "A"}, Remove: true}}))
			after, err := Conditions(obj)
			require.NoError(t, err)
			assert.Equal(t, []metav1.Condition{{Type: "B", Reason: "Two"}, {Type: "C", Reason: "One"}}, after)
			assert.Equal(t, "One", NewIndex(before).Find("B").Reason, "a list that was handed out stays as it is")

			SetObserved(obj, 7)
			observed, _ := Observed(obj)
			assert.Equal(t, hasObserved, observed == 7)
		})
	}
}

func TestAnObjectWithoutConditionsNamesTheFix(t *testing.T) {
	for _, obj := range []client.Object{
		&corev1.Secret{},
		&corev1.Pod{},
		&unstructured.Unstructured{Object: map[string]any{"status": "fine"}},
		&unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"conditions": "fine"}}},
	} {
		assert.ErrorContains(t, Apply(obj, nil), "StoreMemory")
	}
}

func TestIndexFindsTheFirstOfEachType(t *testing.T) {
	for _, n := range []int{1, scanLimit * 2} {
		var list []metav1.Condition
		for i := range 2 * n {
			list = append(list, metav1.Condition{Type: fmt.Sprint(i % n), ObservedGeneration: int64(i)})
		}
		index := NewIndex(list)
		for i := range n {
			assert.Equal(t, list[i], index.Find(fmt.Sprint(i)))
		}
		assert.Zero(t, index.Find("absent"))
	}
}
