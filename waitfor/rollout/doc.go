// Package rollout lets objects take turns, so that a change to a shared input
// (an image, a certificate, a default) does not restart a whole fleet at once.
//
// Each owner waits on [Gate.Turn] before it rolls out and calls [Gate.Done]
// afterwards. The turn is recorded in a Lease, so a gate holds across restarts,
// shards and overlapping leaders. The Lease is never watched: only the owner at
// the head of each manager's queue reads it.
//
// Cooldown and MaxHold go by the waiter's clock, which [waitfor.WithClock] replaces.
//
// The operator needs get, create and update on the Lease, and get on the owners.
package rollout
