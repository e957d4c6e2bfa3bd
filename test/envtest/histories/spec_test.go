package histories

import (
	"fmt"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

// A spec is the owner's. The operator's functions and the model both read it through this file.
type spec = ownerv1.OwnerSpec

// changeSpec makes the change, and does nothing for one of another sort.
func changeSpec(sp *spec, c change) {
	object, step := string(c.object), string(c.step)
	switch c.verb {
	case put:
		sp.Data["place."+object] = step
	case drop:
		delete(sp.Data, "place."+object)
	case edit:
		sp.Data["edits."+object] += "|"
	case reshape:
		sp.Data["reshapes."+object] += "|"
	case switchOff:
		sp.Data["off."+step] = "true"
	case switchOn:
		delete(sp.Data, "off."+step)
	case deactivate:
		sp.Data["inactive."+step] = "true"
	case activate:
		delete(sp.Data, "inactive."+step)
	case changeKey:
		sp.Data["keys."+step] += "|"
	case pause, resume:
		sp.Suspend = c.verb == pause
	}
}

func placeOf(sp spec, o objectID) stepID { return stepID(sp.Data["place."+string(o)]) }

func formOf(sp spec, o objectID) form {
	content := fmt.Sprint("v", len(sp.Data["edits."+string(o)]))
	isReshaped := len(sp.Data["reshapes."+string(o)])%2 == 1
	if isReshaped && !o.hasShape() {
		return form{content: content + "b"}
	}
	return form{content, isReshaped}
}

func isIncluded(sp spec, id stepID) bool { return sp.Data["off."+string(id)] == "" }

func isActive(sp spec, id stepID) bool { return sp.Data["inactive."+string(id)] == "" }

// objectsIn returns the step's objects in the order given, which is not that of their names.
func objectsIn(sp spec, s step) (objects []objectID) {
	for i := objectsOfAKind - 1; i >= 0; i-- {
		o := objectOf(s.kind, i)
		if placeOf(sp, o) == s.id {
			objects = append(objects, o)
		}
	}
	return objects
}

// keyOf describes what starts the step afresh when it changes.
func keyOf(sp spec, s step) string {
	switch {
	case s.has(key):
		return fmt.Sprint("key ", len(sp.Data["keys."+string(s.id)]))
	case !s.kind.isObject():
		// This stands for the generation, but that a pause is no change.
		return fmt.Sprint("spec ", sp.Data)
	case s.has(createOnly), s.kind == secrets:
		// The stored key leaves out a Secret's values.
		return fmt.Sprint("names ", objectsIn(sp, s))
	default:
		return desiredState(sp, s)
	}
}

func desiredState(sp spec, s step) string {
	state := "objects"
	for _, o := range objectsIn(sp, s) {
		state += fmt.Sprintf(" %s=%s", o, formOf(sp, o))
	}
	return state
}
