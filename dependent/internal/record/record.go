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

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// suffix ends the name of the annotation.
	suffix = ".record"
	// format is the one that is written. decode reads all from firstDecodedFormat on, since each only adds keys to the
	// one before. earlierformats.go converts the others.
	format             = 4
	firstDecodedFormat = 3
	// firstFormatWithRestores is the first in which a restored owner's record says how far the restore has come.
	firstFormatWithRestores = 4

	// EveryNamespace takes the place of more than maxNamespaces.
	EveryNamespace = "*"
	maxNamespaces  = 100
)

// A Record is what restarts and later releases need to know of an owner, and cannot learn from its
// objects. It is the JSON of an annotation on the owner. It names where to look and what is done, and
// never gives a value to an object.
type Record struct {
	Format int `json:"format"`
	// Owner, as namespace/name, and UID are those of the owner that has written it.
	Owner   string    `json:"owner"`
	UID     types.UID `json:"uid"`
	Restore Restore   `json:"restore,omitzero"`
	// Steps has every step by its name. One that may have resources is under their kind, with the
	// namespaces of its objects besides the owner's. Any other is under NoKind.
	Steps stepList `json:"steps,omitempty"`
	// Gone has the External steps whose resource has been deleted.
	Gone []string `json:"gone,omitempty"`
	// Unstarted has the External steps that have been blocked ever since the first pass of a new owner.
	Unstarted []string `json:"unstarted,omitempty"`
	// WasReady has the External steps with the Proceed policy that have been ready. Only a ready one gives a value then.
	WasReady []string `json:"wasReady,omitempty"`
	// Unreferenced has the steps that may lack an object with a reference to the owner, though nobody has taken one away.
	Unreferenced []string `json:"unreferenced,omitempty"`
	Jobs         JobEnds  `json:"jobs,omitempty"`
	// Done has, for each Do step that has finished, what stands for its key.
	Done map[string]string `json:"done,omitempty"`
	// Secrets has, by namespace/name, a digest of what was desired of each immutable Secret that admission has changed.
	Secrets map[string]string `json:"secrets,omitempty"`
	// TakenOver has the hash that each input of RestartOn had before its takeover, until the workflow is ready.
	TakenOver map[string]string `json:"takenOver,omitempty"`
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

// decode parses the annotation. It reports false for garbage, and for a format that needs converting.
func decode(annotation string) (Record, bool) {
	var r Record
	err := json.Unmarshal([]byte(annotation), &r)
	return r, err == nil && firstDecodedFormat <= r.Format && r.Format <= format
}

func (r *Record) encode() string {
	data, _ := json.Marshal(r) // Strings always encode.
	return string(data)
}

// clone returns a copy that the methods below can change.
func (r *Record) clone() *Record {
	c := *r
	c.Steps, c.Gone, c.Jobs = slices.Clone(r.Steps), slices.Clone(r.Gone), maps.Clone(r.Jobs)
	c.Unreferenced, c.Done, c.Secrets = slices.Clone(r.Unreferenced), maps.Clone(r.Done), maps.Clone(r.Secrets)
	c.Unstarted, c.WasReady = slices.Clone(r.Unstarted), slices.Clone(r.WasReady)
	c.Restore.Void, c.Restore.Checked = slices.Clip(r.Restore.Void), slices.Clip(r.Restore.Checked)
	c.Teardown.Retained = slices.Clip(r.Teardown.Retained)
	c.Teardown.Finished, c.Teardown.GivenUp = slices.Clip(r.Teardown.Finished), slices.Clip(r.Teardown.GivenUp)
	return &c
}

// Has reports whether the step may have resources.
func (r *Record) Has(step Step) bool {
	_, has := r.Steps.find(step)
	return has
}

// StepsWith returns those that may have objects of the kind, whether they are declared or not.
func (r *Record) StepsWith(kind schema.GroupKind) (steps []Step) {
	for _, entry := range r.Steps {
		if gvk, _ := entry.ObjectKind(); gvk.GroupKind() == kind {
			steps = append(steps, entry.Step)
		}
	}
	return steps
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
		r.Gone = without(r.Gone, step.Name)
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
	r.Set(Step{NoKind, step.Name}, nil)
	if step.Kind != NoKind {
		r.Drop(step)
	}
}

// Drop forgets the step.
func (r *Record) Drop(step Step) {
	if i, has := r.Steps.find(step); has {
		r.Steps = slices.Delete(r.Steps, i, i+1)
	}
	if !slices.ContainsFunc(r.Steps, func(entry stepEntry) bool { return entry.Name == step.Name }) {
		r.SetUnreferenced(step.Name, false)
	}
}

// SetUnreferenced adds the step to Unreferenced, or takes it out.
func (r *Record) SetUnreferenced(step string, isUnreferenced bool) {
	r.Unreferenced = withName(r.Unreferenced, step, isUnreferenced)
}

// withName puts a name in sorted names or takes it out, in place.
func withName(names []string, name string, isIn bool) []string {
	names = without(names, name)
	if isIn {
		names = append(names, name)
		slices.Sort(names)
	}
	return names
}

func (r *Record) setJob(name string, end JobEnd) {
	if r.Jobs == nil {
		r.Jobs = JobEnds{}
	}
	r.Jobs[name] = end
}

// without takes a name out of names, in place.
func without(names []string, name string) []string {
	return slices.DeleteFunc(names, func(other string) bool { return other == name })
}

// union returns a new map with the entries of both. On a shared key, the second wins.
func union[M ~map[string]V, V any](first, second M) M {
	both := make(M, len(first)+len(second))
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}

// fillFrom adds what this process knows and r lacks, as it does after kubectl replace. What it knows of finished work
// outweighs r, which may come from a manifest that was saved before that work.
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
	r.Unstarted = slices.DeleteFunc(r.Unstarted, func(name string) bool { return !slices.Contains(known.Unstarted, name) })
	for _, name := range known.Unreferenced {
		r.SetUnreferenced(name, true)
	}
	for _, name := range known.WasReady {
		r.WasReady = withName(r.WasReady, name, true)
	}
	r.Jobs, r.Done, r.Secrets = union(r.Jobs, known.Jobs), union(r.Done, known.Done), union(known.Secrets, r.Secrets)
	r.TakenOver = union(known.TakenOver, r.TakenOver)
	r.Restore, r.Salt = known.Restore, cmp.Or(r.Salt, known.Salt)
	if r.Teardown.UID == "" {
		r.Teardown = known.Teardown
	}
}
