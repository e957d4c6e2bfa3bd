package events

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Unsent is what a pass has to tell of its steps, besides their changes. The zero value has nothing.
type Unsent struct {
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
func (u *Unsent) Add(other *Unsent) {
	u.notices, u.kept = append(u.notices, other.notices...), append(u.kept, other.kept...)
	u.givenUp = append(u.givenUp, other.givenUp...)
}

// AddNotice says that a step leaves something in place. The format continues a sentence that starts with
// the step. A process tells that once for each topic and step.
func (u *Unsent) AddNotice(topic, step, format string, args ...any) {
	u.notices = append(u.notices, notice{topic + " " + step, "Step " + step + " " + fmt.Sprintf(format, args...)})
}

// AddKept says that a step leaves an object in place. That is told once for each time that the object leaves its step.
func (u *Unsent) AddKept(step string, kind schema.GroupKind, key client.ObjectKey, reason string) {
	u.kept = append(u.kept, keptObject{objectID{kind, key}, step, reason})
}

// AddGivenUp says that an OnDelete step has just been given up.
func (u *Unsent) AddGivenUp(step, message string) {
	u.givenUp = append(u.givenUp, "Step "+step+" is given up, and teardown goes on without it: "+message)
}
