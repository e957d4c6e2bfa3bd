package dependent

import (
	"context"
	"crypto/rand"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
)

// validateInputs checks the step's RestartOn.
func (n *node) validateInputs() error {
	if len(n.inputs) == 0 {
		return nil
	}
	for _, input := range n.inputs {
		if !hasContent(input.valueType) {
			return fmt.Errorf("the value of step %q, a %s, has nothing that RestartOn could follow: return an object, or something with exported fields", input.name, input.valueType)
		}
	}
	return n.objects.CheckRestartable()
}

// hasContent reports whether the JSON of two values of the type can differ.
func hasContent(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	encodesItself := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]())
	if t.Kind() != reflect.Struct || encodesItself {
		return true
	}
	for field := range t.Fields() {
		if field.IsExported() || field.Anonymous && hasContent(field.Type) {
			return true
		}
	}
	return false
}

// inputs returns the content of the steps that this one restarts on.
func (r *stepRun) inputs(ctx context.Context) ([]objects.Input, error) {
	var inputs []objects.Input
	for _, n := range r.step.inputs {
		input := objects.Input{Names: append([]string{n.name}, n.formerly...)}
		var salt string
		if !isMadeOfObjects(n.valueType) {
			var err error
			if salt, err = r.pass.salt(ctx); err != nil {
				return nil, err
			}
			for i := range input.Names { // Under another salt it is a new input, and so restarts nothing.
				input.Names[i] += "@" + objects.ShortHash([]byte(salt))
			}
		}
		switch value, err := r.valueOf(ctx, n); {
		case r.pass.runOf(n).isOff():
			input.Digest = "off"
		case errors.Is(err, ErrNoValue):
		case err != nil:
			return nil, err
		case salt == "":
			input.Digest = objects.DigestOfContent(objectsIn(value))
		default:
			if input.Digest, err = objects.DigestOfValue(value, salt); err != nil {
				return nil, fmt.Errorf("RestartOn needs a value that JSON can encode from step %q: %w", n.name, err)
			}
		}
		inputs = append(inputs, input)
	}
	return inputs, nil
}

// isMadeOfObjects reports whether the type is an object, a list or a slice of objects.
func isMadeOfObjects(t reflect.Type) bool {
	object := reflect.TypeFor[client.Object]()
	return t.Implements(object) || t.Implements(reflect.TypeFor[client.ObjectList]()) || t.Kind() == reflect.Slice && t.Elem().Implements(object)
}

func objectsIn(value any) (found []client.Object) {
	add := func(item any) {
		if obj, ok := item.(client.Object); ok && !reflect.ValueOf(obj).IsNil() {
			found = append(found, obj)
		}
	}
	switch value := value.(type) {
	case nil:
	case storedObjects:
		return value.objects()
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

// salt returns the owner's, which is saved before it is first used.
func (p *pass) salt(ctx context.Context) (salt string, err error) {
	if p.owner.read(func(r *record) { salt = r.Salt }); salt == "" {
		p.owner.update(func(r *record) {
			if r.Salt == "" {
				r.Salt = rand.Text()
			}
			salt = r.Salt
		})
	}
	return salt, p.owner.save(ctx, false)
}
