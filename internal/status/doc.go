// Package status keeps the last decision on each of an owner's waits and conditions, and
// saves them in one of four stores, for an owner of any type. It spaces out writes.
//
// A condition is in two places: on the owner, and in the owner's decisions in memory.
// A [Draft] reads both for one pass, and brings the first up to date with the second.
// Its methods whose names end in Locked are called with its lock held.
package status
