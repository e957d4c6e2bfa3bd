package objects

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// An object says what was last applied to it by two annotations: a hash of the whole, and one for
// each field that may be immutable. Its stored values cannot say that, since webhooks and other
// controllers change them.

const (
	// The fields of a custom kind get hashes down to hashedDepth, from the top, and at most hashedFields of them.
	hashedDepth, hashedFields = 4, 64
	// fieldHashBytes gives eight characters.
	fieldHashBytes = 6
)

// addHashes annotates a body. A Secret's values get no hash, or whoever may list metadata could test guesses.
func (s *Settings) addHashes(body *unstructured.Unstructured) error {
	if !s.Kind.Is(secretKind) {
		encoded, err := json.Marshal(body.Object)
		if err != nil {
			return err
		}
		annotate(body, s.Names.appliedAnnotation, storedHash(encoded))
	}
	var hashes []string
	for _, path := range s.hashedPaths(body.Object) {
		if value := valueAt(body.Object, path); value != nil {
			hashes = append(hashes, fieldHash(path, value))
		}
	}
	annotate(body, s.Names.fieldsAnnotation, strings.Join(hashes, "."))
	return nil
}

func fieldHash(path fields.Path, value any) string {
	encoded, _ := json.Marshal([]any{path.Names(), value}) // It has just been decoded.
	sum := sha256.Sum256(encoded)
	return base64.RawURLEncoding.EncodeToString(sum[:fieldHashBytes])
}

// hashedPaths returns the fields of desired that may be immutable.
func (s *Settings) hashedPaths(desired map[string]any) []fields.Path {
	switch {
	case s.Kind.Is(secretKind), s.Kind.Is(configMapKind) && desired["immutable"] != true:
		return nil
	case isBuiltIn(s.Kind):
		return slices.Concat(slices.Concat(immutableFields[s.Kind.GVK.GroupKind()]...), s.Immutable)
	}
	var paths []fields.Path
	for _, name := range slices.Sorted(maps.Keys(desired)) {
		if name != "apiVersion" && name != "kind" && name != "metadata" {
			paths = append(paths, fields.At(name))
		}
	}
	for i := 0; i < len(paths) && len(paths) < hashedFields && len(paths[i]) < hashedDepth; i++ {
		inner, _ := valueAt(desired, paths[i]).(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(inner)) {
			paths = append(paths, slices.Concat(paths[i], fields.At(name)))
		}
	}
	return slices.Concat(paths[:min(len(paths), hashedFields)], s.Immutable)
}

// lastApplied is what is known of the last apply to one object.
type lastApplied struct {
	// isSameAsBody is set if desired has not changed at all since.
	isSameAsBody bool
	fieldHashes  []string
	owned        fields.Set
}

func (s *Settings) lastAppliedTo(live client.Object, body *unstructured.Unstructured) lastApplied {
	annotations := live.GetAnnotations()
	last := lastApplied{owned: s.Names.appliedFields(live)}
	if hash := annotations[s.Names.appliedAnnotation]; hash != "" {
		last.isSameAsBody = hash == body.GetAnnotations()[s.Names.appliedAnnotation]
	}
	if hashes := annotations[s.Names.fieldsAnnotation]; hashes != "" {
		last.fieldHashes = strings.Split(hashes, ".")
	}
	return last
}

// hadSame reports whether it is proven that the field was last applied as it is desired now.
func (l lastApplied) hadSame(desired map[string]any, path fields.Path) bool {
	if l.isSameAsBody || valueAt(desired, path) == nil && !l.owned.Has(path) {
		return true
	}
	for depth := 1; depth <= len(path); depth++ {
		if slices.Contains(l.fieldHashes, fieldHash(path[:depth], valueAt(desired, path[:depth]))) {
			return true
		}
	}
	return false
}

// mismatchOf returns zero if applying body to live is sure to change nothing, and otherwise a digest
// of where and how the two differ. It needs no memory, so it spares a restarted operator its applies.
//
// The values must match, and so must the fields that managedFields gives to the workflow. The hash
// covers what neither shows, such as a key that desired has dropped from a map that is applied as a whole.
func (s *Settings) mismatchOf(body *unstructured.Unstructured, live client.Object) digest {
	names, desired := s.Names, contentOf(body)
	// An object of an earlier format gets the newer annotations with its next change, since they
	// alone would give a Deployment a new generation.
	stored, annotations := live.GetAnnotations(), body.GetAnnotations()
	if _, isFormat2 := stored[names.objectAnnotation]; !isFormat2 {
		delete(annotations, names.objectAnnotation)
		delete(annotations, names.appliedAnnotation)
	}
	if _, isFormat3 := stored[names.fieldsAnnotation]; !isFormat3 {
		delete(annotations, names.fieldsAnnotation)
	}
	(&unstructured.Unstructured{Object: desired}).SetAnnotations(annotations)

	holdsText := s.Kind.Is(secretKind) || s.Kind.Is(configMapKind)
	comparison := fields.Comparison{Exact: annotations[names.appliedAnnotation] == "", Quantities: !holdsText && isBuiltIn(s.Kind)}
	mismatches := comparison.Mismatches(names.appliedFields(live), desired, contentOf(live))
	if len(mismatches) == 0 {
		return 0
	}
	sum, _ := digestOf(mismatches) // They have just been decoded.
	return sum
}
