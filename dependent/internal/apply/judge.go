package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/conditionkey"
	"github.com/kubewait/kubewait/internal/kube"
)

// A Judge says whether an object is ready.
type Judge interface {
	Judge(ctx context.Context, obj client.Object) (condition.Verdict, error)
}

// AlwaysReady is the [Judge] of a plan, which assumes that every object becomes ready.
type AlwaysReady struct{}

// Judge implements [Judge].
func (AlwaysReady) Judge(context.Context, client.Object) (condition.Verdict, error) {
	return Met(""), nil
}

// Readiness is the [Judge] that goes by a step's condition.
type Readiness struct {
	// OfStep is the step's ReadyWhen, and OfWorkflow that of the Config. Both may be nil.
	OfStep, OfWorkflow condition.Condition
	// Kube and GVK tell whether the kind has a status.
	Kube *kube.Client
	GVK  schema.GroupVersionKind
}

// Judge implements [Judge]. By default, an object of a kind with no status is ready if it exists.
func (r *Readiness) Judge(ctx context.Context, obj client.Object) (condition.Verdict, error) {
	verdict, isByDefault := r.evaluate(obj)
	if !isByDefault || !hasNoStatus(verdict) {
		return verdict, nil
	}
	hasStatus, err := r.Kube.HasStatus(ctx, r.GVK, obj)
	if err == nil && !hasStatus {
		verdict = Met("exists")
	}
	return verdict, err
}

// IsMet reports whether the condition alone finds obj ready.
func (r *Readiness) IsMet(obj client.Object) bool {
	verdict, _ := r.evaluate(obj)
	return verdict.State == condition.Met
}

// evaluate also reports whether the verdict is that of [condition.Ready].
func (r *Readiness) evaluate(obj client.Object) (verdict condition.Verdict, isByDefault bool) {
	if r.OfStep != nil {
		return r.OfStep.Evaluate(obj), false
	}
	verdict = condition.Ready().Evaluate(obj)
	if r.OfWorkflow != nil {
		// Where the workflow's default says what Ready says, it has no rule for the kind.
		if overruled := r.OfWorkflow.Evaluate(obj); overruled != verdict {
			return overruled, false
		}
	}
	return verdict, true
}

// isBuiltIn reports whether the verdict depends on the object alone, and can be had outside a reconcile.
// An author's function may go by more, or not be safe there.
func (r *Readiness) isBuiltIn() bool {
	if r.OfStep != nil {
		_, isBuiltIn := conditionkey.Of(r.OfStep)
		return isBuiltIn
	}
	return r.OfWorkflow == nil
}

// isInProgress reports whether obj's status shows it neither ready nor failed.
func (r *Readiness) isInProgress(obj client.Object) bool {
	verdict, _ := r.evaluate(obj)
	return verdict.State != condition.Met && verdict.State != condition.Failed && !hasNoStatus(verdict)
}

// hasNoStatus tells a lack of status from a status that says "not ready", which existence never overrules.
func hasNoStatus(v condition.Verdict) bool {
	return v.State == condition.Unknown && v.Reason == "NoStatus"
}
