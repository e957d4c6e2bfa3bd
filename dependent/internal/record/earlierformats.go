package record

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/internal/decide"
)

// Conditions gives the owner's conditions by their type. One that it lacks has no Reason.
type Conditions interface {
	State(name string) decide.State
}

// earlierEntry is one step's part of a record of format 1 or 2, which is a JSON object of them by name.
type earlierEntry struct {
	Namespaces        []string
	Succeeded, Failed map[string]string
	// The rest is from format 2.
	Replicas map[string]int64
	Finished bool
	Owner    string
	UID      types.UID
}

// decodeEarlier reads garbage as no entries.
func decodeEarlier(annotation string) map[string]earlierEntry {
	var entries map[string]earlierEntry
	if json.Unmarshal([]byte(annotation), &entries) != nil {
		return nil
	}
	return entries
}

// convertEarlier makes a record for an owner that has none of format 3 or later. It also returns the sizes
// that replaced workloads have left, or nil.
func convertEarlier(
	w *Workflow, annotation string, owner marks.Owner, generation int64, conditions Conditions,
) (Record, Replacements) {
	r := recordFromConditions(w, conditions)
	var sizes Replacements
	entries := decodeEarlier(annotation)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry, declared := entries[name], w.Find(Step{NoKind, name})
		if declared == nil {
			r.Add(Step{NoKind, name}, nil)
		} else if _, hasObjects := declared.ObjectKind(); hasObjects {
			r.Add(Step{declared.Kind, name}, entry.Namespaces)
		}
		if isCopy := entry.Owner != "" && entry.Owner != owner.Key().String(); isCopy {
			continue
		}
		state := conditions.State(name)
		addFinishedWork(&r, name, entry, owner, state.Released)
		// A size in the annotation proves nothing. The status must agree that the step is in the middle of a change.
		isChanging := state.ClockRuns() || state.Reason == decide.Met && state.Generation != generation
		if declared == nil || !declared.CanReplace || !isChanging {
			continue
		}
		for key, replicas := range entry.Replicas {
			if sizes == nil {
				sizes = Replacements{}
			}
			sizes[declared.Name+" "+key] = Inherited{Replicas: new(replicas)}
		}
	}
	return r, sizes
}

// recordFromConditions lists the steps that have run, which formats 1 and 2 did not.
func recordFromConditions(w *Workflow, conditions Conditions) Record {
	var r Record
	for i, step := range w.Steps {
		for _, name := range w.Graph.Nodes[i].Names() {
			switch reason := conditions.State(name).Reason; {
			case reason == ReasonDeleted && step.Kind == ExternalKind:
				r.Gone = append(r.Gone, name)
			case reason != "":
				r.Add(Step{step.Kind, name}, nil)
			}
		}
	}
	// The summary is all that can name a step which the same release has dropped.
	if rest, isHeld := strings.CutPrefix(conditions.State(w.Condition).Text, w.Name+": "+HeldBy); isHeld {
		name, _, _ := strings.Cut(rest, ":")
		r.Add(Step{NoKind, name}, nil)
	}
	return r
}

// addFinishedWork adds the ends of the named step's Jobs, and its own if it is an OnDelete step.
func addFinishedWork(r *Record, name string, entry earlierEntry, owner marks.Owner, wasReleased bool) {
	if entry.UID != "" && entry.UID != owner.UID {
		r.UID = entry.UID
	}
	for job, hash := range entry.Succeeded {
		r.setJob(job, JobEnd{Step: name, Hash: hash})
	}
	for job, hash := range entry.Failed {
		r.setJob(job, JobEnd{Step: name, Hash: hash, Failed: true})
	}
	if entry.Finished && entry.UID == owner.UID {
		r.Teardown.UID, r.Teardown.Finished = owner.UID, append(r.Teardown.Finished, name)
		if wasReleased {
			r.Teardown.GivenUp = append(r.Teardown.GivenUp, name)
		}
	}
}

// IsAnnotation reports whether an annotation is the record of this workflow, or that of another in any format.
func IsAnnotation(w *Workflow, key, value string) bool {
	if !strings.HasSuffix(key, suffix) {
		return false
	}
	// A user's annotation may have a like name.
	return key == w.annotation() || strings.HasPrefix(value, `{"format":`) || len(decodeEarlier(value)) > 0
}
