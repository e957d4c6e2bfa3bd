// Package watch wakes owners when the objects that they have read change.
//
// It adds one handler to each informer and keeps an index from objects to
// owners. An informer updates its store before it calls handlers, so an owner
// that registers first and reads second sees every change or is woken by it.
package watch
