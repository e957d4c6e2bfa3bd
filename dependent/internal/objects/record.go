package objects

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// StepRecord is what teardown and restarts need to know of a step, and cannot learn
// from its objects. It is stored as JSON in an annotation on the owner.
type StepRecord struct {
	// Namespaces are those, besides the owner's, in which the step may have objects.
	Namespaces []string `json:"namespaces,omitempty"`
	// Succeeded and Failed have the state of each finished Job, by namespace/name.
	Succeeded map[string]string `json:"succeeded,omitempty"`
	Failed    map[string]string `json:"failed,omitempty"`
	// Replicas has the size of each workload that is being replaced, by namespace/name,
	// if desired leaves that to an autoscaler.
	Replicas map[string]int64 `json:"replicas,omitempty"`
	// Finished is set once an OnDelete step has ended.
	Finished bool `json:"finished,omitempty"`

	// Owner, as namespace/name, and UID say for whom that work was done. They tell a
	// restored owner from a copy under another name. Format 1 has neither.
	Owner string    `json:"owner,omitempty"`
	UID   types.UID `json:"uid,omitempty"`
}

// HasWork reports whether the record tells of finished work.
func (r StepRecord) HasWork() bool { return len(r.Succeeded) > 0 || len(r.Failed) > 0 || r.Finished }

// IsEmpty reports whether there is nothing to store.
func (r StepRecord) IsEmpty() bool {
	return !r.HasWork() && len(r.Namespaces) == 0 && len(r.Replicas) == 0
}

// Clone returns a copy that shares nothing with r.
func (r StepRecord) Clone() StepRecord {
	r.Namespaces, r.Succeeded, r.Failed = slices.Clone(r.Namespaces), maps.Clone(r.Succeeded), maps.Clone(r.Failed)
	r.Replicas = maps.Clone(r.Replicas)
	return r
}

// For returns as much of a stored record as holds for the owner.
func (r StepRecord) For(owner Identity) StepRecord {
	if isCopy := r.Owner != "" && r.Owner != owner.Key().String(); isCopy {
		return StepRecord{Namespaces: r.Namespaces}
	}
	r.Finished = r.Finished && r.UID == owner.UID
	return r
}

// SetOwner says for whom the recorded work was done.
func (r *StepRecord) SetOwner(owner Identity) { r.Owner, r.UID = owner.Key().String(), owner.UID }

func withEntry[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}
