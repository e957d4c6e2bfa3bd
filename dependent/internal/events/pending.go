package events

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Pending is what a pass has to tell of its steps, besides their changes. The zero value has nothing.
type Pending struct {
	notices []notice
	kept    []keptObject
	givenUp []string
}

type notice struct{ topic, message string }

type keptObject struct {
	objectID
	step, reason string
}

type objectID struct {
	kind schema.GroupKind
	key  client.ObjectKey
}

// Add adds what else is pending.
func (p *Pending) Add(other *Pending) {
	p.notices, p.kept = append(p.notices, other.notices...), append(p.kept, other.kept...)
	p.givenUp = append(p.givenUp, other.givenUp...)
}

// AddNotice says that a step leaves something in place. The format continues a sentence that starts with
// the step. A process tells that once for each topic and step.
func (p *Pending) AddNotice(topic, step, format string, args ...any) {
	p.notices = append(p.notices, notice{topic + " " + step, "Step " + step + " " + fmt.Sprintf(format, args...)})
}

// AddKept says that a step leaves an object in place. That is told once for each time that the object leaves its step.
func (p *Pending) AddKept(step string, kind schema.GroupKind, key client.ObjectKey, reason string) {
	p.kept = append(p.kept, keptObject{objectID{kind, key}, step, reason})
}

// AddGivenUp says that an OnDelete step has just been given up.
func (p *Pending) AddGivenUp(step, message string) {
	p.givenUp = append(p.givenUp, "Step "+step+" is given up, and teardown goes on without it: "+message)
}
