package apply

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
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/write"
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
func addHashes(s *Step, body *unstructured.Unstructured) error {
	if !s.Kind.Is(kinds.Secret) {
		encoded, err := json.Marshal(body.Object)
		if err != nil {
			return err
		}
		marks.Annotate(body, s.Names.Applied, marks.Hash(encoded))
	}
	var hashes []string
	for _, path := range hashedPaths(s, body.Object) {
		if value := path.ValueIn(body.Object); value != nil {
			hashes = append(hashes, fieldHash(path, value))
		}
	}
	marks.Annotate(body, s.Names.Fields, strings.Join(hashes, "."))
	return nil
}

func fieldHash(path fields.Path, value any) string {
	encoded, _ := json.Marshal([]any{path.Names(), value}) // It has just been decoded.
	sum := sha256.Sum256(encoded)
	return base64.RawURLEncoding.EncodeToString(sum[:fieldHashBytes])
}

// hashedPaths returns the fields of desired that may be immutable.
func hashedPaths(s *Step, desired map[string]any) []fields.Path {
	switch {
	case s.Kind.Is(kinds.Secret), s.Kind.Is(kinds.ConfigMap) && desired["immutable"] != true:
		return nil
	case s.Kind.IsBuiltIn():
		return slices.Concat(slices.Concat(kinds.ImmutableFields(s.Kind)...), s.Immutable)
	}
	var paths []fields.Path
	for _, name := range slices.Sorted(maps.Keys(desired)) {
		if name != "apiVersion" && name != "kind" && name != "metadata" {
			paths = append(paths, fields.At(name))
		}
	}
	for i := 0; i < len(paths) && len(paths) < hashedFields && len(paths[i]) < hashedDepth; i++ {
		inner, _ := paths[i].ValueIn(desired).(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(inner)) {
			paths = append(paths, slices.Concat(paths[i], fields.At(name)))
		}
	}
	return slices.Concat(paths[:min(len(paths), hashedFields)], s.Immutable)
}

// lastApply is what is known of the last apply to a stored object.
type lastApply struct {
	live client.Object
	// isSameAsBody is set if desired has not changed at all since.
	isSameAsBody bool
	fieldHashes  []string
	owned        fields.Set
}

func lastApplyTo(names *marks.Names, live client.Object, body *unstructured.Unstructured) lastApply {
	hash := live.GetAnnotations()[names.Applied]
	return lastApply{
		live:         live,
		isSameAsBody: hash != "" && hash == body.GetAnnotations()[names.Applied],
		fieldHashes:  strings.Split(live.GetAnnotations()[names.Fields], "."),
		owned:        names.AppliedFields(live),
	}
}

// hadSame reports whether it is proven that the field was last applied as it is desired now.
func (l lastApply) hadSame(desired map[string]any, path fields.Path) bool {
	if l.isSameAsBody || path.ValueIn(desired) == nil && !l.owned.Has(path) {
		return true
	}
	for depth := 1; depth <= len(path); depth++ {
		if slices.Contains(l.fieldHashes, fieldHash(path[:depth], path[:depth].ValueIn(desired))) {
			return true
		}
	}
	return false
}

// immutableDifferences has the immutable fields that an apply would change, by who has made them differ.
type immutableDifferences struct {
	// byOthers are the work of a webhook or a controller, and are to be kept.
	byOthers  []fields.Path
	byDesired []fields.Path
}

// differences looks at these immutable fields. refusal is the API server's, or nil if it has not been asked. A map or
// list may also differ by what desired has left out of it, which only a refusal shows.
func (l lastApply) differences(
	paths []fields.Path, body *unstructured.Unstructured, refusal error,
) immutableDifferences {
	var found immutableDifferences
	if len(paths) == 0 {
		return found
	}
	content := kinds.Content(l.live)
	for _, path := range paths {
		desired, stored := path.ValueIn(body.Object), path.ValueIn(content)
		differs := !fields.Contains(stored, desired) || desired == nil && stored != nil && l.owned.Has(path)
		mayDiffer := refusal != nil && desired != nil && !fields.Contains(desired, stored)
		switch {
		case !differs && !mayDiffer:
		case l.hadSame(body.Object, path):
			found.byOthers = append(found.byOthers, path)
		default:
			found.byDesired = append(found.byDesired, path)
		}
	}
	return found
}

// immutableFieldsIn returns those that a refusal may be about. It is empty for any other error.
func immutableFieldsIn(s *Step, refusal error) []fields.Path {
	var paths []fields.Path
	for _, cause := range write.LastingCausesOf(refusal) {
		refused, before := cause.Path(), len(paths)
		overlaps := func(path fields.Path) bool { return path.IsWithin(refused) || refused.IsWithin(path) }
		for _, group := range kinds.ImmutableFields(s.Kind) {
			if len(refused) > 0 && slices.ContainsFunc(group, overlaps) {
				paths = append(paths, group...)
			}
		}
		for _, path := range s.Immutable {
			if overlaps(path) {
				paths = append(paths, path)
			}
		}
		if len(paths) == before && len(refused) > 0 && cause.SaysImmutable() {
			paths = append(paths, refused)
		}
	}
	slices.SortFunc(paths, slices.Compare)
	return slices.CompactFunc(paths, slices.Equal)
}

// withStoredValues returns body, but with these fields as they are in live.
func withStoredValues(
	body *unstructured.Unstructured, live client.Object, paths []fields.Path,
) *unstructured.Unstructured {
	if len(paths) == 0 {
		return body
	}
	body, content := body.DeepCopy(), kinds.Content(live)
	for _, path := range paths {
		unstructured.RemoveNestedField(body.Object, path.Names()...)
		if value := path.ValueIn(content); value != nil {
			// If this fails, validation refuses the apply.
			_ = unstructured.SetNestedField(body.Object, value, path.Names()...)
		}
	}
	return body
}
