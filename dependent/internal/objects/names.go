package objects

// Everything in this file is stored in users' clusters, and can never change.

const (
	// OwnerUIDSuffix is the longest of the suffixes that follow a workflow's name.
	OwnerUIDSuffix = ".owner-uid"
	// RecordSuffix ends the name of the annotation that a workflow keeps on an owner.
	RecordSuffix = ".record"

	ownerSuffix = ".owner"

	// handoverManager holds a replicas field that a workflow has stopped applying.
	handoverManager = "kubewait-handover"
)

// Names are those under which one workflow writes to the cluster.
type Names struct {
	FieldManager string
	// Finalizer is on the owner, and on a Job with a TTL until its end is recorded.
	Finalizer string
	// RecordAnnotation is on the owner. The rest are on the workflow's objects.
	RecordAnnotation string

	ownerUIDLabel, stepLabel string

	ownerAnnotation    string
	objectAnnotation   string // names the object itself, which a copy gets wrong
	appliedAnnotation  string // the hash of what was applied; never on a Secret
	retainedAnnotation string
	positionAnnotation string // under OneAtATime
	stateAnnotation    string // on a Job
}

// NamesOf derives the names from that of a workflow.
func NamesOf(workflow string) *Names {
	return &Names{
		FieldManager:       workflow,
		Finalizer:          workflow,
		RecordAnnotation:   workflow + RecordSuffix,
		ownerUIDLabel:      workflow + OwnerUIDSuffix,
		stepLabel:          workflow + ".step",
		ownerAnnotation:    workflow + ownerSuffix,
		objectAnnotation:   workflow + ".object",
		appliedAnnotation:  workflow + ".applied",
		retainedAnnotation: workflow + ".retained",
		positionAnnotation: workflow + ".position",
		stateAnnotation:    workflow + ".state",
	}
}
