package record

import (
	"encoding/json"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/marks"
)

// Inherited is what an object that is replaced leaves to its successor.
type Inherited struct {
	// Replicas is the size of a workload whose desired state has none. The new one would
	// otherwise start at 1, and delete the Pods that it adopts.
	Replicas *int64 `json:"replicas,omitempty"`
	// RestartHashes and Restart are the annotations of RestartOn.
	RestartHashes string `json:"inputs,omitempty"`
	Restart       string `json:"restart,omitempty"`
}

// Replacements has what each object that is being replaced leaves to its successor, by [ReplacementName].
//
// That ends up in an object, so it is not in the record, which the owner's editors can write. It is
// the text of a condition, for as long as the replacement takes.
type Replacements map[string]Inherited

// ReplacementName names one object of a step in [Replacements].
func ReplacementName(step string, key client.ObjectKey) string { return step + " " + key.String() }

// StepOfReplacement undoes [ReplacementName].
func StepOfReplacement(name string) string {
	step, _, _ := strings.Cut(name, " ")
	return step
}

// ReplacingCondition is the type of the condition that has the workflow's [Replacements].
func ReplacingCondition(w *Workflow) string { return w.Name + ".replacing" }

// DecodeReplacements returns those of the declared steps, under their present names. It reads garbage as nil.
func DecodeReplacements(w *Workflow, text string) Replacements {
	var stored Replacements
	if text == "" || json.Unmarshal([]byte(text), &stored) != nil {
		return nil
	}
	present := Replacements{}
	for name, inherited := range stored {
		step := StepOfReplacement(name)
		if n := w.Graph.Find(step); n != nil {
			present[n.Name+name[len(step):]] = inherited
		}
	}
	return present
}

// Encode returns the condition's reason and text. The reason changes with the text, because a new reason
// is written at once, and a new text only after a while.
func (r Replacements) Encode() (reason, text string) {
	encoded, _ := json.Marshal(r) // Strings and numbers always encode.
	return "Replacing" + marks.ShortHash(encoded), string(encoded)
}
