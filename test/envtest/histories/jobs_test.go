package histories

import "maps"

// removedJobs has the finished Jobs that a CreateOnly step had when they were deleted, and that are still missing.
// Such a Job need not run again. The value is set if it must not: it has been that step's, under CreateOnly, ever
// since.
type removedJobs map[objectID]bool

func (removed removedJobs) has(o objectID) bool {
	_, has := removed[o]
	return has
}

// afterEvent returns the Jobs once the event has taken the model from earlier to m.
func (removed removedJobs) afterEvent(earlier, m model) removedJobs {
	next := removedJobs{}
	for o, mustNotRun := range removed {
		id := placeOf(m.spec, o)
		keepsItsNames := len(m.formerNames[id]) >= len(earlier.formerNames[id])
		isSameStep := id == placeOf(earlier.spec, o) && !m.retired[id] && keepsItsNames
		next[o] = mustNotRun && isSameStep && m.step(id).has(createOnly)
	}
	return next
}

// afterSettling returns the Jobs once the workflow has gone from before to w.
func (removed removedJobs) afterSettling(before snapshot, w situation) removedJobs {
	next := maps.Clone(removed)
	for o, stored := range before.objects {
		holder, isDeclared := w.holderOf(stored)
		if o.kind() == jobs && isDeclared && holder.has(createOnly) {
			next[o] = placeOf(w.spec, o) == holder.id
		}
	}
	for o := range w.now.objects {
		delete(next, o)
	}
	return next
}
