package waitfor

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// Object is met when one Kubernetes object satisfies c.
//
// obj names the object and receives what was read; it is left as it is if the
// object does not exist. It may be typed, unstructured or metadata-only. If it
// has a resourceVersion, as it does after you write it, no older copy is judged.
func Object(obj client.Object, c condition.Condition) Subject {
	return Subject{&object{obj, c}}
}

type object struct {
	obj       client.Object
	condition condition.Condition
}

func (o *object) validate() error {
	switch {
	case isNil(o.obj):
		return errors.New("the subject's object is nil: pass one that has its name and namespace set")
	case o.obj.GetName() == "":
		return fmt.Errorf("the subject %T has no name: set its name, or select objects with waitfor.Objects", o.obj)
	}
	return condition.Validate(o.condition)
}

func (*object) readsCluster() bool { return true }

func (o *object) check(ctx context.Context, r reader) (finding, error) {
	key := client.ObjectKeyFromObject(o.obj)
	err := r.Get(ctx, key, o.obj)
	var verdict condition.Verdict
	var found finding
	switch {
	case err == nil:
		verdict = o.condition.Evaluate(o.obj)
	case meta.IsNoMatchError(err):
		verdict, found.recheck = notInstalled(err)
		if absent := o.condition.Evaluate(nil); absent.State == condition.Met {
			verdict = absent
		}
	case apierrors.IsNotFound(err):
		verdict = o.condition.Evaluate(nil)
	default:
		return found, fmt.Errorf("%s: %w", describe(r.kindOf(o.obj), key, ""), err)
	}
	if r.mustConfirm(verdict.State, err != nil) {
		return o.check(ctx, r.uncached())
	}
	found.state, found.message = verdict.State, describe(r.kindOf(o.obj), key, wording(verdict))
	return found, nil
}

// describe names an object and, if text is not empty, says something about it.
func describe(kind string, key client.ObjectKey, text string) string {
	slash, colon := "/", ": "
	if key.Namespace == "" {
		slash = ""
	}
	if text == "" {
		colon = ""
	}
	return kind + " " + key.Namespace + slash + key.Name + colon + text
}
