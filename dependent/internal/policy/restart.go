package policy

import (
	"cmp"
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/mistake"
	"github.com/kubewait/kubewait/dependent/internal/record"
)

var hashOfNoObjects = HashOfObjects(nil)

// restart carries out RestartOn. A workload has a hash of each input in an annotation of its own. Its Pod template
// gets an annotation only when one of those hashes changes, so a new input restarts nothing, unless its
// takeover has changed it.
type restart struct {
	step         *apply.Step
	inputs       []apply.RestartInput
	replacements record.Replacements
}

// ChangeBody implements apply.Policy. It goes on from the annotations that the workload has, or has inherited. The
// one on the Pod template stays even when there are no inputs, since taking it off would restart the Pods too.
func (p *restart) ChangeBody(w *apply.Write) error {
	names, before := p.step.Names, inheritedBy(p.step, p.replacements, w.Key)
	if w.Live != nil {
		before = restartMarksOf(p.step, w.Live)
	}
	if len(p.inputs) == 0 && before.Restart == "" {
		return nil
	}
	if _, hasTemplate := kinds.TemplatePath.ValueIn(w.Body.Object).(map[string]any); !hasTemplate && len(p.inputs) > 0 {
		return mistake.Errorf("RestartOn needs a Pod template at spec.template: have desired set one, or remove it")
	}
	var stored map[string]string
	_ = json.Unmarshal([]byte(before.RestartHashes), &stored) // With none, every input is new.
	hashes, hasChanged := make(map[string]string, len(p.inputs)), false
	for _, input := range p.inputs {
		var last string
		for _, name := range input.Names {
			last = cmp.Or(last, stored[name])
		}
		// An input that had no objects is merely new to a workload that the workflow already has.
		if w.Live != nil && (input.HashBeforeTakeover != hashOfNoObjects || !p.step.IsOurs(w.Live)) {
			last = cmp.Or(last, input.HashBeforeTakeover)
		}
		current := cmp.Or(input.Hash, last)
		hashes[input.Names[0]], hasChanged = current, hasChanged || last != "" && last != current
	}
	encoded, _ := json.Marshal(hashes) // Strings always encode.
	marks.Annotate(w.Body, names.RestartHashes, string(encoded))
	mark := before.Restart
	if hasChanged {
		mark = marks.Hash(append([]byte(before.Restart), encoded...))
	}
	if mark == "" {
		return nil
	}
	return unstructured.SetNestedField(w.Body.Object, mark, names.RestartPath()...)
}

// HoldWrite implements apply.Policy. It holds nothing.
func (*restart) HoldWrite(context.Context, *apply.Write) (*apply.Outcome, error) { return nil, nil }

// restartMarksOf returns what RestartOn has written on an object.
func restartMarksOf(s *apply.Step, obj client.Object) record.Inherited {
	return record.Inherited{
		RestartHashes: obj.GetAnnotations()[s.Names.RestartHashes], Restart: s.Names.RestartOf(s.Kind, obj),
	}
}

// inheritedBy returns what a replaced object has left to its successor, which is mostly nothing.
func inheritedBy(s *apply.Step, replacements record.Replacements, key client.ObjectKey) record.Inherited {
	if len(replacements) == 0 {
		return record.Inherited{}
	}
	return replacements[record.ReplacementName(s.Node.Name, key)]
}
