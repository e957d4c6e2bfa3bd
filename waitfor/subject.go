package waitfor

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/kubewait/kubewait/condition"
)

// Subject is what a wait checks. Make one with [Object], [Objects], [Probe] or [All].
type Subject struct{ checker checker }

type checker interface {
	validate() error
	// readsCluster reports whether check reads Kubernetes objects through its reader.
	readsCluster() bool
	check(ctx context.Context, r reader) (finding, error)
}

// finding is a verdict on a subject.
type finding struct {
	state   condition.State
	message string
	// recheck is when to look again at a subject that cannot be watched yet.
	recheck time.Duration
}

func (s Subject) validate() error {
	if s.checker == nil {
		return errors.New("there is no subject: set For to waitfor.Object, Objects, Probe or All")
	}
	return s.checker.validate()
}

// Probe checks anything by calling f, on the goroutine that calls Until. The name
// starts the condition's message.
//
// f must return when its context ends. An error or a panic is a failed check; to
// end the wait, return a Failed verdict.
func Probe(name string, f func(context.Context) (condition.Verdict, error)) Subject {
	return Subject{&probe{name, f}}
}

type probe struct {
	name string
	f    func(context.Context) (condition.Verdict, error)
}

func (p *probe) validate() error {
	switch {
	case p.name == "":
		return errors.New("the Probe has no name: pass one that says what it checks")
	case p.f == nil:
		return fmt.Errorf("the function of Probe %q is nil: pass one", p.name)
	}
	return nil
}

func (*probe) readsCluster() bool { return false }

func (p *probe) check(ctx context.Context, _ reader) (finding, error) {
	verdict, err := p.f(ctx)
	if err != nil {
		return finding{}, fmt.Errorf("%s: %w", p.name, err)
	}
	return finding{state: verdict.State, message: p.name + ": " + wording(verdict)}, nil
}

// All is met when every subject is met in the same check. It fails when one does.
func All(subjects ...Subject) Subject {
	return Subject{group(slices.Clone(subjects))}
}

type group []Subject

func (g group) validate() error {
	if len(g) == 0 {
		return errors.New("waitfor.All has no subjects: pass at least one")
	}
	for i, s := range g {
		if err := s.validate(); err != nil {
			return fmt.Errorf("subject %d of waitfor.All: %w", i+1, err)
		}
	}
	return nil
}

func (g group) readsCluster() bool {
	return slices.ContainsFunc(g, func(s Subject) bool { return s.checker.readsCluster() })
}

// check goes through every subject, so that each is watched and filled in.
func (g group) check(ctx context.Context, r reader) (finding, error) {
	all := finding{state: condition.Met}
	var message []byte
	var errs []error
	for _, s := range g {
		found, err := s.checker.check(ctx, r)
		all.recheck = sooner(all.recheck, found.recheck)
		switch {
		case err != nil:
			errs = append(errs, err)
			continue
		case gravity(found.state) > gravity(all.state):
			all.state, message = found.state, message[:0]
		case gravity(found.state) < gravity(all.state):
			continue
		}
		if len(message) > 0 {
			message = append(message, "; "...)
		}
		message = append(message, found.message...)
	}
	all.message = string(message)
	if all.state == condition.Failed {
		return all, nil
	}
	return all, joinRetryably(errs)
}

// joinRetryably keeps a terminal error from stopping the retries of an ordinary one.
func joinRetryably(errs []error) error {
	if slices.ContainsFunc(errs, func(err error) bool { return !isTerminal(err) }) {
		for i, err := range errs {
			if isTerminal(err) {
				errs[i] = errors.New(err.Error())
			}
		}
	}
	return errors.Join(errs...)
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
