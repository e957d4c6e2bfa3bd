package dependent

import (
	"crypto/sha256"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A receipt remembers what was applied and what came back. Only the API server can
// compare a desired object with a live one, so the workflow compares the live one
// with the server's own answer instead.
type receipt struct {
	desired digest
	uid     types.UID
	// resourceVersion is the newest at which the object was as applied. Nothing
	// older may be judged.
	resourceVersion string
	content, fields digest
}

func receiptFor(desired digest, obj client.Object, manager string) receipt {
	return receipt{
		desired:         desired,
		uid:             obj.GetUID(),
		resourceVersion: obj.GetResourceVersion(),
		content:         contentOf(obj),
		fields:          fieldsOf(obj, manager),
	}
}

// covers reports whether applying desired to live would change nothing.
//
// Whoever changes or removes one of our fields takes it from our entry in
// managedFields, so an unchanged entry rules out drift. Where the cache strips
// managedFields, any change outside the status costs one apply.
func (r receipt) covers(desired digest, live client.Object, manager string) bool {
	switch {
	case r.desired != desired || r.uid != live.GetUID():
		return false
	case r.resourceVersion == live.GetResourceVersion() && r.uid != "": // The fake client starts each object at version 1.
		return true
	case r.fields != digest{} && r.fields == fieldsOf(live, manager):
		return true
	}
	return r.content != digest{} && r.content == contentOf(live)
}

// fieldsOf digests the manager's entry in managedFields. It is zero without one.
func fieldsOf(obj client.Object, manager string) digest {
	for _, entry := range obj.GetManagedFields() {
		if entry.Manager != manager || entry.Operation != metav1.ManagedFieldsOperationApply || entry.Subresource != "" {
			continue
		}
		if content := decoded(entry); content != nil {
			sum, _ := digestOf(content)
			return sum
		}
	}
	return digest{}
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
