package waittest

import (
	"fmt"
	"sync"

	"github.com/kubewait/kubewait/internal/apirequest"
)

// faultKind is what a sweep does to the operator at a write.
type faultKind int

const (
	killBefore faultKind = iota
	killAfter
	lag
)

// plannedFault counts the writes of one run, and picks the one to disturb.
type plannedFault struct {
	kind faultKind
	// write counts from 1. Zero disturbs none.
	write int

	mu     sync.Mutex
	writes int
	// action describes the disturbed write, once it has come.
	action   string
	disarmed bool
}

// String is the name of the run's subtest.
func (f *plannedFault) String() string {
	return fmt.Sprint([...]string{killBefore: "before", killAfter: "after", lag: "from"}[f.kind], " write ", f.write)
}

// isDueAt counts a write, and reports whether it is the one.
func (f *plannedFault) isDueAt(request apirequest.Request) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.disarmed || request.Resource == "events" {
		return false
	}
	f.writes++
	if f.writes == f.write {
		f.action = request.Action()
	}
	return f.writes == f.write
}

// disarm ends the count with the run, since nothing would check a later fault.
func (f *plannedFault) disarm() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.disarmed = true
}

func (f *plannedFault) writesSeen() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.writes
}

// whatHappened is empty if the run did not get as far as the write.
func (f *plannedFault) whatHappened() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.action == "":
		return ""
	case f.kind == lag:
		return fmt.Sprintf("the operator's cache lagged %v: %s", f, f.action)
	}
	return fmt.Sprintf("the operator was killed %v: %s", f, f.action)
}
