package inventory

import (
	"unique"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
)

// Item is one state of an object, which never changes. A store keeps a built-in kind encoded,
// in a third of the memory. A pass that knows the version need not decode it.
type Item struct {
	Key client.ObjectKey
	// Step is the value of the step's label.
	Version, Step string
	owners        []types.UID

	// Either whole is set, or the other two are.
	whole   client.Object
	encoded []byte
	kind    *kinds.Kind
}

// ItemOf returns an Item for an object that is in no store.
func ItemOf(obj client.Object) *Item { return &Item{whole: obj} }

// compact is for an Item that nobody else has seen yet. item may be nil.
func (item *Item) compact(kind *kinds.Kind) *Item {
	if item == nil {
		return nil
	}
	item.Key.Namespace, item.Step = unique.Make(item.Key.Namespace).Value(), unique.Make(item.Step).Value()
	for i, owner := range item.owners {
		item.owners[i] = unique.Make(owner).Value()
	}
	if message, ok := kinds.AsProtobuf(item.whole); ok {
		if encoded, err := message.Marshal(); err == nil {
			item.whole, item.encoded, item.kind = nil, encoded, kind
		}
	}
	return item
}

// Object returns nil if item is nil. The object must not be changed.
func (item *Item) Object() client.Object {
	switch {
	case item == nil:
		return nil
	case item.whole != nil:
		return item.whole
	}
	obj := item.kind.Blank()
	_ = obj.(kinds.Protobuf).Unmarshal(item.encoded) // The same type has encoded it.
	return obj
}

// ownedBy returns nothing if item is nil.
func (item *Item) ownedBy() []types.UID {
	if item == nil {
		return nil
	}
	return item.owners
}
