package engine

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/conditionkey"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/watch"
)

// Subject is waitfor.Subject, so an exported method of it would be public.
type Subject struct{ checker checker }

// checker is one kind of subject.
type checker interface {
	validate() error
	// readsCluster reports whether check reads Kubernetes objects through its reader.
	readsCluster() bool
	// check may return a Finding beside an error: what it says of the next check counts.
	check(ctx context.Context, in checkInput) (decide.Finding, error)
}

// checkInput is all that a subject is told for one check.
type checkInput struct {
	reader kube.Reader
	now    time.Time
	// path names the subject among all of its owner's: the wait, and a place in it.
	path string
	// isFinal is set for the check that decides a timeout.
	isFinal bool
	// mayUndoMet is set if the last verdict, which may have come from the API server,
	// was met, or if a failed check has since hidden what it was.
	mayUndoMet bool
	// isResumed is set for this process's first check of a wait that another has left unmet.
	isResumed bool
	// isAlternative is set within Any, where the wait can be met while this subject is not.
	isAlternative bool
	verdictOnly   bool
	// step is nil unless the subject is that of a workflow's Wait step.
	step *stepSubject
	// needsWitnesses is set for a wait with StableFor.
	needsWitnesses bool
}

func (s Subject) validate() error {
	if s.checker == nil {
		return errors.New("there is no subject: set For to waitfor.Object, Objects, Quorum, Probe, Time, All or Any")
	}
	return s.checker.validate()
}

// tracker returns nil unless events are to be judged outside the reconcile.
func (in *checkInput) tracker(c condition.Condition) *watch.Tracker {
	switch {
	case !in.reader.IsWatching():
	case in.verdictOnly || in.needsWitnesses:
		return &watch.Tracker{Name: in.path, VerdictOnly: in.verdictOnly, NoticeBreaks: in.needsWitnesses}
	case in.step != nil && !in.isAlternative: // Later steps may read an alternative that is not met.
		// An author's function may not be safe to call outside the reconcile.
		if _, isBuiltIn := conditionkey.Of(c); isBuiltIn {
			return &watch.Tracker{Name: in.path, VerdictOnly: in.step.verdictOnly, UntilMet: true}
		}
	}
	return nil
}

// witness says that the subject is met by the thing with this identity.
func (in *checkInput) witness(identity string, interrupted bool) []decide.Witness {
	return []decide.Witness{{ID: shortHash(in.path + "\n" + identity)[:8], Interrupted: interrupted}}
}

// forEvents is c as a tracker calls it.
func forEvents(c condition.Condition) watch.Condition {
	key, _ := conditionkey.Of(c)
	return watch.Condition{Evaluate: c.Evaluate, Key: key}
}

// gravity orders verdicts. A wait treats Unknown as it does Pending.
func gravity(s condition.State) int {
	switch s {
	case condition.Met:
		return 0
	case condition.Failed:
		return 2
	default:
		return 1
	}
}

// wording is the most telling text that a verdict has.
func wording(v condition.Verdict) string {
	switch {
	case v.Message != "":
		return v.Message
	case v.Reason != "":
		return v.Reason
	}
	return v.State.String()
}

// isNil also sees a nil pointer inside an interface.
func isNil[T any](v T) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}
