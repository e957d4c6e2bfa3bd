package engine

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/conditionkey"
	"github.com/kubewait/kubewait/internal/decide"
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
	reader watch.Reader
	now    time.Time
	// path names the subject among all of its owner's: the wait, and a place in it.
	path string
	watch.WaitState
	verdictOnly bool
	// step is nil unless the subject is that of a workflow's Wait step.
	step *stepSubject
	// needsSatisfiers is set for a wait with StableFor.
	needsSatisfiers bool
	// probeTimeout bounds each Probe, unless it is zero.
	probeTimeout time.Duration
}

func (s Subject) validate() error {
	if s.checker == nil {
		return errors.New("there is no subject: set For to waitfor.Object, Objects, Quorum, Probe, Time, All or Any")
	}
	return s.checker.validate()
}

// query says how objects are judged by c, and what is done with their events.
func (in *checkInput) query(c condition.Condition) watch.Query {
	q := watch.Query{Condition: c, Name: in.path, WaitState: in.WaitState}
	switch {
	case in.verdictOnly || in.needsSatisfiers:
		q.Tracking = watch.Tracking{VerdictOnly: in.verdictOnly, NoticeBreaks: in.needsSatisfiers}
	case in.step != nil && !in.IsAlternative: // Later steps may read an alternative that is not met.
		// An author's function may not be safe to call outside the reconcile.
		if _, isBuiltIn := conditionkey.Of(c); isBuiltIn {
			q.Tracking = watch.Tracking{VerdictOnly: in.step.verdictOnly, UntilMet: true}
		}
	}
	return q
}

// satisfiedBy says that the subject is met by the thing with this identity.
func (in *checkInput) satisfiedBy(identity string, interrupted bool) []decide.Satisfier {
	return []decide.Satisfier{{ID: shortHash(in.path + "\n" + identity)[:8], Interrupted: interrupted}}
}

// IsNil also sees a nil pointer inside an interface.
func IsNil[T any](v T) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}
