package inventory

import (
	"reflect"
	"strings"
	"unique"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Protobuf has the generated encoder and decoder of a built-in kind.
type Protobuf interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// AsProtobuf reports false for a value that is not a pointer to a type of k8s.io/api. Other types
// may only have inherited the methods from their metadata.
func AsProtobuf(value any) (Protobuf, bool) {
	message, ok := value.(Protobuf)
	t := reflect.TypeOf(value)
	return message, ok && t.Kind() == reflect.Pointer && strings.HasPrefix(t.Elem().PkgPath(), "k8s.io/api/")
}

// Held is one state of an object, which never changes. A store keeps a built-in kind encoded,
// in a third of the memory. A pass that knows the version need not decode it.
type Held struct {
	Key client.ObjectKey
	// Step is the value of the step's label.
	Version, Step string
	owners        []types.UID

	// Either whole is set, or the other two are.
	whole   client.Object
	encoded []byte
	kind    *Kind
}

// Whole holds an object that is in no store.
func Whole(obj client.Object) *Held { return &Held{whole: obj} }

// hold returns nil for nil.
func (l Labels) hold(obj client.Object) *Held {
	if obj == nil {
		return nil
	}
	return &Held{Key: client.ObjectKeyFromObject(obj), Version: obj.GetResourceVersion(), Step: obj.GetLabels()[l.Step], owners: l.ownersOf(obj), whole: obj}
}

// compact is for a Held that nobody else has seen yet. h may be nil.
func (h *Held) compact(kind *Kind) *Held {
	if h == nil {
		return nil
	}
	h.Key.Namespace, h.Step = unique.Make(h.Key.Namespace).Value(), unique.Make(h.Step).Value()
	for i, owner := range h.owners {
		h.owners[i] = unique.Make(owner).Value()
	}
	if message, ok := AsProtobuf(h.whole); ok {
		if encoded, err := message.Marshal(); err == nil {
			h.whole, h.encoded, h.kind = nil, encoded, kind
		}
	}
	return h
}

// Object returns nil if h is nil. The object must not be changed.
func (h *Held) Object() client.Object {
	switch {
	case h == nil:
		return nil
	case h.whole != nil:
		return h.whole
	}
	obj := h.kind.Blank()
	_ = obj.(Protobuf).Unmarshal(h.encoded) // The same type has encoded it.
	return obj
}

// ownedBy returns nothing if h is nil.
func (h *Held) ownedBy() []types.UID {
	if h == nil {
		return nil
	}
	return h.owners
}
