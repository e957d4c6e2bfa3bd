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

// Subject is what a wait checks. waitfor.Subject is an alias of it, so an exported method would be public.
type Subject struct{ checker checker }

// checker is one kind of subject.
type checker interface {
	// validate returns the first mistake in the constructor's arguments, with its fix.
	validate() error
	// readsCluster reports whether check reads Kubernetes objects through its reader.
	readsCluster() bool
	// check judges the subject once. It may return a Finding beside an error, of which only the hints for the next
	// check count.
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
	// step is the subject of the workflow's Wait step that is being checked, or nil.
	step *stepSubject
	// needsSatisfiers asks a met subject to fill in Finding.Satisfiers. It is set for a wait with StableFor.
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

// satisfiedBy returns the satisfiers of a subject that is met by the one thing with this identity.
func (in *checkInput) satisfiedBy(identity string, interrupted bool) []decide.Satisfier {
	return []decide.Satisfier{{ID: shortHash(in.path + "\n" + identity)[:8], Interrupted: interrupted}}
}

// IsNil reports whether v is nil, or an interface that holds a nil pointer.
func IsNil[T any](v T) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}
