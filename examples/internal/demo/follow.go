package demo

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Describer returns the timeline's lines for a change to an object. Before is
// nil for a new object, and after for one that is gone.
type Describer func(before, after *unstructured.Unstructured) []string

// Follow puts the changes to the namespace's objects of one kind on the
// timeline, as the API server reports them. Call it once for a kind.
func (s *Stage) Follow(ctx context.Context, kind client.Object, describers ...Describer) error {
	gvk, err := s.Client.GroupVersionKindFor(kind)
	if err != nil {
		return err
	}
	watched := &unstructured.Unstructured{}
	watched.SetGroupVersionKind(gvk)
	informer, err := s.observer.GetInformer(ctx, watched)
	if err != nil {
		return err
	}
	s.timeline.cover(gvk.Kind)
	changed := func(before, after *unstructured.Unstructured) {
		name := cmp.Or(after, before).GetName()
		for _, describe := range describers {
			for _, line := range describe(before, after) {
				s.timeline.print(fmt.Sprintf("%s/%s  %s", gvk.Kind, name, line))
			}
		}
		s.timeline.remember(gvk.Kind, name, after)
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(nil, unwrap(obj)) },
		UpdateFunc: func(before, after any) { changed(unwrap(before), unwrap(after)) },
		DeleteFunc: func(obj any) { changed(unwrap(obj), nil) },
	})
	return err
}

func unwrap(obj any) *unstructured.Unstructured {
	if tombstone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	return obj.(*unstructured.Unstructured)
}

// Lifecycle describes creation, changes to the spec, and deletion.
func Lifecycle(before, after *unstructured.Unstructured) []string {
	switch {
	case before == nil:
		return []string{"created"}
	case after == nil:
		return []string{"deleted"}
	case before.GetDeletionTimestamp() == nil && after.GetDeletionTimestamp() != nil:
		return []string{"being deleted"}
	case before.GetGeneration() != after.GetGeneration():
		return []string{"spec changed"}
	default:
		return nil
	}
}

// Conditions describes each status condition whose status, reason or message changed.
func Conditions(before, after *unstructured.Unstructured) []string {
	known := conditionLines(before)
	return slices.DeleteFunc(conditionLines(after), func(line string) bool { return slices.Contains(known, line) })
}

func conditionLines(obj *unstructured.Unstructured) []string {
	if obj == nil {
		return nil
	}
	var parsed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &parsed); err != nil {
		return []string{"unreadable conditions: " + err.Error()}
	}
	var lines []string
	for _, c := range parsed.Status.Conditions {
		lines = append(lines, fmt.Sprintf("%-16s %-5s %-8s %s", c.Type, c.Status, c.Reason, c.Message))
	}
	return lines
}
