// Package kube makes the library's requests to an API server. It bounds each by a timeout,
// and tells "forbidden", "not installed" and "not served" from "does not exist".
//
// It knows nothing of caches or waits.
package kube
