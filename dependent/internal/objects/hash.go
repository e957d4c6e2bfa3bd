package objects

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// A digest tells whether a value has changed. It never leaves memory, so it may
// cover a Secret's data, and its encoding may differ between versions.
type digest [sha256.Size]byte

func digestOf(value any) (digest, error) {
	v := reflect.ValueOf(value)
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return digest{}, errors.New("desired returned nil: return an object, and use IncludeWhen to switch the step off")
	}
	var data []byte
	var err error
	// The generated encoders are several times faster than JSON. Other types may
	// only have inherited one from a field.
	if message, ok := value.(interface{ Marshal() ([]byte, error) }); ok && v.Kind() == reflect.Pointer &&
		strings.HasPrefix(v.Type().Elem().PkgPath(), "k8s.io/api/") {
		data, err = message.Marshal()
	} else {
		data, err = json.Marshal(value)
	}
	if err != nil {
		return digest{}, fmt.Errorf("desired returned an object that cannot be encoded: %w", err)
	}
	return sha256.Sum256(data), nil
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
