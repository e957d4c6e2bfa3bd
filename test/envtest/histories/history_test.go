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
	// steps are those of the first release. Each comes after those that it needs.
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
	id   stepID
	kind kind
	uses []use
}

// An event is some changes of the spec, a release, or one change of another sort.
type event struct {
	changes []change
	restart restart
}

type change struct {
	verb   verb
	object objectID
	step   stepID
	use    use
}

type verb string

// Changes of the spec.
const (
	put  verb = "put"
	edit verb = "edit"
	// reshape changes an immutable field if the object has one, and the next reshape changes it back.
	reshape    verb = "reshape"
	drop       verb = "drop"
	switchOff  verb = "switch off"
	switchOn   verb = "switch on"
	deactivate verb = "deactivate"
	activate   verb = "activate"
	changeKey  verb = "change the key of"
	pause      verb = "pause"
	resume     verb = "resume"
)

// Releases.
const (
	addBuilder  verb = "release that adds"
	dropBuilder verb = "release that takes off"
	retire      verb = "release that drops"
)

// What holds a step until mend.
const (
	failFunction    verb = "fail the function of"
	failIncludeWhen verb = "fail the IncludeWhen of"
	holdChanges     verb = "have BeforeEachChange hold"
	// markUnwell adds the label that the conditions of ReadyWhen and DeletedWhen reject.
	markUnwell   verb = "mark as unwell"
	addFinalizer verb = "add a finalizer to"
	mend         verb = "mend all functions and objects"
)

// What others do in the cluster.
const (
	startWebhook  verb = "start the webhook"
	editByWebhook verb = "have a webhook rewrite"
	editByHand    verb = "hand-edit"
	deleteByHand  verb = "hand-delete"
	// replaceOwner is kubectl replace, which drops the owner's annotations and finalizers.
	replaceOwner    verb = "replace the owner"
	removeFinalizer verb = "remove the owner's finalizer"
	// restoreOwner gives it a new UID and no status, and takes the references to it off its objects.
	restoreOwner verb = "restore the owner"
	plant        verb = "hand-create"
	// plantControlled gives the object a controller that lives.
	plantControlled verb = "hand-create for another owner"
	removePlanted   verb = "hand-delete, unless it is adopted,"
	uninstall       verb = "uninstall the kind of widgets"
	install         verb = "install the kind of widgets"
)

func (v verb) isOneOf(verbs ...verb) bool { return slices.Contains(verbs, v) }

func (v verb) changesSpec() bool {
	return v.isOneOf(put, edit, reshape, drop, switchOff, switchOn, deactivate, activate, changeKey, pause, resume)
}

func (v verb) isRelease() bool { return v.isOneOf(addBuilder, dropBuilder, retire) }

func (v verb) changesAnObject() bool {
	return v.isOneOf(editByWebhook, editByHand, deleteByHand, markUnwell, addFinalizer, plant, plantControlled,
		removePlanted)
}

func (v verb) changesInstallation() bool { return v.isOneOf(install, uninstall) }

// causesDrift reports whether a pass may rightly not have noticed the change yet.
func (v verb) causesDrift() bool { return v.changesAnObject() || v.changesInstallation() }

func (e event) includes(verbs ...verb) bool {
	return e.has(func(v verb) bool { return v.isOneOf(verbs...) })
}

// doesTo reports whether the event does one of these to the object.
func (e event) doesTo(o objectID, verbs ...verb) bool {
	return slices.ContainsFunc(e.changes, func(c change) bool { return c.object == o && c.verb.isOneOf(verbs...) })
}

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
	// isBusy has a new operator's worker held until the garbage collector has done its part.
	isBusy bool
	// isLetGo has the finalizer removed by hand, in place of the second part.
	isLetGo bool
}

// mayGoUnseen reports whether the operator may have to tell the policy from the objects.
func (e ending) mayGoUnseen() bool { return e.deletion != restart{} }

func (h history) has(s setting) bool { return slices.Contains(h.settings, s) }

func (h history) clone() history {
	h.settings, h.steps, h.events = slices.Clone(h.settings), slices.Clone(h.steps), slices.Clone(h.events)
	for i, s := range h.steps {
		h.steps[i].uses = slices.Clone(s.uses)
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
	h.ending = ending{policy: h.ending.policy, isLetGo: h.ending.isLetGo}
	return h
}

func (h history) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "settings: %v\n", h.settings)
	for _, s := range h.steps {
		fmt.Fprintf(&text, "step %s: %s %v\n", s.id, s.kind, s.uses)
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
	if h.ending.isBusy {
		text.WriteString("    meanwhile the operator has restarted, and its worker is busy\n")
	}
	if h.ending.isLetGo {
		text.WriteString("    then its finalizer is removed by hand\n")
	}
	fmt.Fprintf(&text, "%2d. resume, mend all and let backups finish%s\n", len(h.events)+1, h.ending.release)
	return text.String()
}

func (c change) String() string {
	switch c.verb {
	case put:
		return fmt.Sprintf("put %s in %s", c.object, c.step)
	case addBuilder, dropBuilder:
		return fmt.Sprintf("%s %s.%s", c.verb, c.step, c.use)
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
