// Package panics turns a panic in an author's function into an error. Steps run on goroutines of
// their own, where the controller cannot recover for them.
package panics

import (
	"context"
	"fmt"
	"runtime/debug"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Recover stores a panic in err, and logs its stack. Defer it.
func Recover(ctx context.Context, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
		log.FromContext(ctx).Error(*err, "A workflow step panicked", "stack", string(debug.Stack()))
	}
}
