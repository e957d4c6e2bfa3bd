package watch

import "github.com/kubewait/kubewait/internal/feed"

// WaitState is what a wait makes of a verdict.
type WaitState struct {
	// IsMet is set if the wait is met, and so may stay met while a feed is broken.
	IsMet bool
	// IsFinal is set for the check that decides a timeout.
	IsFinal bool
	// MayUndoMet is set if the wait was met, or if a failed check has since hidden what it was.
	MayUndoMet bool
	// MayUndoAnothersMet is set if the owner shows the wait as met, and this process last found it unmet.
	MayUndoAnothersMet bool
	// IsResumed is set for this process's first check of a wait that another has left unmet.
	IsResumed bool
	// IsAlternative is set where the wait can be met while this subject is not.
	IsAlternative bool
}

// verdictFacts is all that decides whether a verdict from memory will do.
type verdictFacts struct {
	WaitState
	last  lastRead
	isMet bool
	// dependsOnAbsence is set if an object that no event has told of yet would make it unmet.
	dependsOnAbsence bool
	// isRemote is set for another cluster, whose cache cannot say that it is out of reach.
	isRemote bool
	// changedSinceStart is set for an object that is newer than this process's cache.
	changedSinceStart bool
	// feed is the state of the one that the read depends on, and mayUseKnown is set if the wait is met already.
	feed        feed.State
	mayUseKnown bool
}

// confirmation is what a verdict from memory needs of the API server.
type confirmation int

const (
	noConfirmation confirmation = iota
	// comparison looks for a Transform. If its request fails, the verdict stands for now.
	comparison
	// sharedRead needs an answer, but one that another owner has just had will do.
	sharedRead
	// ownRead needs an answer that is newer than the check.
	ownRead
)

func (s verdictFacts) neededConfirmation() confirmation {
	switch {
	case s.feed == feed.Broken:
		return noConfirmation
	case s.feed == feed.Overdue, s.feed == feed.Recovered && s.isMet && !s.mayUseKnown:
		return ownRead
	case s.isRemote, s.isMet && s.dependsOnAbsence:
		return ownRead
	case s.isMet && s.last == notRead && s.changedSinceStart:
		return comparison
	case s.isMet:
		return noConfirmation
	case s.IsFinal: // It would time the wait out.
		return ownRead
	case s.MayUndoAnothersMet: // Another leader may have seen a change that no event has told of yet.
		return ownRead
	case s.MayUndoMet && (!s.IsAlternative || s.last != readUnmet): // It would undo a met wait.
		return sharedRead
	case s.last == notRead && !s.IsResumed: // It would begin the wait.
		return comparison
	}
	return noConfirmation
}
