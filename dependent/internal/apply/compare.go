package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
)

// A need is the write that takes an object to its desired state.
type need int

const (
	needsNothing need = iota
	// needsMarks is a patch of the workflow's own metadata, which leaves all else alone.
	needsMarks
	needsApply
)

// needOf decides what an object that exists needs. tolerated covers what the API server made of this same
// body, if it has been applied: a mismatch is put to the server once, and its answer stands.
func needOf(s *Step, w *Write, tolerated digest) need {
	if mismatch := mismatchOf(s, w); mismatch != 0 && mismatch != tolerated {
		return needsApply
	}
	if s.CreateOnly && !hasMarks(s, w.DesiredObject, w.Live) || !hasWantedReferences(s, w.Live) ||
		s.isWronglyRetained(w.Live) {
		return needsMarks
	}
	return needsNothing
}

// mismatchOf returns zero if the write is sure to change nothing, or the step is CreateOnly. Otherwise it returns
// a digest of where and how the body and the stored object differ. It needs no memory, so it spares a restarted
// operator its applies.
//
// The values must match, and so must the fields that managedFields gives to the workflow. The hash
// covers what neither shows, such as a key that desired has dropped from a map that is applied as a whole.
func mismatchOf(s *Step, w *Write) digest {
	if s.CreateOnly {
		return 0
	}
	// An object of an earlier format gets the newer annotations with its next change, since they
	// alone would give a Deployment a new generation.
	stored, annotations := w.Live.GetAnnotations(), w.Body.GetAnnotations()
	if _, isFormat2 := stored[s.Names.Object]; !isFormat2 {
		delete(annotations, s.Names.Object)
		delete(annotations, s.Names.Applied)
	}
	if _, isFormat3 := stored[s.Names.Fields]; !isFormat3 {
		delete(annotations, s.Names.Fields)
	}
	desired := kinds.Content(w.Body)
	(&unstructured.Unstructured{Object: desired}).SetAnnotations(annotations)

	isText := s.Kind.Is(kinds.Secret) || s.Kind.Is(kinds.ConfigMap)
	comparison := fields.Comparison{Exact: annotations[s.Names.Applied] == "", Quantities: !isText && s.Kind.IsBuiltIn()}
	mismatches := comparison.Mismatches(s.Names.AppliedFields(w.Live), desired, kinds.Content(w.Live))
	mismatches = slices.DeleteFunc(mismatches, func(m fields.Mismatch) bool {
		return m.IsForEmptyList && !fields.In(w.Live.GetManagedFields()...).HasAsWhole(m.Path)
	})
	if len(mismatches) == 0 {
		return 0
	}
	sum, _ := digestOf(mismatches) // They have just been decoded.
	return sum
}
