package histories

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A history is the life of one owner. Whatever is cut from it, the rest can still be played.
type history struct {
	settings []setting
	// steps come after those that they need.
	steps []step
	// The owner is created with the spec of the first event.
	events []event
	ending ending
}

type setting string

const (
	pruneUndeclared  setting = "PruneUndeclared"
	onlyHoldingSteps setting = "OnlyHoldingSteps"
	storeAnnotation  setting = "StoreAnnotation"
)

// A stepID is one capital letter. It is the step's first name, and begins each later one.
type stepID string

type step struct {
	id       stepID
	kind     kind
	builders []builder
	needs    []need
}

type builder string

const (
	includeWhen    builder = "IncludeWhen"
	retain         builder = "Cleanup(Retain)"
	garbageCollect builder = "Cleanup(GarbageCollect)"
	allowDataLoss  builder = "AllowDataLoss"
	oneAtATime     builder = "OneAtATime"
	replace        builder = "Replace"
)

func (s step) has(b builder) bool { return slices.Contains(s.builders, b) }

// A need is an edge of the graph. It is a plain After unless the earlier step can be switched off.
type need struct {
	step stepID
	// survives chooses AfterIfIncluded over Requires.
	survives  bool
	restartOn bool
}

// An event is either some changes of the spec, or one change of another sort.
type event struct {
	changes []change
	restart restart
}

type change struct {
	verb   verb
	object objectID
	step   stepID
}

type verb string

const (
	put       verb = "put"
	edit      verb = "edit"
	drop      verb = "drop"
	switchOff verb = "switch off"
	switchOn  verb = "switch on"
	pause     verb = "pause"
	resume    verb = "resume"

	rename verb = "release that renames"
	retire verb = "release that drops"

	failFunction    verb = "fail the function of"
	failIncludeWhen verb = "fail the IncludeWhen of"
	mend            verb = "mend all functions"

	startWebhook  verb = "start the webhook"
	editByWebhook verb = "have a webhook rewrite"
	editByHand    verb = "hand-edit"
	deleteByHand  verb = "hand-delete"
	replaceOwner  verb = "drop the owner's annotations"
)

func (v verb) changesSpec() bool {
	return slices.Contains([]verb{put, edit, drop, switchOff, switchOn, pause, resume}, v)
}

func (v verb) isRelease() bool { return v == rename || v == retire }

func (v verb) causesDrift() bool { return v == editByWebhook || v == editByHand || v == deleteByHand }

func (e event) has(matches func(verb) bool) bool {
	return slices.ContainsFunc(e.changes, func(c change) bool { return matches(c.verb) })
}

// A restart says what becomes of the operator during an event. The zero value is nothing.
type restart struct {
	// down stops it before the event, and starts it afterwards.
	down bool
	// killAtWrite kills it once the server has carried out that many of its writes, or else
	// when it has settled.
	killAtWrite int
}

// An ending has two parts. The owner is deleted while backups and failing functions hold its
// teardown, and then they all let it go on.
type ending struct {
	policy            metav1.DeletionPropagation
	deletion, release restart
}

// mayGoUnseen reports whether the garbage collector may finish its part of the deletion before
// the operator has stored the policy. Orphaning and foreground deletion then look alike.
func (e ending) mayGoUnseen() bool {
	return e.policy != metav1.DeletePropagationBackground && e.deletion != restart{}
}

func (h history) has(s setting) bool { return slices.Contains(h.settings, s) }

func (h history) clone() history {
	h.settings, h.steps, h.events = slices.Clone(h.settings), slices.Clone(h.steps), slices.Clone(h.events)
	for i, s := range h.steps {
		h.steps[i].builders, h.steps[i].needs = slices.Clone(s.builders), slices.Clone(s.needs)
	}
	for i, e := range h.events {
		h.events[i].changes = slices.Clone(e.changes)
	}
	return h
}

func (h history) withoutRestarts() history {
	h = h.clone()
	for i := range h.events {
		h.events[i].restart = restart{}
	}
	h.ending = ending{policy: h.ending.policy}
	return h
}

func (h history) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "settings: %v\n", h.settings)
	first := newModel(h)
	for _, s := range h.steps {
		fmt.Fprintf(&text, "step %s: %s %v", s.id, s.kind, s.builders)
		for _, n := range s.needs {
			fmt.Fprintf(&text, " %s(%s)", first.edge(n), n.step)
			if n.restartOn {
				fmt.Fprintf(&text, " RestartOn(%s)", n.step)
			}
		}
		text.WriteString("\n")
	}
	for i, e := range h.events {
		var changes []string
		if i == 0 {
			changes = append(changes, "create the owner")
		}
		for _, c := range e.changes {
			changes = append(changes, c.String())
		}
		fmt.Fprintf(&text, "%2d. %s%s\n", i, strings.Join(changes, ", "), e.restart)
	}
	fmt.Fprintf(&text, "%2d. delete the owner: %s%s\n", len(h.events), h.ending.policy, h.ending.deletion)
	fmt.Fprintf(&text, "%2d. resume, mend all functions and let backups finish%s\n", len(h.events)+1, h.ending.release)
	return text.String()
}

func (c change) String() string {
	if c.verb == put {
		return fmt.Sprintf("put %s in %s", c.object, c.step)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s%s", c.verb, c.object, c.step))
}

func (r restart) String() string {
	switch {
	case r.down:
		return " (while the operator is down)"
	case r.killAtWrite > 0:
		return fmt.Sprintf(" (the operator is killed at write %d)", r.killAtWrite)
	default:
		return ""
	}
}
