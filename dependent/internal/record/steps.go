package record

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// These stand in for the kinds of steps that have no objects.
const (
	ExternalKind = "External"
	NoKind       = "None"
)

// Step is a step as a record has it. One whose kind has changed is another step.
type Step struct{ Kind, Name string }

// ObjectStep returns a step that has objects of the kind.
func ObjectStep(gvk schema.GroupVersionKind, name string) Step {
	return Step{gvk.GroupVersion().String() + " " + gvk.Kind, name}
}

// ObjectKind reports false for a step that has no objects.
func (s Step) ObjectKind() (schema.GroupVersionKind, bool) {
	apiVersion, kind, _ := strings.Cut(s.Kind, " ")
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	isName := func(part string) bool { return len(validation.IsDNS1123Subdomain(strings.ToLower(part))) == 0 }
	return gvk, isName(gvk.Kind) && isName(gvk.Version) && (gvk.Group == "" || isName(gvk.Group))
}

type stepEntry struct {
	Step
	namespaces []string
}

func (e stepEntry) compare(step Step) int {
	return cmp.Or(strings.Compare(e.Kind, step.Kind), strings.Compare(e.Name, step.Name))
}

// A stepList is sorted. Its JSON has the namespaces by kind and name, but such maps would take
// several times the memory for each owner.
type stepList []stepEntry

func (l *stepList) find(step Step) (position int, found bool) {
	return slices.BinarySearchFunc(*l, step, stepEntry.compare)
}

func (l *stepList) put(entry stepEntry) {
	if i, found := l.find(entry.Step); found {
		(*l)[i] = entry
	} else {
		*l = slices.Insert(*l, i, entry)
	}
}

// MarshalJSON implements json.Marshaler.
func (l *stepList) MarshalJSON() ([]byte, error) {
	byKind := map[string]map[string][]string{}
	for _, entry := range *l {
		if byKind[entry.Kind] == nil {
			byKind[entry.Kind] = map[string][]string{}
		}
		byKind[entry.Kind][entry.Name] = entry.namespaces
	}
	return json.Marshal(byKind)
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *stepList) UnmarshalJSON(data []byte) error {
	var byKind map[string]map[string][]string
	err := json.Unmarshal(data, &byKind)
	for kind, byName := range byKind {
		for name, namespaces := range byName {
			*l = append(*l, stepEntry{Step{kind, name}, namespaces})
		}
	}
	slices.SortFunc(*l, func(a, b stepEntry) int { return a.compare(b.Step) })
	return err
}
