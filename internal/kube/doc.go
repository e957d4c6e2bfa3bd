// Package kube makes every request of the library, cached or live. It bounds each
// by a timeout, never shows an owner an older object than it has seen, and tells
// "forbidden", "not installed" and "not served" from "does not exist".
//
// It knows nothing of waits.
package kube
