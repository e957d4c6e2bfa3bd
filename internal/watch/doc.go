// Package watch reads objects for an owner, and wakes the owner when they change.
//
// A [Reader] has two sources. The cached source is the manager's informer, and is believed
// only about the objects that it holds. The direct source serves all others: it watches
// metadata, asks the API server after each event, and shares the reply among the owners.
//
// Every read subscribes in the [Index] first and reads second. Both sources store a change
// before they report it, so an owner sees every change or is woken by it.
//
// A method whose name ends in Locked is called with the Index's lock held.
package watch
