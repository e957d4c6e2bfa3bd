package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/watch"
)

// Object is documented in package waitfor.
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

func (o *object) check(ctx context.Context, in checkInput) (decide.Finding, error) {
	read := kube.ObjectRead{Reader: in.reader, Key: client.ObjectKeyFromObject(o.obj), Into: o.obj, Tracker: in.tracker(o.condition), MadeByOthers: true}
	defer read.Tracker.Abandon()
	name := kube.Describe(in.reader.Client.KindName(o.obj), read.Key)

	verdict, err := o.judge(ctx, &read, &in)
	if missing, ok := missingKind(err); ok {
		if absent := o.condition.Evaluate(nil); missing.State == condition.Unknown && absent.State == condition.Met {
			missing.State, missing.Message = condition.Met, wording(absent)
			missing.Witnesses = in.witness("", false)
		}
		missing.Message = name + ": " + missing.Message
		return missing, nil
	} else if err != nil {
		return decide.Finding{}, fmt.Errorf("%s: %w", name, err)
	}

	found := decide.Finding{State: verdict.State, Message: name + ": " + wording(verdict)}
	if read.OutsideCache {
		found.Message += outsideCache
	}
	if in.needsWitnesses {
		var uid types.UID
		if obj := read.Object(); obj != nil {
			uid = obj.GetUID()
		}
		found.Witnesses = in.witness(read.Key.String()+" "+string(uid), read.SawBreak())
	}
	var forTracker watch.Condition
	if read.Tracker != nil {
		forTracker = forEvents(o.condition)
	}
	read.Judged(forTracker, verdict)
	return found, nil
}

// judge reads the object, and asks the API server if the verdict is too weighty for a
// cache: it times the wait out, may undo a met wait, or rests on an absence. A lagging
// cache shows all three. A wait's first unmet verdict is confirmed too, for a limited cache.
func (o *object) judge(ctx context.Context, read *kube.ObjectRead, in *checkInput) (condition.Verdict, error) {
	err := read.Do(ctx)
	if err != nil {
		return condition.Verdict{}, err
	}
	verdict := o.condition.Evaluate(read.Object())
	isMet := verdict.State == condition.Met
	switch {
	case isMet && read.IsUnconfirmedEmptySecret() && o.condition != condition.Exists():
		err = read.ConfirmIfPossible(ctx)
	case !read.FromMemory, isMet && read.Object() != nil:
		return verdict, nil
	case isMet, in.isFinal:
		err = read.Confirm(ctx)
	case in.mayUndoMet && (!in.isAlternative || !read.WasUnmet()):
		err = read.ConfirmNoLongerMet(ctx)
	case in.isResumed && read.InheritConfirmation():
		return verdict, nil
	case read.IsDoubtful():
		err = read.ConfirmIfPossible(ctx)
	default:
		return verdict, nil
	}
	if err != nil {
		return condition.Verdict{}, err
	}
	return o.condition.Evaluate(read.Object()), nil
}

// outsideCache ends the message about an object that the manager's cache lacks.
const outsideCache = " (not in the manager's cache: if a selector leaves it out, name the kind in waitfor.WithoutCache)"

// installRecheck is when to look for a missing kind again, if no watch has a say.
const installRecheck = 5 * time.Second

// missingKind is the finding on a kind that is not served, if err says that. It is Unknown
// for one that is not installed, and so has no objects. It is Pending for a version that is
// not served, whose objects may exist.
func missingKind(err error) (decide.Finding, bool) {
	if err == nil {
		return decide.Finding{}, false
	}
	if notServed, ok := errors.AsType[*kube.NotServedError](err); ok {
		return decide.Finding{State: condition.Pending, Message: notServed.Error(), Recheck: notServed.RetryIn}, true
	}
	found := decide.Finding{State: condition.Unknown, Message: "its kind is not installed", Recheck: installRecheck}
	if notInstalled, ok := errors.AsType[*kube.NotInstalledError](err); ok {
		found.Recheck = notInstalled.RetryIn
	}
	return found, meta.IsNoMatchError(err)
}
