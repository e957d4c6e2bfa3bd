package record

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubewait/kubewait/dependent/internal/marks"
)

// maxEarlierOwners is how many restores back an owner's objects and Jobs are recognised.
const maxEarlierOwners = 8

// Restore is what is known of an owner that was created with an earlier owner's record. It is zero for any other.
type Restore struct {
	// Earlier has the owners of this name that the record has belonged to, the latest last.
	Earlier []EarlierOwner `json:"earlier"`
	Stage   RestoreStage   `json:"stage,omitempty"`
	// Void has the steps whose finished work from before the last restore does not count.
	Void []string `json:"void,omitempty"`
	// Checked has the steps whose claims or volumes have all come back, until the Stage is empty.
	Checked []string `json:"checked,omitempty"`
}

// An EarlierOwner had the present one's kind and name.
type EarlierOwner struct {
	Namespace string    `json:"namespace,omitempty"`
	UID       types.UID `json:"uid"`
}

// A RestoreStage says what is yet to be found out about the finished work. It is empty once nothing is.
type RestoreStage string

const (
	// RestoreUnchecked lasts until the earlier owner's objects have been looked for.
	RestoreUnchecked RestoreStage = "unchecked"
	// RestoreApplying lasts until the workflow is first ready. Until then a claim may turn out to be missing.
	RestoreApplying RestoreStage = "applying"
)

// EarlierOwners returns those of Earlier, given the present owner.
func (r *Restore) EarlierOwners(present marks.Owner) (owners []marks.Owner) {
	for _, earlier := range r.Earlier {
		present.Namespace, present.UID = earlier.Namespace, earlier.UID
		owners = append(owners, present)
	}
	return owners
}

// VoidWork forgets what a Do step or a step of Jobs has finished, once for each restore. names are the step's present
// one, and then its former ones.
func (r *Record) VoidWork(names []string) {
	if slices.Contains(r.Restore.Void, names[0]) {
		return
	}
	r.Restore.Void = append(r.Restore.Void, names[0])
	delete(r.Done, names[0])
	maps.DeleteFunc(r.Jobs, func(_ string, end JobEnd) bool { return slices.Contains(names, end.Step) })
}

// validRestore returns the owner's Restore, given a record that has its name.
func validRestore(w *Workflow, stored Record, owner marks.Owner) Restore {
	r := Restore{Earlier: stored.Restore.Earlier, Void: w.presentNames(stored.Restore.Void)}
	if stage := stored.Restore.Stage; stage == RestoreUnchecked || stage == RestoreApplying {
		r.Stage, r.Checked = stage, w.presentNames(stored.Restore.Checked)
	}
	if stored.UID != owner.UID && isUID(stored.UID) {
		last := EarlierOwner{namespaceOf(stored, owner), stored.UID}
		r = Restore{Earlier: append(r.Earlier, last), Stage: RestoreUnchecked}
	}
	r.Earlier = slices.DeleteFunc(r.Earlier, func(e EarlierOwner) bool {
		return !isUID(e.UID) || e.UID == owner.UID || len(validation.IsValidLabelValue(e.Namespace)) > 0
	})
	if len(r.Earlier) == 0 {
		return Restore{}
	}
	r.Earlier = r.Earlier[max(len(r.Earlier)-maxEarlierOwners, 0):]
	return r
}

func isUID(uid types.UID) bool {
	return uid != "" && len(validation.IsValidLabelValue(string(uid))) == 0
}

// namespaceOf returns that of the owner that has written the record. An early one does not say.
func namespaceOf(stored Record, owner marks.Owner) string {
	if namespace, _, isNamed := strings.Cut(stored.Owner, "/"); isNamed {
		return namespace
	}
	return owner.Namespace
}
