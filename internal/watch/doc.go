// Package watch reads objects for an owner, and wakes the owner when they change.
//
// A [Reader] has two sources. The cached source is the manager's informer, and is believed
// only about the objects that it holds. The direct source answers for all others: it watches
// metadata, and asks the API server after each event.
//
// Every read registers in the [Index] first and reads second. Both sources take in a change
// before they report it, so an owner sees every change or is woken by it.
package watch
