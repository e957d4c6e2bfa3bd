// Package record has what a workflow stores on an owner: the annotation that is called its record, the
// finalizer, and the texts of conditions that later passes read. It also reads their earlier formats.
//
// A pass reads and saves the first two through a [Client].
package record

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// suffix ends the name of the annotation.
	suffix = ".record"
	format = 3

	// EveryNamespace takes the place of more than maxNamespaces.
	EveryNamespace = "*"
	maxNamespaces  = 100
)

// A Record is what restarts and later releases need to know of an owner, and cannot learn from its
// objects. It is the JSON of an annotation on the owner. It names where to look and what is done, and
// never gives a value to an object.
type Record struct {
	Format int `json:"format"`
	// Owner, as namespace/name, tells a restored owner from a copy. UID is the first that it had.
	Owner string    `json:"owner"`
	UID   types.UID `json:"uid"`
	// Steps has every step by its name. One that may have resources is under their kind, with the
	// namespaces of its objects besides the owner's. Any other is under NoKind.
	Steps stepList `json:"steps,omitempty"`
	// Gone has the External steps whose resource has been deleted.
	Gone []string `json:"gone,omitempty"`
	Jobs JobEnds  `json:"jobs,omitempty"`
	// Salt keys the hashes of RestartOn, for values that are no objects.
	Salt     string   `json:"salt,omitempty"`
	Teardown Teardown `json:"teardown,omitzero"`
}

// JobEnds has the end of each finished Job, by namespace/name.
type JobEnds map[string]JobEnd

// JobEnd says how a Job has ended. It belongs to the Job's name, whichever step declares that.
type JobEnd struct {
	// Hash is that of the desired Job.
	Hash   string `json:"state,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Step is the one that last declared it.
	Step string `json:"step"`
}

// decode reports false unless the annotation is a record of the present format.
func decode(annotation string) (Record, bool) {
	var r Record
	err := json.Unmarshal([]byte(annotation), &r)
	return r, err == nil && r.Format == format
}

func (r *Record) encode() string {
	data, _ := json.Marshal(r) // Strings always encode.
	return string(data)
}

// clone returns a copy that the methods below can change.
func (r *Record) clone() *Record {
	c := *r
	c.Steps, c.Gone, c.Jobs = slices.Clone(r.Steps), slices.Clone(r.Gone), maps.Clone(r.Jobs)
	c.Teardown.Finished, c.Teardown.GivenUp = slices.Clip(r.Teardown.Finished), slices.Clip(r.Teardown.GivenUp)
	return &c
}

// Has reports whether the step may have resources.
func (r *Record) Has(step Step) bool {
	_, has := r.Steps.find(step)
	return has
}

// Namespaces returns those of the step's objects, besides the owner's.
func (r *Record) Namespaces(step Step) []string {
	if i, has := r.Steps.find(step); has {
		return r.Steps[i].namespaces
	}
	return nil
}

// hasWith reports whether the record has the step with each of the namespaces.
func (r *Record) hasWith(step Step, namespaces []string) bool {
	known := r.Namespaces(step)
	isUnknown := func(namespace string) bool { return !slices.Contains(known, namespace) }
	return r.Has(step) && (!isUnknown(EveryNamespace) || !slices.ContainsFunc(namespaces, isUnknown))
}

// Set makes these the step's namespaces. It keeps no reference to the slice.
func (r *Record) Set(step Step, namespaces []string) {
	r.Steps.put(stepEntry{step, AsRecorded(namespaces)})
	if step.Kind != NoKind {
		r.Drop(Step{NoKind, step.Name})
		r.Gone = slices.DeleteFunc(r.Gone, func(name string) bool { return name == step.Name })
	}
}

// AsRecorded returns a sorted copy of the namespaces, or only [EveryNamespace] if they are too many.
func AsRecorded(namespaces []string) []string {
	namespaces = append([]string{}, slices.Compact(slices.Sorted(slices.Values(namespaces)))...)
	if len(namespaces) > maxNamespaces || slices.Contains(namespaces, EveryNamespace) {
		return []string{EveryNamespace}
	}
	return namespaces
}

// Add adds the step, and these namespaces to those that it has.
func (r *Record) Add(step Step, namespaces []string) {
	r.Set(step, slices.Concat(r.Namespaces(step), namespaces))
}

// SetEmpty notes that a step has no resources.
func (r *Record) SetEmpty(step Step) {
	r.Drop(step)
	r.Set(Step{NoKind, step.Name}, nil)
}

// Drop forgets the step.
func (r *Record) Drop(step Step) {
	if i, has := r.Steps.find(step); has {
		r.Steps = slices.Delete(r.Steps, i, i+1)
	}
}

func (r *Record) setJob(name string, end JobEnd) {
	if r.Jobs == nil {
		r.Jobs = JobEnds{}
	}
	r.Jobs[name] = end
}

// fillFrom adds what this process knows and r lacks, as it does after kubectl replace.
func (r *Record) fillFrom(known *Record) {
	for _, entry := range known.Steps {
		if entry.Kind != NoKind {
			r.Add(entry.Step, entry.namespaces)
		}
	}
	for _, name := range known.Gone {
		if !r.Has(Step{ExternalKind, name}) && !slices.Contains(r.Gone, name) {
			r.Gone = append(r.Gone, name)
		}
	}
	for name, end := range known.Jobs {
		if _, has := r.Jobs[name]; !has {
			r.setJob(name, end)
		}
	}
	r.UID, r.Salt = known.UID, cmp.Or(r.Salt, known.Salt)
	if r.Teardown.UID == "" {
		r.Teardown = known.Teardown
	}
}
