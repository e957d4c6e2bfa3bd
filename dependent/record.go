package dependent

import (
	"encoding/json"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
)

// A record is the content of the workflow's annotation on an owner, which most owners
// never need.
type record struct {
	steps map[string]objects.StepRecord
	// annotation is the encoding of steps, unless changed is set.
	annotation string
	changed    bool
}

// parseRecord reads garbage as an empty record, which the steps then fill again.
func parseRecord(annotation string, owner objects.Identity) record {
	var r record
	for step, stored := range decodeSteps(annotation) {
		r.update(step, func(s *objects.StepRecord) { *s = stored.For(owner) })
	}
	return r
}

func decodeSteps(annotation string) map[string]objects.StepRecord {
	var steps map[string]objects.StepRecord
	if annotation == "" || json.Unmarshal([]byte(annotation), &steps) != nil {
		return nil
	}
	return steps
}

// update changes a copy, since steps may be reading the old value.
func (r *record) update(step string, change func(*objects.StepRecord)) {
	s := r.steps[step].Clone()
	change(&s)
	if !s.HasWork() {
		s.Owner, s.UID = "", ""
	}
	if r.steps == nil {
		r.steps = map[string]objects.StepRecord{}
	}
	if r.steps[step], r.changed = s, true; s.IsEmpty() {
		delete(r.steps, step)
	}
}

// encode returns the annotation's value, or "" for no annotation.
func (r *record) encode() string {
	if !r.changed {
		return r.annotation
	}
	r.annotation, r.changed = "", false
	if len(r.steps) > 0 {
		data, _ := json.Marshal(r.steps) // Strings always encode.
		r.annotation = string(data)
	}
	return r.annotation
}

// withoutRecords hides every workflow's record from authors who copy the owner's
// annotations. A record holds hashes of desired states, so as a part of one it would
// change itself, or two workflows' records would change each other, without end.
func withoutRecords(owner client.Object) client.Object {
	shown := owner
	for key, value := range owner.GetAnnotations() {
		if !strings.HasSuffix(key, objects.RecordSuffix) || len(decodeSteps(value)) == 0 {
			continue
		}
		if shown == owner {
			shown = owner.DeepCopyObject().(client.Object)
		}
		annotations := shown.GetAnnotations()
		if delete(annotations, key); len(annotations) == 0 {
			annotations = nil
		}
		shown.SetAnnotations(annotations)
	}
	return shown
}
