package record

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/internal/text"
)

// Whoever may edit an owner may write its record. These bound what that can cost.
const (
	maxUndeclaredKinds = 16
	maxUndeclaredSteps = 256
	maxObjects         = 4096
	maxName            = 512
)

// validPart returns a new record, with as much of a stored one as is true of this owner and these steps, and is within
// the bounds. A field that it does not copy is lost.
func validPart(w *Workflow, stored Record, owner marks.Owner) *Record {
	r := &Record{Format: format, Owner: owner.Key().String(), UID: owner.UID}
	addValidSteps(w, r, stored.Steps)
	if isCopy := stored.Owner != "" && !strings.HasSuffix(stored.Owner, "/"+owner.Name); isCopy {
		return r
	}
	r.Restore = validRestore(w, stored, owner)
	for _, entry := range r.Steps {
		isOfStep := func(name string) bool { return name == entry.Name || w.presentName(name) == entry.Name }
		r.SetUnreferenced(entry.Name, slices.ContainsFunc(stored.Unreferenced, isOfStep))
	}
	r.Done, r.WasReady, r.Secrets = byPresentName(w, stored.Done), w.presentNames(stored.WasReady), map[string]string{}
	for name, digest := range stored.Secrets {
		if len(r.Secrets) < maxObjects && len(name)+len(digest) <= maxName {
			r.Secrets[name] = digest
		}
	}
	if stored.UID == owner.UID {
		r.Unstarted, r.TakenOver = w.presentNames(stored.Unstarted), byPresentName(w, stored.TakenOver)
	}
	hasRunAgain := func(name string) bool { return r.Has(Step{ExternalKind, name}) }
	r.Gone = slices.DeleteFunc(w.presentNames(stored.Gone), hasRunAgain)
	for name, end := range stored.Jobs {
		if rest, wasOwnersOwn := strings.CutPrefix(name, namespaceOf(stored, owner)+"/"); wasOwnersOwn {
			name = owner.Namespace + "/" + rest
		}
		if len(r.Jobs) < maxObjects && len(name)+len(end.Hash)+len(end.Step) <= maxName {
			r.setJob(name, end)
		}
	}
	if len(stored.Salt) <= validation.LabelValueMaxLength {
		r.Salt = stored.Salt
	}
	if t := stored.Teardown; t.UID == owner.UID {
		r.Teardown = Teardown{
			UID: t.UID, Stripped: text.Clip(t.Stripped, maxName),
			Finished: w.presentNames(t.Finished), GivenUp: w.presentNames(t.GivenUp), Retained: w.presentNames(t.Retained),
		}
		switch t.Cascade {
		case CascadeDelete, CascadeOrphan, CascadeUnseen:
			r.Teardown.Cascade = t.Cascade
		case strippedInFormat3:
			r.Teardown.Cascade = CascadeOrphan
		}
	}
	return r
}

// byPresentName returns the entries of the steps that are still declared.
func byPresentName(w *Workflow, stored map[string]string) map[string]string {
	valid := map[string]string{}
	for name, value := range stored {
		if present := w.presentName(name); present != "" && len(value) <= maxName {
			valid[present] = value
		}
	}
	return valid
}

// addValidSteps adds the declared steps under their present names, and as many others as the bounds allow.
func addValidSteps(w *Workflow, r *Record, stored stepList) {
	isInvalid := func(namespace string) bool {
		return namespace != EveryNamespace && len(validation.IsDNS1123Label(namespace)) > 0
	}
	undeclared, undeclaredKinds := 0, map[string]bool{}
	for _, entry := range stored {
		step, namespaces := entry.Step, slices.DeleteFunc(entry.namespaces, isInvalid)
		if declared := w.Find(step); declared != nil {
			if step.Kind != NoKind {
				r.Add(declared.Step, namespaces)
			}
			continue
		}
		_, hasObjects := step.ObjectKind()
		isValid := ValidateStepName(step.Name, w.Condition) == nil &&
			(hasObjects || step.Kind == ExternalKind || step.Kind == NoKind)
		hasRoom := undeclared < maxUndeclaredSteps &&
			(undeclaredKinds[step.Kind] || len(undeclaredKinds) < maxUndeclaredKinds)
		if isValid && hasRoom {
			undeclared, undeclaredKinds[step.Kind] = undeclared+1, true
			r.Add(step, namespaces)
		}
	}
}
