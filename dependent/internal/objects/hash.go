package objects

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
)

// A digest tells whether a value has changed. It never leaves memory, so it may
// cover a Secret's data. Zero matches nothing.
type digest uint64

var digestSeed = maphash.MakeSeed()

func digestOf(value any) (digest, error) {
	v := reflect.ValueOf(value)
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return 0, errors.New("desired returned nil: return an object, and use IncludeWhen to switch the step off")
	}
	var data []byte
	var err error
	if message, ok := inventory.AsProtobuf(value); ok { // That is several times faster than JSON.
		data, err = message.Marshal()
	} else {
		data, err = json.Marshal(value)
	}
	if err != nil {
		return 0, fmt.Errorf("desired returned an object that cannot be encoded: %w", err)
	}
	return digest(maphash.Bytes(digestSeed, data)), nil
}

// with returns a digest that also covers text.
func (d digest) with(text string) digest {
	return digest(maphash.Comparable(digestSeed, [2]uint64{uint64(d), maphash.String(digestSeed, text)}))
}

// fingerprintOf changes with everything that an apply can set. Where the kind has a generation,
// it does not change with the status.
func fingerprintOf(obj client.Object) digest {
	if obj.GetUID() == "" { // The fake client starts each object at version 1.
		return 0
	}
	sum := digest(obj.GetGeneration()).with(string(obj.GetUID()))
	if obj.GetGeneration() == 0 {
		return sum.with(obj.GetResourceVersion())
	}
	// Sums make the order of a map's entries irrelevant.
	for key, value := range obj.GetLabels() {
		sum += digest(1).with(key).with(value)
	}
	for key, value := range obj.GetAnnotations() {
		sum += digest(2).with(key).with(value)
	}
	for _, ref := range obj.GetOwnerReferences() {
		if sum = sum.with(string(ref.UID)); isController(ref) {
			sum++
		}
	}
	for _, finalizer := range obj.GetFinalizers() {
		sum = sum.with(finalizer)
	}
	return sum
}

// stateOf returns the hash of a rendered object that is stored in the cluster. It
// must be the same in every version of this package, or finished Jobs would run
// again. Of a Secret's data it covers only the keys: whoever may read the owner
// could test guesses against a hash of the values.
//
// body was made for the owner madeFor, and is hashed as if it had been made for
// hashedFor. They differ when an owner has been restored from a backup.
func stateOf(body *unstructured.Unstructured, madeFor, hashedFor types.UID) (string, error) {
	content := body.Object
	if body.GroupVersionKind().GroupKind() == secretKind {
		data, _ := content["data"].(map[string]any)
		content = map[string]any{"namespace": body.GetNamespace(), "name": body.GetName(), "keys": slices.Sorted(maps.Keys(data))}
	}
	canonical, err := json.Marshal(content) // Maps are written in the order of their keys.
	if madeFor != hashedFor {
		canonical = bytes.ReplaceAll(canonical, []byte(madeFor), []byte(hashedFor))
	}
	return storedHash(append([]byte(hashedFor+"\n"), canonical...)), err
}

func storedHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// ShortHash returns eight hex digits that are the same in every release.
func ShortHash(data []byte) string { return storedHash(data)[:8] }
