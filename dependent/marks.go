package dependent

// Everything here is stored in users' clusters, and can never change.
const (
	ownerUIDSuffix = ".owner-uid"
	stepSuffix     = ".step"
	ownerSuffix    = ".owner"
	retainedSuffix = ".retained"
	stateSuffix    = ".state"
	recordSuffix   = ".record"
)

// marks are the names under which one workflow writes to the cluster.
type marks struct {
	manager   string // the field manager
	finalizer string // on the owner, and on a Job with a TTL until its end is recorded

	ownerUID, step  string // labels on dependents
	owner, retained string // annotations on dependents
	state           string // annotation on Jobs
	record          string // annotation on the owner
}

func marksOf(name string) marks {
	return marks{
		manager:   name,
		finalizer: name,
		ownerUID:  name + ownerUIDSuffix,
		step:      name + stepSuffix,
		owner:     name + ownerSuffix,
		retained:  name + retainedSuffix,
		state:     name + stateSuffix,
		record:    name + recordSuffix,
	}
}
