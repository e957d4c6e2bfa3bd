package dependent

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/text"
)

const (
	// recordSuffix ends the name of the annotation that a workflow keeps on an owner.
	recordSuffix = ".record"
	recordFormat = 3

	// externalKind and noKind stand in for the kinds of steps that have no objects.
	externalKind, noKind = "External", "None"
	// everyNamespace takes the place of more than maxNamespaces.
	everyNamespace = "*"

	// Whoever may edit an owner may write its record. These bound what that can cost.
	maxNamespaces      = 100
	maxUndeclaredKinds = 16
	maxUndeclaredSteps = 256
	maxJobEnds         = 4096
	maxName            = 512
)

// A record is what restarts and later releases need to know of an owner, and cannot learn from its
// objects. It is the JSON of an annotation on the owner. It names where to look and what is done, and
// never gives a value to an object.
type record struct {
	Format int `json:"format"`
	// Owner, as namespace/name, tells a restored owner from a copy. UID is the first that it had.
	Owner string    `json:"owner"`
	UID   types.UID `json:"uid"`
	// Steps has every step by its name. One that may have resources is under their kind, with the
	// namespaces of its objects besides the owner's. Any other is under noKind.
	Steps stepList `json:"steps,omitempty"`
	// Gone has the External steps whose resource has been deleted.
	Gone []string `json:"gone,omitempty"`
	// Jobs has the end of each finished Job, by namespace/name.
	Jobs map[string]objects.JobEnd `json:"jobs,omitempty"`
	// Salt keys the digests of RestartOn, for values that are no objects.
	Salt     string         `json:"salt,omitempty"`
	Teardown teardownRecord `json:"teardown,omitzero"`
}

// teardownRecord is what is known of the deletion of the owner that has this UID.
type teardownRecord struct {
	UID     types.UID `json:"uid"`
	Cascade cascade   `json:"cascade,omitempty"`
	// Stripped names an object that had lost its owner reference, for the Event.
	Stripped string `json:"stripped,omitempty"`
	// Finished has the OnDelete steps that have ended, and GivenUp those among them that were not met.
	Finished []string `json:"finished,omitempty"`
	GivenUp  []string `json:"givenUp,omitempty"`
}

func (r *record) has(step recordedStep) bool {
	_, has := r.Steps.find(step)
	return has
}

func (r *record) namespaces(step recordedStep) []string {
	if i, has := r.Steps.find(step); has {
		return r.Steps[i].namespaces
	}
	return nil
}

// covers reports whether the record has the step with each of the namespaces.
func (r *record) covers(step recordedStep, namespaces []string) bool {
	known, has := r.namespaces(step), r.has(step)
	isUnknown := func(namespace string) bool { return !slices.Contains(known, namespace) }
	return has && (!isUnknown(everyNamespace) || !slices.ContainsFunc(namespaces, isUnknown))
}

// set makes these the step's namespaces. It keeps no reference to the slice.
func (r *record) set(step recordedStep, namespaces []string) {
	namespaces = append([]string{}, slices.Compact(slices.Sorted(slices.Values(namespaces)))...)
	if len(namespaces) > maxNamespaces || slices.Contains(namespaces, everyNamespace) {
		namespaces = []string{everyNamespace}
	}
	r.Steps.put(stepEntry{step, namespaces})
	if step.kind != noKind {
		r.drop(recordedStep{noKind, step.name})
		r.Gone = slices.DeleteFunc(r.Gone, func(name string) bool { return name == step.name })
	}
}

// empty notes that a step has no resources.
func (r *record) empty(step recordedStep) {
	r.drop(step)
	r.set(recordedStep{noKind, step.name}, nil)
}

func (r *record) add(step recordedStep, namespaces []string) {
	r.set(step, slices.Concat(r.namespaces(step), namespaces))
}

func (r *record) drop(step recordedStep) {
	if i, has := r.Steps.find(step); has {
		r.Steps = slices.Delete(r.Steps, i, i+1)
	}
}

func (r *record) setJob(name string, end objects.JobEnd) {
	if r.Jobs == nil {
		r.Jobs = map[string]objects.JobEnd{}
	}
	r.Jobs[name] = end
}

func (r *record) encode() string {
	data, _ := json.Marshal(r) // Strings always encode.
	return string(data)
}

