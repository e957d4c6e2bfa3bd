package histories

import (
	"fmt"
	"strings"
)

type promise string

const (
	restartsChangeNothing promise = "a restart changes nothing"
	nothingIsLost         promise = "nothing is deleted that is wanted, or that holds data without consent"
	objectsAreLeftAlone   promise = "nothing is written that the workflow has to leave as it is"
	readyIsTrue           promise = "Ready=True means that every object is as desired and ready"
	orderHolds            promise = "steps run in order, and are deleted in reverse"
	membersTakeTurns      promise = "members change and leave one at a time"
	deletionsAreAsAsked   promise = "an object is deleted in the way that its step says"
	timesAreKept          promise = "no deadline, attempt or stable period comes early"
	pacedStepsDoNotWatch  promise = "the objects of a paced step are not watched"
	teardownIsExact       promise = "teardown ends, and leaves only what was retained"
	workflowSettles       promise = "the workflow carries out the spec and settles"
	workIsDoneOnce        promise = "finished work is not done again"
	podsRestartForACause  promise = "Pods restart when what they depend on changes, and only then"
	planIsTrue            promise = "Plan says what the passes then do"
	historyCanBePlayed    promise = "the history can be played"
)

// A fault is a promise that was broken during an event.
type fault struct {
	promise promise
	event   int
	detail  string
	log     operatorLog
}

func (f *fault) Error() string {
	return fmt.Sprintf("event %d breaks the promise that %s:\n%s", f.event, f.promise, f.detail)
}

type operatorLog func(parts ...string) []string

func (l operatorLog) String() string { return strings.Join(l(), "\n") }

// broke returns a fault that the run has yet to place in its history.
func broke(p promise, format string, args ...any) *fault {
	return &fault{promise: p, detail: fmt.Sprintf(format, args...)}
}

// place gives a fault the run's log, and the event that is being played.
func (r *run) place(found *fault) *fault {
	found.event, found.log = int(r.event.Load()), r.log.Lines
	return found
}

// report is for a fault that the operator's goroutines find.
func (r *run) report(p promise, format string, args ...any) { r.reportIfAny(broke(p, format, args...)) }

func (r *run) reportIfAny(found *fault) {
	if found != nil && r.fault.CompareAndSwap(nil, found) {
		r.log.Logger().Info("FAULT", "detail", found.detail)
	}
}
