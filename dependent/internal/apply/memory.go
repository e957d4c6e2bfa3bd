package apply

import (
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
)

// freshDeadlines is how often desired may change under one spec, with the step never
// ready in between, and still restart the deadline. That bounds a loop of any speed.
const freshDeadlines = 2

// Memory is what a step remembers for one owner between passes. Losing it costs
// requests, and nothing else. Other steps may read what it wants while it runs.
type Memory struct {
	// wanted is nil until the step has run, and while it is switched off.
	wanted atomic.Pointer[desiredList]
	// generation is the owner's when the step last ran.
	generation atomic.Int64
	// changes is nil unless desired has changed under this generation.
	changes *desiredChanges
}

// Objects returns the objects that the step declared when it last ran. They must not be changed.
func (m *Memory) Objects() []DesiredObject {
	if list := m.wanted.Load(); list != nil {
		return list.objects
	}
	return nil
}

// Find returns one of the Objects, or nil.
func (m *Memory) Find(key client.ObjectKey) *DesiredObject { return m.wanted.Load().find(key) }

// Wants reports whether the step declared the object when it last ran.
func (m *Memory) Wants(key client.ObjectKey) bool { return m.Find(key) != nil }

// Forget notes that the step wants no object.
func (m *Memory) Forget() {
	m.wanted.Store(nil)
	m.changes = nil
}

// A desiredList is what a step wants, worked out once for each result of desired. It does not
// change, and has no object's content.
type desiredList struct {
	kind    *kinds.Kind
	objects []DesiredObject
	// positions has that of each key, if there are several.
	positions map[client.ObjectKey]int
	// hash covers all objects, in any order.
	hash string
	// subject names the one object, or else the kind.
	subject        string
	namespaces     []string
	needsFinalizer bool
}

// find returns nil if l is nil, or lacks the key.
func (l *desiredList) find(key client.ObjectKey) *DesiredObject {
	if l == nil {
		return nil
	}
	if i := l.positions[key]; i < len(l.objects) && l.objects[i].Key == key {
		return &l.objects[i]
	}
	return nil
}

// A DesiredObject is one object that a step wants, without its content.
type DesiredObject struct {
	Key client.ObjectKey
	// JobHashes is nil for any other kind.
	JobHashes *JobHashes
	position  int
	digest    digest
	// memory passes from each list to the next.
	memory *objectMemory
}

// JobHashes are those of a desired Job. They cover its owner's UID.
type JobHashes struct {
	Current string
	// Earlier has one for each owner that a restored one was before.
	Earlier []string
}

// objectMemory is what is remembered of one desired object.
type objectMemory struct {
	// uid is set once the object is proven to be the step's.
	uid types.UID
	// desiredDigest covers the last desired state that the object was found in, under the owner's generation.
	desiredDigest digest
	generation    int64
	// storedDigest covers the object at that time, and tolerated what the API server had made different.
	storedDigest, tolerated digest
	// version is the latest resourceVersion that storedDigest is known to cover, or empty.
	version string
	// metVerdict is the verdict on that version, if that is Met and depends on nothing else.
	metVerdict condition.Verdict
	// rewrites is nil until the object needs a second write under one generation.
	rewrites *limiter
	// outages counts the passes in a row in which the API server could not take its write.
	outages int32
	// isForeign is set while the step may not write to the object, and isReplacing from its deletion to its creation.
	isForeign, isReplacing bool
}

// desiredChanges follows the changes of desired under one generation of the owner.
type desiredChanges struct {
	// renames limits the changes that name other objects.
	renames limiter
	// sinceReady counts the changes since the step was last ready.
	sinceReady int
	// waitKey is that of the step's wait.
	waitKey string
	// field is one that the last of them changed.
	field string
}

// keepsDeadline reports whether they have been too many to start the step's wait afresh.
func (c *desiredChanges) keepsDeadline() bool { return c.sinceReady > freshDeadlines }
