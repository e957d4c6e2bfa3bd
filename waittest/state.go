package waittest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// endState has the objects of a run, in a form that can be compared with another run's.
// Objects with generated names share a key.
type endState map[objectKey][]*field

type objectKey struct {
	// kind is empty for a state of [Also].
	kind schema.GroupKind
	// name ends in * for a generated name.
	name string
}

func (k objectKey) String() string { return strings.TrimPrefix(k.kind.Kind+" "+k.name, " ") }

// field is a value, or has members by their part of a path: ".spec", "[0]", "[type=Ready]".
// An absent field is nil.
type field struct {
	value   string
	members map[string]*field
}

func (f *field) member(name string) *field {
	if f == nil {
		return nil
	}
	return f.members[name]
}

func (f *field) isValue() bool { return f != nil && f.members == nil }

func (f *field) names() []string {
	if f == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(f.members))
}

func (f *field) String() string {
	switch {
	case f == nil:
		return "unset"
	case f.isValue():
		return f.value
	}
	var members []string
	for _, name := range f.names() {
		members = append(members, strings.TrimPrefix(name, ".")+": "+f.members[name].String())
	}
	return "{" + strings.Join(members, ", ") + "}"
}

// Two undisturbed runs can agree on these by chance, and a third need not.
var (
	timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)`)
	// attempts is the count in a wait's message.
	attempts = regexp.MustCompile(`\battempt=\d+`)
)

// indexes matches those of a path.
var indexes = regexp.MustCompile(`\[[^]]*\]`)

// fieldPath returns a path as failures give it, also for one that is written as for kubectl.
func fieldPath(typed string) string {
	return "." + strings.NewReplacer("[*]", "", "[]", "").Replace(strings.Trim(typed, " {}$."))
}

// newNormalForm puts what they stand for in the place of namespaces, UIDs and generated names.
// So a reference can still be compared: it is right if it leads to the same object.
func newNormalForm(namespaces []string, objects []unstructured.Unstructured, ignored []string) normalForm {
	standIns := map[string]string{}
	for i, namespace := range namespaces {
		standIns[namespace] = fmt.Sprintf("<namespace %d>", i+1)
	}
	for _, obj := range objects {
		standIns[string(obj.GetUID())] = "<UID of a " + obj.GetKind() + ">"
		if prefix := obj.GetGenerateName(); prefix != "" && obj.GetName() != prefix && strings.HasPrefix(obj.GetName(), prefix) {
			standIns[obj.GetName()] = prefix + "*"
		}
	}
	delete(standIns, "")
	var pairs []string
	for _, text := range slices.SortedFunc(maps.Keys(standIns), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, text, standIns[text])
	}
	return normalForm{standIns: strings.NewReplacer(pairs...), ignored: ignored}
}

func stateOf(form normalForm, hasManyNamespaces bool, objects []unstructured.Unstructured) endState {
	state := endState{}
	for _, obj := range objects {
		form.generation = obj.GetGeneration()
		key := objectKey{obj.GroupVersionKind().GroupKind(), form.text(obj.GetName())}
		if hasManyNamespaces {
			key.name = form.text(obj.GetNamespace()) + "/" + key.name
		}
		content := obj.DeepCopy()
		content.SetManagedFields(nil)
		content.SetGeneration(0)
		content.SetFinalizers(slices.Sorted(slices.Values(content.GetFinalizers())))
		state[key] = append(state[key], form.field("", content.Object))
	}
	for _, alike := range state {
		slices.SortFunc(alike, func(a, b *field) int { return cmp.Compare(a.String(), b.String()) })
	}
	return state
}

// normalForm converts the content of one object.
type normalForm struct {
	standIns   *strings.Replacer
	ignored    []string
	generation int64
	// hasSets makes what is empty a value, since JSON gives an empty object for each member of a map[string]struct{}.
	hasSets bool
}

func (n normalForm) text(s string) string {
	return attempts.ReplaceAllString(timestamp.ReplaceAllString(n.standIns.Replace(s), "<time>"), "attempt=<count>")
}

// outsideField is field for a state of [Also].
func (n normalForm) outsideField(value any) *field {
	n.hasSets = true
	return n.field("", value)
}

// field takes decoded JSON.
func (n normalForm) field(path string, value any) *field {
	members := map[string]*field{}
	add := func(name string, member any) {
		isIgnored := func(p string) bool { return p == path+name || p == indexes.ReplaceAllString(path+name, "") }
		if !slices.ContainsFunc(n.ignored, isIgnored) {
			members[name] = n.field(path+name, member)
		}
	}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			switch {
			case name == "resourceVersion":
			case name == "observedGeneration" && member == n.generation:
				members["."+name] = &field{value: "<current>"}
			default:
				add("."+n.text(name), member)
			}
		}
	case []any:
		for i, name := range itemNames(value) {
			add("["+name+"]", value[i])
		}
	case string:
		return &field{value: strconv.Quote(n.text(value))}
	case nil: // Go gives this for an empty list or map as well.
	default:
		return &field{value: fmt.Sprint(value)}
	}
	if n.hasSets && len(members) == 0 {
		return &field{value: "{}"}
	}
	return &field{members: members}
}

// itemNames names conditions by their type, since their order says only which came
// first. Other items are named by their index.
func itemNames(items []any) []string {
	var byType, byIndex []string
	for i, item := range items {
		byIndex = append(byIndex, strconv.Itoa(i))
		entry, _ := item.(map[string]any)
		conditionType, hasType := entry["type"].(string)
		if hasType && entry["status"] != nil && !slices.Contains(byType, "type="+conditionType) {
			byType = append(byType, "type="+conditionType)
		}
	}
	if len(byType) == len(items) {
		return byType
	}
	return byIndex
}
