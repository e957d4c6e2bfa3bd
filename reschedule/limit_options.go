package reschedule

import (
	"context"
	"errors"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// LimitOption configures [Limit].
type LimitOption func(*limitOptions) error

type limitOptions struct {
	controller string
	onGiveUp   func(context.Context, reconcile.Request, error)
	reader     client.Reader
	kind       client.Object
}

// WithName sets the "controller" label of Limit's metrics, which is otherwise
// empty. Use the controller's name.
func WithName(controller string) LimitOption {
	return func(o *limitOptions) error {
		o.controller = controller
		return nil
	}
}

// OnGiveUp calls f on the reconciling goroutine when Limit gives up on an
// object, with the last error. It is called once per budget, so f may write to
// the object without causing a loop.
func OnGiveUp(f func(ctx context.Context, req reconcile.Request, err error)) LimitOption {
	return func(o *limitOptions) error {
		o.onGiveUp = f
		return nil
	}
}

// WithObject lets Limit read the object before each reconcile; pass the
// manager's cache and an empty object of the controller's kind. A new
// generation, a new UID or the start of deletion then earns a new budget.
//
// Limit also knows then when the object is gone. An unignored NotFound for it
// is not retried; any other failure, such as that of a clean-up, has one last
// budget, which is forgotten when it is spent.
//
// Without this option, a count is forgotten when Limit gives up on a NotFound
// error that carries the request's name, or after a day without a failure.
func WithObject(reader client.Reader, kind client.Object) LimitOption {
	return func(o *limitOptions) error {
		if v := reflect.ValueOf(kind); reader == nil || v.Kind() != reflect.Pointer || v.IsNil() {
			return errors.New("WithObject needs a reader and an empty object, as in WithObject(mgr.GetCache(), &App{})")
		}
		o.reader, o.kind = reader, kind
		return nil
	}
}
