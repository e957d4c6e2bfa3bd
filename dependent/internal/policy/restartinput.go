package policy

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
)

// IsMadeOfObjects reports whether a step's value of the type is an object, a list or a slice of objects.
func IsMadeOfObjects(t reflect.Type) bool {
	object, list := reflect.TypeFor[client.Object](), reflect.TypeFor[client.ObjectList]()
	return t.Implements(object) || t.Implements(list) || t.Kind() == reflect.Slice && t.Elem().Implements(object)
}

// HashOfObjects is the [apply.RestartInput] hash of a value that is made of objects, or of an object step's items.
// It covers each object's name and all but its other metadata and status, in any order. A Secret's hash covers its
// UID too. Only who may read the Secret knows that, so nobody else can test a guess.
func HashOfObjects(value any) string {
	var hashes []string
	for _, obj := range objectsIn(value) {
		content := kinds.Content(obj)
		identity := []string{obj.GetNamespace(), obj.GetName()}
		_, isTypedSecret := obj.(*corev1.Secret)
		if isTypedSecret || obj.GetObjectKind().GroupVersionKind().GroupKind() == kinds.Secret {
			identity = append(identity, string(obj.GetUID()))
		}
		content["metadata"] = identity
		encoded, _ := json.Marshal(content) // It has just been decoded.
		hashes = append(hashes, marks.Hash(encoded))
	}
	slices.Sort(hashes)
	return marks.Hash(fmt.Append(nil, hashes))
}

// HashOfValue is that of any other value, and covers its JSON. The salt must be unknown to whoever can
// read only the workload.
func HashOfValue(value any, salt string) (string, error) {
	encoded, err := json.Marshal(value)
	return marks.Hash(append([]byte(salt+"\n"), encoded...)), err
}

func objectsIn(value any) (found []client.Object) {
	add := func(item any) {
		if obj, ok := item.(client.Object); ok && !reflect.ValueOf(obj).IsNil() {
			found = append(found, obj)
		}
	}
	switch value := value.(type) {
	case nil:
	case []*inventory.Item:
		for _, item := range value {
			add(item.Object())
		}
	case client.Object:
		add(value)
	case client.ObjectList:
		_ = meta.EachListItem(value, func(item runtime.Object) error { // A nil list has no items.
			add(item)
			return nil
		})
	default:
		for _, item := range reflect.ValueOf(value).Seq2() {
			add(item.Interface())
		}
	}
	return found
}