// keep adds what this process knows and r lacks, as it does after kubectl replace.
func (r *record) keep(known *record) {
	for _, entry := range known.Steps {
		if entry.kind != noKind {
			r.add(entry.recordedStep, entry.namespaces)
		}
	}
	for _, name := range known.Gone {
		if !r.has(recordedStep{externalKind, name}) && !slices.Contains(r.Gone, name) {
			r.Gone = append(r.Gone, name)
		}
	}
	for name, end := range known.Jobs {
		if _, has := r.Jobs[name]; !has {
			r.setJob(name, end)
		}
	}
	if r.UID = known.UID; r.Salt == "" {
		r.Salt = known.Salt
	}
	if r.Teardown.UID == "" {
		r.Teardown = known.Teardown
	}
}

// decodeRecord reports false unless the annotation is a record of the present format.
func decodeRecord(annotation string) (record, bool) {
	var r record
	return r, json.Unmarshal([]byte(annotation), &r) == nil && r.Format == recordFormat
}

// recordedAs returns the step as a record has it.
func (n *node) recordedAs() recordedStep {
	switch {
	case n.hasObjects():
		return recordedStep{kindText(n.objects.Kind.GVK), n.name}
	case n.isExternal():
		return recordedStep{externalKind, n.name}
	}
	return recordedStep{noKind, n.name}
}

// declares returns the step that a recorded one is now, or nil. A step whose kind has changed is another.
func (g graph) declares(step recordedStep) *node {
	n := g.byName[step.name]
	if n == nil || n.recorded.kind == step.kind {
		return n
	}
	if gvk, hasObjects := step.objectKind(); hasObjects && n.hasObjects() && n.objects.Kind.Is(gvk.GroupKind()) || step.kind == noKind {
		return n
	}
	return nil
}

// admit returns as much of a stored record as holds for this owner and these steps, and is within the bounds.
func (w *workflow) admit(stored record, owner objects.Identity) record {
	r := record{Format: recordFormat, Owner: owner.Key().String(), UID: owner.UID}
	undeclared, undeclaredKinds := 0, map[string]bool{}
	for _, entry := range stored.Steps {
		step, namespaces := entry.recordedStep, slices.DeleteFunc(entry.namespaces, func(name string) bool {
			return name != everyNamespace && len(validation.IsDNS1123Label(name)) > 0
		})
		if n := w.graph.declares(step); n != nil {
			if step.kind != noKind {
				r.add(n.recorded, namespaces)
			}
			continue
		}
		_, hasObjects := step.objectKind()
		isValid := validateName(step.name, w.config) == nil && (hasObjects || step.kind == externalKind || step.kind == noKind)
		if isValid && undeclared < maxUndeclaredSteps && (undeclaredKinds[step.kind] || len(undeclaredKinds) < maxUndeclaredKinds) {
			undeclared, undeclaredKinds[step.kind] = undeclared+1, true
			r.add(step, namespaces)
		}
	}
	if isCopy := stored.Owner != "" && stored.Owner != r.Owner; isCopy {
		return r
	}

	if stored.UID != "" && len(validation.IsValidLabelValue(string(stored.UID))) == 0 {
		r.UID = stored.UID
	}
	r.Gone = slices.DeleteFunc(w.graph.presentNames(stored.Gone), func(name string) bool { return r.has(recordedStep{externalKind, name}) })
	for name, end := range stored.Jobs {
		if len(r.Jobs) < maxJobEnds && len(name)+len(end.State)+len(end.Step) <= maxName {
			r.setJob(name, end)
		}
	}
	if len(stored.Salt) <= validation.LabelValueMaxLength {
		r.Salt = stored.Salt
	}
	if t := stored.Teardown; t.UID == owner.UID {
		r.Teardown = teardownRecord{UID: t.UID, Cascade: t.Cascade.known(), Stripped: text.Clip(t.Stripped, maxName),
			Finished: w.graph.presentNames(t.Finished), GivenUp: w.graph.presentNames(t.GivenUp)}
	}
	return r
}

// presentNames returns the names that those of the steps which are still declared have now.
func (g graph) presentNames(names []string) (present []string) {
	for _, name := range names {
		if n := g.byName[name]; n != nil && !slices.Contains(present, n.name) {
			present = append(present, n.name)
		}
	}
	return present
}
