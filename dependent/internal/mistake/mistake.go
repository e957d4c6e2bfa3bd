// Package mistake marks the errors that are mistakes in an author's code. No retry can mend one, so it fails its step.
package mistake

import (
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type mistakeError struct{ error }

func (e mistakeError) Unwrap() error { return e.error }

// Is makes it a terminal error, without the words that reconcile.TerminalError adds.
func (mistakeError) Is(target error) bool { return errors.Is(target, reconcile.TerminalError(nil)) }

// Errorf is fmt.Errorf for a mistake.
func Errorf(format string, args ...any) error { return Mark(fmt.Errorf(format, args...)) }

// Mark returns nil for nil.
func Mark(err error) error {
	if err == nil {
		return nil
	}
	return mistakeError{err}
}

// Is reports whether err is a mistake, or wraps one.
func Is(err error) bool {
	_, is := errors.AsType[mistakeError](err)
	return is
}
