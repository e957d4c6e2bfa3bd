package watch

import "github.com/kubewait/kubewait/internal/feed"

// WaitState is where the wait stands that a read is for. It says what a wrong verdict from memory would cost.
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

// verdictFacts has everything that decides whether a verdict from memory needs the API server's confirmation.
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
	// feed is the state of the feed that the read depends on.
	feed feed.State
	// mayUseKnown is set if the wait is met already, and so may go by what was known before a break.
	mayUseKnown bool
}

// confirmation is what a verdict from memory needs of the API server.
type confirmation int

const (
	noConfirmation confirmation = iota
	// comparison looks for a Transform. If its request fails, the verdict stands for now.
	comparison
	// sharedRead needs a request, but one that another owner has just made will do.
	sharedRead
	// ownRead needs a request that begins after the check.
	ownRead
)

// neededConfirmation is the one place that says when a verdict from memory needs the API server.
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
