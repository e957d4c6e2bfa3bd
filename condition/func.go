package condition

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/readiness"
	"github.com/kubewait/kubewait/condition/internal/view"
)

// Func judges an object with f, which must not change it or quote a Secret's data.
//
// An unstructured object is converted to a typed T, and any object to an
// Unstructured or PartialObjectMetadata T. An object of another kind is Failed.
// The verdict is Unknown, without a call to f, for a missing object, for a
// status.observedGeneration that is behind, and for a PartialObjectMetadata
// unless T is that type. A panic in f is Unknown too. [IgnoreGeneration] has f
// called for a status that is behind.
func Func[T client.Object](name string, f func(T) Verdict) Condition {
	if f == nil {
		return &invalidCondition{fmt.Errorf("condition.Func %q has a nil function: pass one that returns a Verdict", name)}
	}
	metadata := reflect.TypeFor[T]() == reflect.TypeFor[*metav1.PartialObjectMetadata]()
	return &function[T]{cmp.Or(name, "func"), f, metadata}
}

var errWrongKind = errors.New("the object is of another kind")

// function is the condition that [Func] returns.
type function[T client.Object] struct {
	name         string
	f            func(T) Verdict
	metadataOnly bool // T is PartialObjectMetadata
}

func (c *function[T]) String() string { return c.name }

func (c *function[T]) Evaluate(obj client.Object) (v Verdict) {
	o, ok := view.Read(obj)
	switch {
	case !ok:
		return notFound
	case o.MetadataOnly && !c.metadataOnly:
		return metadataOnly
	}
	defer func() {
		if cause := recover(); cause != nil {
			v = Verdict{Unknown, "Panicked", readiness.Explain(c.name+" panicked", printUnlessSecret(&o, cause))}
		}
	}()
	arg, err := c.convert(&o, view.Unmarked(obj))
	switch {
	case errors.Is(err, errWrongKind):
		return c.wrongKind(&o)
	case err != nil:
		what := fmt.Sprintf("%s cannot read it as %v", c.name, reflect.TypeFor[T]())
		return Verdict{Unknown, "Unreadable", readiness.Explain(what, printUnlessSecret(&o, err))}
	}
	if observed, behind := o.Get("status").Behind(o.Generation); behind && !c.metadataOnly {
		return verdictOf(readiness.Stale(&o, "status", observed))
	}
	v = withKnownState(c.f(arg))
	v.Message = cmp.Or(v.Message, c.name)
	return v
}

// convert returns obj as the T that the function takes, converting it only if it is not one already.
// The error is errWrongKind if T is the type of another kind.
func (c *function[T]) convert(o *view.Object, obj client.Object) (T, error) {
	arg, ok := obj.(T)
	if ok {
		return arg, nil
	}
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Pointer {
		return arg, errWrongKind
	}
	arg = reflect.New(t.Elem()).Interface().(T)
	target, toUnstructured := any(arg).(*unstructured.Unstructured)
	if !toUnstructured && !c.metadataOnly && !holdsKindOf(o, obj, arg) {
		return arg, errWrongKind
	}
	content, err := o.Content()
	if err != nil {
		return arg, err
	}
	if toUnstructured {
		target.Object = content
		return arg, nil
	}
	return arg, runtime.DefaultUnstructuredConverter.FromUnstructured(content, arg)
}

func (c *function[T]) wrongKind(o *view.Object) Verdict {
	have := o.GVK.Kind
	if o.GVK.Group != view.UnknownGroup {
		have = o.GVK.GroupVersion().String() + " " + have
	}
	return Verdict{Failed, "WrongKind", fmt.Sprintf(
		"%s takes a %v, but the object is of kind %s: change the function's parameter or the object", c.name,
		reflect.TypeFor[T](), have)}
}

// holdsKindOf reports whether obj is the unstructured form of target's type, and so can be converted to it.
// The versions must agree too, because their fields may differ. If either does not tell its group, only the
// kinds are compared.
func holdsKindOf(o *view.Object, obj, target client.Object) bool {
	if _, ok := obj.(runtime.Unstructured); !ok {
		return false
	}
	want, _ := view.Read(target)
	if o.GVK.Group == view.UnknownGroup || want.GVK.Group == view.UnknownGroup {
		return o.GVK.Kind == "" || o.GVK.Kind == want.GVK.Kind
	}
	return o.GVK == want.GVK
}

// printUnlessSecret formats an error or a panic's value for a message. It returns "" if o may be a Secret,
// because the detail may quote its data.
func printUnlessSecret(o *view.Object, detail any) string {
	if o.Sensitive() {
		return ""
	}
	return fmt.Sprint(detail)
}
