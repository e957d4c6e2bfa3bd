package dependent

import (
	"encoding/json"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A record is what teardown and restarts need to know, and cannot learn from the
// dependents themselves. It is kept in an annotation on the owner, which most
// owners never need.
type record struct {
	steps map[string]stepRecord
	// encoded is the annotation's value; empty for no annotation.
	encoded string
}

type stepRecord struct {
	// Namespaces are those, besides the owner's, in which the step may have objects.
	Namespaces []string `json:"namespaces,omitempty"`
	// Succeeded and Failed have the state of each finished Job, by namespace/name.
	Succeeded map[string]string `json:"succeeded,omitempty"`
	Failed    map[string]string `json:"failed,omitempty"`
}

// parseRecord reads garbage as an empty record, which the steps then fill again.
func parseRecord(annotation string) record {
	r := record{steps: decodeSteps(annotation)}
	r.encode()
	return r
}

func decodeSteps(annotation string) map[string]stepRecord {
	var steps map[string]stepRecord
	if json.Unmarshal([]byte(annotation), &steps) != nil {
		return nil
	}
	return steps
}

func (r *record) update(step string, change func(*stepRecord)) {
	s := r.steps[step]
	change(&s)
	if len(s.Namespaces)+len(s.Succeeded)+len(s.Failed) == 0 {
		delete(r.steps, step)
	} else {
		if r.steps == nil {
			r.steps = map[string]stepRecord{}
		}
		r.steps[step] = s
	}
	r.encode()
}

func (r *record) encode() {
	r.encoded = ""
	if len(r.steps) > 0 {
		data, _ := json.Marshal(r.steps) // Strings always encode.
		r.encoded = string(data)
	}
}

// withoutRecords hides every workflow's record from authors who copy the owner's
// annotations. A record holds hashes of desired states, so as a part of one it would
// change itself, or two workflows' records would change each other, without end.
func withoutRecords(owner client.Object) client.Object {
	shown := owner
	for key, value := range owner.GetAnnotations() {
		if !strings.HasSuffix(key, recordSuffix) || len(decodeSteps(value)) == 0 {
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

// recorded returns the step's part of the record. Only the step itself changes that.
func (t *turn) recorded() stepRecord {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ownerMemory.record.steps[t.name]
}

// amend changes the step's part of the record in memory. The next save stores it.
func (t *turn) amend(change func(*stepRecord)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ownerMemory.record.update(t.name, change)
}
