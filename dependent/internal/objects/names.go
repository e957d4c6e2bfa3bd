package objects

import "strings"

// Everything in this file is stored in users' clusters, and can never change.

const (
	// OwnerUIDSuffix is the longest of the suffixes that follow a workflow's name.
	OwnerUIDSuffix = ".owner-uid"

	ownerSuffix = ".owner"

	// handoverManager holds a replicas field that a workflow has stopped applying.
	handoverManager = "kubewait-handover"
)

// Names are those under which one workflow writes to its objects.
type Names struct {
	// workflow is the field manager, and the finalizer of a Job with a TTL.
	workflow string

	OwnerUIDLabel, StepLabel string

	ownerAnnotation    string
	objectAnnotation   string // names the object itself, which a copy gets wrong
	appliedAnnotation  string // the hash of what was applied; never on a Secret
	fieldsAnnotation   string // the hashes of those applied fields that may be immutable
	retainedAnnotation string
	positionAnnotation string // under OneAtATime
	changedAnnotation  string // under OneAtATime, until the object's controller has reacted
	stateAnnotation    string // on a Job
	inputsAnnotation   string // under RestartOn
	restartAnnotation  string // on a Pod template, once an input has changed
}

// NamesOf derives the names from that of a workflow.
func NamesOf(workflow string) *Names {
	return &Names{
		workflow:           workflow,
		OwnerUIDLabel:      workflow + OwnerUIDSuffix,
		StepLabel:          workflow + ".step",
		ownerAnnotation:    workflow + ownerSuffix,
		objectAnnotation:   workflow + ".object",
		appliedAnnotation:  workflow + ".applied",
		fieldsAnnotation:   workflow + ".fields",
		retainedAnnotation: workflow + ".retained",
		positionAnnotation: workflow + ".position",
		changedAnnotation:  workflow + ".changed",
		stateAnnotation:    workflow + ".state",
		inputsAnnotation:   workflow + ".inputs",
		restartAnnotation:  workflow + ".restart",
	}
}

// isMark reports whether key is that of one of the workflow's labels or annotations on an object.
func (n *Names) isMark(key string) bool {
	switch suffix, isOurs := strings.CutPrefix(key, n.workflow); suffix {
	case OwnerUIDSuffix, ownerSuffix, ".step", ".object", ".applied", ".fields", ".retained", ".position", ".changed", ".state", ".inputs":
		return isOurs
	}
	return false
}
