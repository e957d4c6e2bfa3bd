package dependent

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
)

// What a replaced object leaves to its successor ends up in an object, so it is not in the record, which
// the owner's editors can write. It is a condition, for as long as the replacement takes.
const (
	replacingSuffix = ".replacing"
	reasonReplacing = "Replacing"
)

// replacements has what each replaced object has left, by "STEP namespace/name".
type replacements map[string]objects.Carried

func (w *workflow) replacingCondition() string { return w.config.Name + replacingSuffix }

func (w *workflow) decodeReplacements(text string) replacements {
	var stored replacements
	if text == "" || json.Unmarshal([]byte(text), &stored) != nil {
		return nil
	}
	present := replacements{}
	for name, carried := range stored {
		step, key, _ := strings.Cut(name, " ")
		if n := w.graph.byName[step]; n != nil {
			present[n.name+" "+key] = carried
		}
	}
	return present
}

// Carried implements objects.Owner.
func (o *ownerClient) Carried(step string, key client.ObjectKey) objects.Carried {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.replacing) == 0 {
		return objects.Carried{}
	}
	return o.replacing[step+" "+key.String()]
}

// Carry implements objects.Owner.
func (o *ownerClient) Carry(step string, key client.ObjectKey, carried objects.Carried) (isStored bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	name := step + " " + key.String()
	if o.replacing == nil {
		o.replacing = replacements{}
	}
	o.replacing[name] = carried
	isStored = reflect.DeepEqual(o.workflow.decodeReplacements(o.pass.Stored(o.workflow.replacingCondition()).Text)[name], carried)
	if !isStored { // A predicate may drop the event of the status write.
		o.wakeAfter(shortly)
	}
	return isStored
}

// saveReplacements drops those of the steps that are through, and adds the rest to the status write.
func (p *pass) saveReplacements() {
	name, left := p.workflow.replacingCondition(), p.owner.replacing
	maps.DeleteFunc(left, func(entry string, _ objects.Carried) bool {
		step, _, _ := strings.Cut(entry, " ")
		r := p.runOf(p.workflow.graph.byName[step])
		return r.isApplied || r.standing == excluded
	})
	switch {
	case len(left) > 0:
		text, _ := json.Marshal(left) // Strings and numbers always encode.
		// A new reason is written at once, and a new text only after a while.
		p.engine.Block(name, reasonReplacing+objects.ShortHash(text), string(text))
	case left != nil:
		p.waits.Remove(name)
	}
}
