package apply

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/mistake"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/kube"
)

// StoredObjects returns the step's objects as the view has them, for its value. If the step has run in this
// process, it has those that it last declared, in that order. Otherwise they are in the order of [Step.Compare].
func StoredObjects(s *Step) []client.Object {
	stored := s.All()
	desiredOf := func(obj client.Object) *DesiredObject { return s.Memory.Find(client.ObjectKeyFromObject(obj)) }
	declared := slices.DeleteFunc(slices.Clone(stored), func(obj client.Object) bool { return desiredOf(obj) == nil })
	if len(declared) == 0 {
		return slices.SortedFunc(slices.Values(stored), s.Compare)
	}
	slices.SortFunc(declared, func(a, b client.Object) int { return desiredOf(a).position - desiredOf(b).position })
	return declared
}

// ReadStates has each object as a call of desired has read it, or nil where that found none. None may be changed.
type ReadStates map[client.ObjectKey]client.Object

// stateOf is zero for nil. It leaves out the status, whose changes are no race with an apply.
func stateOf(obj client.Object) digest {
	if obj == nil {
		return 0
	}
	return digestOfStored(obj)
}

// A StoredReader serves dependent.Stored for one call of desired, and notes what that reads. It is
// safe for concurrent use.
type StoredReader struct {
	Step *Step
	// JobEnds has the Jobs that need not be looked for, if the step's kind is Job.
	JobEnds record.JobEnds

	mu     sync.Mutex
	states ReadStates
	err    error
}

// Read fills into with the object that it names, if that exists and is the step's to write. An absence is
// the API server's word.
func (r *StoredReader) Read(ctx context.Context, into client.Object) (found bool, err error) {
	key, err := r.keyOf(ctx, into)
	var live client.Object
	if err == nil {
		live, err = r.find(ctx, key)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.err = err
		return false, err
	}
	r.states = merged(r.states, ReadStates{key: live})
	if live != nil {
		kube.Assign(into, withoutMarks(r.Step, live))
	}
	return live != nil, nil
}

// States returns [DesireInput.Read], and the error of a read, which desired may have taken for an absence.
func (r *StoredReader) States() (ReadStates, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.states, r.err
}

func (r *StoredReader) keyOf(ctx context.Context, into client.Object) (client.ObjectKey, error) {
	goType := r.Step.Kind.GoType
	if value := reflect.ValueOf(into); !value.IsValid() || value.Type() != goType || value.IsNil() {
		return client.ObjectKey{}, mistake.Errorf("the object for Stored is a %T: pass a %s, which is the step's kind",
			into, goType)
	}
	if into.GetName() == "" {
		return client.ObjectKey{}, mistake.Errorf("the object for Stored has no name: set the one that desired gives it")
	}
	return r.Step.CompleteKey(ctx, client.ObjectKeyFromObject(into))
}

// find returns nil if the object is missing, or another's.
func (r *StoredReader) find(ctx context.Context, key client.ObjectKey) (live client.Object, err error) {
	s := r.Step
	if err := s.View.Load(ctx, []string{key.Namespace}); err != nil {
		return nil, err
	}
	live = s.View.Get(key)
	if _, hasEnded := r.JobEnds[key.String()]; live == nil && (!hasEnded || !s.Kind.Is(kinds.Job)) {
		live, err = s.View.Read(ctx, key)
	}
	if live == nil {
		return nil, err
	}
	if objection, err := objectionTo(ctx, s, live, memoryOf(s, key).uid); objection != nil || err != nil {
		return nil, err
	}
	return live, nil
}

// withoutMarks returns a copy of obj without what the workflow adds to it. A desired state that is built
// from the copy thus does not change because it has been applied.
func withoutMarks(s *Step, obj client.Object) client.Object {
	bare := obj.DeepCopyObject().(client.Object)
	if s.Names.RestartOf(s.Kind, obj) != "" {
		content := runtime.DeepCopyJSON(kinds.WholeContent(obj))
		unstructured.RemoveNestedField(content, s.Names.RestartPath()...)
		if converted, err := s.Kind.Convert(&unstructured.Unstructured{Object: content}); err == nil {
			bare = converted
		}
	}
	others := func(all map[string]string) map[string]string {
		maps.DeleteFunc(all, func(key, _ string) bool { return s.Names.IsMark(key) })
		if len(all) == 0 {
			return nil
		}
		return all
	}
	bare.SetLabels(others(bare.GetLabels()))
	bare.SetAnnotations(others(bare.GetAnnotations()))
	bare.SetOwnerReferences(append([]metav1.OwnerReference(nil), s.Owner.OtherReferences(bare)...))
	bare.SetFinalizers(append([]string(nil), s.Names.OtherFinalizers(bare)...))
	bare.SetManagedFields(nil)
	return bare
}
