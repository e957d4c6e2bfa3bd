package feed

import (
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A Listener is told what the feeds of a [Group] show. Its methods must not block, call the Group, or change an
// object. Feeds call them concurrently, and two feeds may tell of the same change.
type Listener interface {
	// Listed begins the events of a scope, or begins them again after a gap. objects is empty unless the Group
	// is for whole objects.
	Listed(scope Scope, objects []client.Object, version string)
	// Changed is one event. The object of a bookmark has only a resourceVersion.
	Changed(scope Scope, what watch.EventType, obj client.Object)
	// Wake says that owners should read the scope again, because its feed has broken or is back.
	Wake(scope Scope, whom Audience)
	// Ended says that no feed has the scope any more, so what is known of it is void.
	Ended(scope Scope)
	// Uses reports whether some owner still waits for the scope's events.
	Uses(scope Scope) bool
}

// An Audience says which owners to wake.
type Audience int

const (
	// Unsettled are those that wait for something, or whose last read has failed.
	Unsettled Audience = iota
	// Everybody includes those that have all that they wait for.
	Everybody
)
