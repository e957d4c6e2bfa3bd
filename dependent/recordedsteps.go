package dependent

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A recordedStep is one entry of a record's Steps.
type recordedStep struct{ kind, name string }

func kindText(gvk schema.GroupVersionKind) string {
	return gvk.GroupVersion().String() + " " + gvk.Kind
}

// objectKind reports false for a step that has no objects.
func (s recordedStep) objectKind() (schema.GroupVersionKind, bool) {
	apiVersion, kind, _ := strings.Cut(s.kind, " ")
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	isName := func(part string) bool { return len(validation.IsDNS1123Subdomain(strings.ToLower(part))) == 0 }
	return gvk, isName(gvk.Kind) && isName(gvk.Version) && (gvk.Group == "" || isName(gvk.Group))
}

type stepEntry struct {
	recordedStep
	namespaces []string
}

func (e stepEntry) compare(step recordedStep) int {
	return cmp.Or(strings.Compare(e.kind, step.kind), strings.Compare(e.name, step.name))
}

// A stepList is sorted. Its JSON has the namespaces by kind and name, but such maps would take
// several times the memory for each owner.
type stepList []stepEntry

func (l *stepList) find(step recordedStep) (position int, found bool) {
	return slices.BinarySearchFunc(*l, step, stepEntry.compare)
}

func (l *stepList) put(entry stepEntry) {
	if i, found := l.find(entry.recordedStep); found {
		(*l)[i] = entry
	} else {
		*l = slices.Insert(*l, i, entry)
	}
}

// MarshalJSON implements json.Marshaler.
func (l *stepList) MarshalJSON() ([]byte, error) {
	byKind := map[string]map[string][]string{}
	for _, entry := range *l {
		if byKind[entry.kind] == nil {
			byKind[entry.kind] = map[string][]string{}
		}
		byKind[entry.kind][entry.name] = entry.namespaces
	}
	return json.Marshal(byKind)
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *stepList) UnmarshalJSON(data []byte) error {
	var byKind map[string]map[string][]string
	err := json.Unmarshal(data, &byKind)
	for kind, byName := range byKind {
		for name, namespaces := range byName {
			*l = append(*l, stepEntry{recordedStep{kind, name}, namespaces})
		}
	}
	slices.SortFunc(*l, func(a, b stepEntry) int { return a.compare(b.recordedStep) })
	return err
}
