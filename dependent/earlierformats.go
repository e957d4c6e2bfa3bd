package dependent

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/decide"
)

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

// decodeEarlierRecord reads garbage as no entries.
func decodeEarlierRecord(annotation string) map[string]earlierEntry {
	var entries map[string]earlierEntry
	if json.Unmarshal([]byte(annotation), &entries) != nil {
		return nil
	}
	return entries
}

// earlierRecord makes a record for an owner that has none of the present format. Formats 1 and 2 did not
// list the steps, so the conditions say which have run. It also returns what replaced workloads have left.
func (w *workflow) earlierRecord(annotation string, owner objects.Identity, generation int64, stateOf func(name string) decide.State) (record, replacements) {
	var r record
	for name, n := range w.graph.byName {
		switch state := stateOf(name); {
		case state.Reason == ReasonDeleted && n.isExternal():
			r.Gone = append(r.Gone, name)
		case state.Reason != "":
			r.add(recordedStep{n.recorded.kind, name}, nil)
		}
	}
	// The summary is all that can name a step which the same release has dropped.
	if held, isHeld := strings.CutPrefix(stateOf(w.config.Condition).Text, w.config.Name+": "+heldBy); isHeld {
		name, _, _ := strings.Cut(held, ":")
		r.add(recordedStep{noKind, name}, nil)
	}

	sizes, entries := replacements{}, decodeEarlierRecord(annotation)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry, n := entries[name], w.graph.byName[name]
		if n == nil {
			r.add(recordedStep{noKind, name}, nil)
		} else if n.hasObjects() {
			r.add(recordedStep{n.recorded.kind, name}, entry.Namespaces)
		}
		if isCopy := entry.Owner != "" && entry.Owner != owner.Key().String(); isCopy {
			continue
		}
		if entry.UID != "" && entry.UID != owner.UID {
			r.UID = entry.UID
		}
		for job, state := range entry.Succeeded {
			r.setJob(job, objects.JobEnd{Step: name, State: state})
		}
		for job, state := range entry.Failed {
			r.setJob(job, objects.JobEnd{Step: name, State: state, Failed: true})
		}
		state := stateOf(name)
		if entry.Finished && entry.UID == owner.UID {
			r.Teardown.UID, r.Teardown.Finished = owner.UID, append(r.Teardown.Finished, name)
			if state.Released {
				r.Teardown.GivenUp = append(r.Teardown.GivenUp, name)
			}
		}
		// A size in the annotation proves nothing. The status must agree that the step is in the middle of a change.
		isChanging := state.ClockRuns() || state.Reason == decide.Met && state.Generation != generation
		if n != nil && n.objects.Replace && isChanging {
			for key, replicas := range entry.Replicas {
				sizes[n.name+" "+key] = objects.Carried{Replicas: new(replicas)}
			}
		}
	}
	return r, sizes
}
