package objects

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/internal/conditionkey"
)

// judge says whether obj is ready.
func (s *Set) judge(ctx context.Context, obj client.Object) (condition.Verdict, error) {
	verdict, isByDefault := s.readiness(obj)
	if verdict.State == condition.Met && s.OneAtATime && !s.hasReacted(obj) {
		return pending("its controller has not reacted to the change: its status is as it was"), nil
	}
	if !isByDefault || !hasNothingToJudge(verdict) {
		return verdict, nil
	}
	hasStatus, err := s.Kube.HasStatus(ctx, s.Kind.GVK, obj)
	if err == nil && !hasStatus {
		verdict = met("exists")
	}
	return verdict, err
}

// hasNothingToJudge tells a lack of status from a status that says "not ready", which existence never overrules.
func hasNothingToJudge(v condition.Verdict) bool {
	return v.State == condition.Unknown && v.Reason == "NoStatus"
}

// readiness also reports whether the verdict is that of [condition.Ready].
func (s *Settings) readiness(obj client.Object) (verdict condition.Verdict, isByDefault bool) {
	if s.ReadyWhen != nil {
		return s.ReadyWhen.Evaluate(obj), false
	}
	verdict = condition.Ready().Evaluate(obj)
	if s.DefaultReadyWhen != nil {
		// Where the workflow's default says what Ready says, it has no rule for the kind.
		if overruled := s.DefaultReadyWhen.Evaluate(obj); overruled != verdict {
			return overruled, false
		}
	}
	return verdict, true
}

// HasBuiltInReadiness reports whether the step's objects can be judged outside a reconcile. An author's function may not be safe there.
func (s *Settings) HasBuiltInReadiness() bool {
	if s.ReadyWhen != nil {
		_, isBuiltIn := conditionkey.Of(s.ReadyWhen)
		return isBuiltIn
	}
	return s.DefaultReadyWhen == nil
}

// IsOnlyProgress reports whether an event finds an object neither ready nor failed, as before, and
// changes nothing that the workflow has applied. It is for a step with built-in readiness.
func (s *Settings) IsOnlyProgress(old, current client.Object) bool {
	if old.GetUID() != current.GetUID() || current.GetDeletionTimestamp() != nil || current.GetAnnotations()[s.Names.changedAnnotation] != "" {
		return false
	}
	for _, obj := range []client.Object{current, old} {
		if verdict, _ := s.readiness(obj); !isOpen(verdict) || hasNothingToJudge(verdict) {
			return false
		}
	}
	if current.GetGeneration() != 0 {
		return fingerprintOf(old) == fingerprintOf(current)
	}
	applied := s.Names.appliedFields(old)
	return !slices.ContainsFunc(s.differences(old, current), func(d fields.Difference) bool {
		return applied.Has(d.Path) || applied.HasAsWhole(d.Path) || d.Path.IsWithin(fields.At("metadata"))
	})
}
