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
)

// Object is documented in package waitfor.
func Object(obj client.Object, c condition.Condition) Subject {
	return Subject{&object{obj, c}}
}

// object is the subject of Object. obj names what to read, and receives it.
type object struct {
	obj       client.Object
	condition condition.Condition
}

func (o *object) validate() error {
	switch {
	case IsNil(o.obj):
		return errors.New("the subject's object is nil: pass one that has its name and namespace set")
	case o.obj.GetName() == "":
		return fmt.Errorf("the subject %T has no name: set its name, or select objects with waitfor.Objects", o.obj)
	}
	return condition.Validate(o.condition)
}

func (*object) readsCluster() bool { return true }

func (o *object) check(ctx context.Context, in checkInput) (decide.Finding, error) {
	key := client.ObjectKeyFromObject(o.obj)
	read, err := in.reader.Object(ctx, key, o.obj, in.query(o.condition))
	kind := in.reader.Client.KindName(o.obj)
	if _, isInvalid := errors.AsType[*kube.KeyError](err); isInvalid && in.step != nil { // No retry can mend it.
		return decide.Finding{State: condition.Failed, Message: kube.Describe(kind, key) + ": " + err.Error()}, nil
	}
	if missing, ok := missingKind(err); ok {
		if absent := o.condition.Evaluate(nil); missing.State == condition.Unknown && absent.State == condition.Met {
			missing.State, missing.Reason, missing.Message = condition.Met, absent.Reason, verdictText(absent)
			missing.Satisfiers = in.satisfiedBy("", false)
		}
		missing.OwnMessage, missing.Message = missing.Message, kube.Describe(kind, key)+": "+missing.Message
		return missing, nil
	} else if err != nil {
		return decide.Finding{}, fmt.Errorf("%s: %w", kube.Describe(kind, key), err)
	}

	verdict := read.Verdict
	found := decide.Finding{
		State: verdict.State, Reason: verdict.Reason, OwnMessage: verdict.Message,
		Message: kube.Describe(kind, key) + ": " + verdictText(verdict),
	}
	if in.needsSatisfiers {
		var uid types.UID
		if read.Exists {
			uid = o.obj.GetUID()
		}
		found.Satisfiers = in.satisfiedBy(key.String()+" "+string(uid), read.SawBreak)
	}
	return found, nil
}

// installRecheck is when to look for a missing kind again, if the error suggests no delay.
const installRecheck = 5 * time.Second

// missingKind turns the error for a kind that is not served into a finding, and reports false for any other. The
// finding is Unknown for a kind that is not installed, and so has no objects. It is Pending for a version that is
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
