package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// All returns the step's objects as the View has them, wanted or not, in no order.
func (s *Set) All() []client.Object {
	return slices.DeleteFunc(s.View.All(), func(obj client.Object) bool { return !s.isThisSteps(obj) })
}

// Stored is All for the step's value. If the step has run in this process, it has those that it last
// declared, in that order. Otherwise they are in the order of their positions, or else of their names.
func (s *Set) Stored() []client.Object {
	stored, p := s.All(), s.Memory.plan.Load()
	entryOf := func(obj client.Object) *entry { return p.find(client.ObjectKeyFromObject(obj)) }
	declared := slices.DeleteFunc(slices.Clone(stored), func(obj client.Object) bool { return entryOf(obj) == nil })
	if len(declared) == 0 {
		return slices.SortedFunc(slices.Values(stored), s.inOrder)
	}
	slices.SortFunc(declared, func(a, b client.Object) int { return cmp.Compare(entryOf(a).position, entryOf(b).position) })
	return declared
}

// ReadStored fills into with the object that it names, if that exists and is the step's to write. It
// returns the object's key, and the resourceVersion that it has read or "". An absence is the API server's word.
func (s *Set) ReadStored(ctx context.Context, into client.Object) (key client.ObjectKey, version string, err error) {
	if value := reflect.ValueOf(into); !value.IsValid() || value.Type() != s.Kind.GoType || value.IsNil() {
		return key, "", fmt.Errorf("the object for Stored is a %T: pass a %s, which is the step's kind", into, s.Kind.GoType)
	}
	if into.GetName() == "" {
		return key, "", errors.New("the object for Stored has no name: set the one that desired gives it")
	}
	if key, err = s.complete(ctx, client.ObjectKeyFromObject(into)); err != nil {
		return key, "", err
	}
	if err := s.View.Cover(ctx, []string{key.Namespace}); err != nil {
		return key, "", err
	}
	live, known := s.View.Get(key), &tracked{}
	if last := s.Memory.plan.Load().find(key); last != nil {
		known = last.known
	}
	if live == nil {
		if _, hasEnded := s.Owner.JobEnd(key); hasEnded && s.HasJobs() {
			return key, "", nil
		}
		if live, err = s.View.Read(ctx, key); live == nil {
			return key, "", err
		}
	}
	if objection, err := s.objection(ctx, live, known); objection != nil || err != nil {
		return key, "", err
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(s.withoutMarks(live)).Elem())
	return key, live.GetResourceVersion(), nil
}

// withoutMarks returns a copy of obj without what the workflow adds to it. A desired state that is built
// from the copy thus does not change because it has been applied.
func (s *Set) withoutMarks(obj client.Object) client.Object {
	bare := obj.DeepCopyObject().(client.Object)
	if s.restartMarksOf(obj).Restart != "" {
		content := runtime.DeepCopyJSON(wholeContentOf(obj))
		unstructured.RemoveNestedField(content, s.restartPath()...)
		if converted, err := s.Kind.Convert(&unstructured.Unstructured{Object: content}); err == nil {
			bare = converted
		}
	}
	withoutMarks := func(all map[string]string) map[string]string {
		if maps.DeleteFunc(all, func(key, _ string) bool { return s.Names.isMark(key) }); len(all) == 0 {
			return nil
		}
		return all
	}
	bare.SetLabels(withoutMarks(bare.GetLabels()))
	bare.SetAnnotations(withoutMarks(bare.GetAnnotations()))
	bare.SetOwnerReferences(append([]metav1.OwnerReference(nil), s.otherReferences(bare)...))
	bare.SetFinalizers(append([]string(nil), s.otherFinalizers(bare)...))
	bare.SetManagedFields(nil)
	return bare
}
