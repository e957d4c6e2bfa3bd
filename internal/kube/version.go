package kube

import "k8s.io/apimachinery/pkg/util/resourceversion"

// Older reports whether resourceVersion a is known to come before b. Versions
// that are empty or cannot be ordered are not older.
func Older(a, b string) bool {
	if a == b || a == "" || b == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// AtLeast reports whether resourceVersion a is known to be minVersion or later.
func AtLeast(a, minVersion string) bool {
	return a == minVersion || Older(minVersion, a)
}
