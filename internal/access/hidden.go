// Package access lets packages dependent and rollout reach what a waitfor.Waiter and
// a waitfor.Pass hold, without a name in the public API.
package access

// Hidden holds a value that only this module can get at. Embed it under an
// unexported alias: its one method is then promoted, yet cannot be named outside
// this package.
type Hidden[T any] struct{ value T }

// Hide wraps value.
func Hide[T any](value T) Hidden[T] { return Hidden[T]{value} }

func (h *Hidden[T]) reveal() T { return h.value }

// From returns the value that holder embeds: a *Waiter for a *waitfor.Waiter, and a
// Pass for a *waitfor.Pass. It is nil if the holder is a zero value.
func From[T any](holder interface{ reveal() T }) T { return holder.reveal() }
