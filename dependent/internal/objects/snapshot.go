package objects

import (
	"crypto/sha256"
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A snapshot remembers what was applied and what came back. Only the API server can
// compare a desired object with a live one, so the workflow compares the live one
// with the server's own answer instead.
type snapshot struct {
	desired digest
	uid     types.UID
	// resourceVersion is the newest at which the object was as applied.
	resourceVersion string
	// A zero digest matches nothing.
	content, fields, encodedFields digest
}

func snapshotOf(desired digest, obj client.Object, manager string) snapshot {
	return snapshot{
		desired:         desired,
		uid:             obj.GetUID(),
		resourceVersion: obj.GetResourceVersion(),
		content:         contentOf(obj),
		fields:          fieldsOf(obj, manager),
	}
}

// snapshotOfCached is a far cheaper snapshotOf, for an object that has come from a cache
// which keeps managedFields. A restart takes one of every object.
func snapshotOfCached(desired digest, obj client.Object, manager string) snapshot {
	return snapshot{desired: desired, uid: obj.GetUID(), resourceVersion: obj.GetResourceVersion(), encodedFields: encodedFieldsOf(obj, manager)}
}

// matches reports whether applying desired to live would change nothing.
//
// Whoever changes or removes one of our fields takes it from our entry in
// managedFields, so an unchanged entry rules out drift. Where the cache strips
// managedFields, any change outside the status costs one uncached read.
func (s snapshot) matches(desired digest, live client.Object, manager string) bool {
	switch {
	case s.desired != desired || s.uid != live.GetUID():
		return false
	case s.resourceVersion == live.GetResourceVersion() && s.uid != "": // The fake client starts each object at version 1.
		return true
	case s.encodedFields != digest{}:
		return s.encodedFields == encodedFieldsOf(live, manager)
	case s.fields != digest{} && s.fields == fieldsOf(live, manager):
		return true
	}
	return s.content != digest{} && s.content == contentOf(live)
}

// fieldsOf digests the manager's entry in managedFields. It is zero without one.
func fieldsOf(obj client.Object, manager string) digest {
	entry, ok := applyEntry(obj, manager)
	if !ok {
		return digest{}
	}
	sum, _ := digestOf(decoded(entry))
	return sum
}

// encodedFieldsOf is fieldsOf without decoding the entry. It is for objects from one
// cache, since the same entry may be spelled otherwise in the reply to a request.
func encodedFieldsOf(obj client.Object, manager string) digest {
	entry, ok := applyEntry(obj, manager)
	if !ok {
		return digest{}
	}
	data, err := entry.Marshal()
	if err != nil {
		return digest{}
	}
	return sha256.Sum256(data)
}

// contentOf digests all of obj that an apply could have set. It is zero on failure.
func contentOf(obj client.Object) digest {
	content := decoded(obj)
	if content == nil {
		return digest{}
	}
	delete(content, "apiVersion")
	delete(content, "kind")
	delete(content, "status")
	if metadata, ok := content["metadata"].(map[string]any); ok {
		for _, field := range serverMetadata {
			delete(metadata, field)
		}
	}
	data, _ := json.Marshal(content) // It has just been decoded.
	return sha256.Sum256(data)
}

// decoded returns v as plain JSON values, which encode the same way whether v came
// from JSON or from protobuf. It is nil on failure.
func decoded(v any) map[string]any {
	var content map[string]any
	if data, err := json.Marshal(v); err != nil || utiljson.Unmarshal(data, &content) != nil {
		return nil
	}
	return content
}
