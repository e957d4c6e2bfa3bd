package waitfor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/watch"
)

// Objects is met when the options select at least atLeast objects, and all of them
// satisfy c. It fails when one of them does. list receives what was read.
//
// To wait until none is left, pass 0 and condition.Deleted().
func Objects(list client.ObjectList, atLeast int, c condition.Condition, opts ...client.ListOption) Subject {
	o := &objects{list: list, atLeast: atLeast, condition: c}
	for _, opt := range opts {
		if isNil(opt) {
			o.nilOption = true
			continue
		}
		opt.ApplyToList(&o.options)
	}
	return Subject{o}
}

type objects struct {
	list      client.ObjectList
	atLeast   int
	condition condition.Condition
	options   client.ListOptions
	nilOption bool
}

func (o *objects) validate() error {
	switch {
	case isNil(o.list):
		return errors.New("the subject's list is nil: pass an empty one, such as &corev1.PodList{}")
	case o.atLeast < 0:
		return fmt.Errorf("atLeast is negative (%d): pass 0 or more", o.atLeast)
	case o.nilOption:
		return errors.New("a list option is nil: leave it out")
	case o.options.Limit != 0 || o.options.Continue != "":
		return errors.New("one page cannot show that all objects are ready: remove the Limit and Continue options")
	}
	return condition.Validate(o.condition)
}

func (*objects) readsCluster() bool { return true }

func (o *objects) check(ctx context.Context, r reader) (finding, error) {
	kind, options := r.kindOf(o.list), o.options
	err := r.List(ctx, o.list, &options)
	if meta.IsNoMatchError(err) {
		verdict, recheck := notInstalled(err)
		if o.atLeast == 0 {
			verdict.State = condition.Met
		}
		return finding{verdict.State, o.describe(kind) + ": " + verdict.Message, recheck}, nil
	}
	var t tally
	if err == nil {
		err = meta.EachListItem(o.list, func(item runtime.Object) error { return t.add(item, o.condition) })
	}
	if err != nil {
		return finding{}, fmt.Errorf("%s: %w", o.describe(kind), err)
	}

	found := finding{state: condition.Met, message: fmt.Sprintf("%d of %d met", t.met, t.total)}
	switch {
	case t.total < o.atLeast && t.worst.State != condition.Failed:
		found = finding{state: condition.Pending, message: fmt.Sprintf("%d of at least %d exist", t.total, o.atLeast)}
	case t.met < t.total:
		found.state = t.worst.State
		found.message += "; " + describe(kind, t.worstKey, wording(t.worst))
	case t.total == 0:
		found.message = "none exist"
	}
	if r.mustConfirm(found.state, t.total == 0) {
		confirmed, err := o.check(ctx, r.uncached())
		if confirmed.state != found.state { // The cache may never hear of what it has missed.
			confirmed.recheck = sooner(confirmed.recheck, watch.UnseenRecheck)
		}
		return confirmed, err
	}
	found.message = o.describe(kind) + ": " + found.message
	return found, nil
}

func (o *objects) describe(kind string) string {
	text := kind + " objects"
	if o.options.Namespace != "" {
		text += " in " + o.options.Namespace
	}
	if s := o.options.LabelSelector; s != nil && !s.Empty() {
		text += " with " + s.String()
	}
	return text
}

// tally sums up the verdicts on a list's items.
type tally struct {
	total, met int
	// worst is the gravest verdict that is not met. Ties go to the first name, as a
	// cache lists in no order and the message must not change with it.
	worst    condition.Verdict
	worstKey client.ObjectKey
}

func (t *tally) add(item runtime.Object, c condition.Condition) error {
	obj, ok := item.(client.Object)
	if !ok {
		return fmt.Errorf("the list's items are of type %T: pass a list of Kubernetes objects", item)
	}
	verdict, key := c.Evaluate(obj), client.ObjectKeyFromObject(obj)
	switch {
	case verdict.State == condition.Met:
		t.met++
	case t.met == t.total, cmp.Or(
		cmp.Compare(gravity(t.worst.State), gravity(verdict.State)),
		cmp.Compare(key.Namespace, t.worstKey.Namespace),
		cmp.Compare(key.Name, t.worstKey.Name)) < 0:
		t.worst, t.worstKey = verdict, key
	}
	t.total++
	return nil
}
