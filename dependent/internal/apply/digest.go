package apply

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
)

// A digest tells whether a value has changed. Unlike a hash it never leaves memory, so it may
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
	if message, ok := kinds.AsProtobuf(value); ok { // That is several times faster than JSON.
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

// digestOfStored changes with everything that an apply can set, and not with the status. The generation
// cannot stand in for it: each kind has its own idea of which changes count, and for some none does.
func digestOfStored(obj client.Object) digest {
	sum, _ := digestOf(kinds.WithoutStatus(obj)) // It has been decoded.
	return sum
}

// digestOfSecret stands for the values that are desired of a stored Secret, which may be nil. It may leave memory:
// the Secret's UID is its key, so whoever can read only the owner cannot test a guess.
func digestOfSecret(body *unstructured.Unstructured, stored client.Object) string {
	if stored == nil {
		return ""
	}
	values, _ := json.Marshal([]any{body.Object["type"], body.Object["data"]}) // They have just been decoded.
	mac := hmac.New(sha256.New, []byte(stored.GetUID()))
	mac.Write(values)
	return marks.Hash(mac.Sum(nil))
}

// hashOfDesired returns the hash of a rendered object that is stored in the cluster. It
// must be the same in every release, or finished Jobs would run again. Of a Secret's data
// it covers only the keys: whoever may read the owner could test guesses against a hash of the values.
//
// body was made for the owner madeFor, and is hashed as if it had been made for
// hashedFor. They differ when an owner has been restored from a backup.
func hashOfDesired(body *unstructured.Unstructured, madeFor, hashedFor marks.Owner) (string, error) {
	content := body.Object
	if body.GroupVersionKind().GroupKind() == kinds.Secret {
		data, _ := content["data"].(map[string]any)
		content = map[string]any{
			"namespace": body.GetNamespace(), "name": body.GetName(), "keys": slices.Sorted(maps.Keys(data)),
		}
	}
	canonical, err := json.Marshal(content) // Maps are written in the order of their keys.
	if madeFor != hashedFor {
		canonical = bytes.ReplaceAll(canonical, []byte(madeFor.UID), []byte(hashedFor.UID))
	}
	if madeFor.Namespace != hashedFor.Namespace {
		// The name also stands in the addresses of Services. It is a word, and may be a part of another.
		word := regexp.MustCompile(`([^\w-])` + regexp.QuoteMeta(madeFor.Namespace) + `([^\w-])`)
		canonical = word.ReplaceAll(canonical, []byte("${1}"+hashedFor.Namespace+"${2}"))
	}
	return marks.Hash(append([]byte(hashedFor.UID+"\n"), canonical...)), err
}
