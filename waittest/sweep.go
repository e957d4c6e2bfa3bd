package waittest

import (
	"context"
	"slices"
	"sync"
	"testing"
)

// SweepOption adjusts [KillAtEachWrite] and [LagAtEachWrite].
type SweepOption func(*sweep)

// Parallel lets n runs of the scenario go on at once. The default is 1. Use it when
// runs share nothing, such as a fake cloud or a cluster-scoped object. It takes
// effect only under a *testing.T.
func Parallel(n int) SweepOption { return func(s *sweep) { s.parallel = n } }

// Sample makes only n of the runs that disturb the operator, spread evenly over its writes.
// Use it for a quick test of a long scenario. Zero, the default, makes every run.
func Sample(n int) SweepOption { return func(s *sweep) { s.sample = n } }

// SameEndState fails a run that leaves other objects in [Operator.Namespace] than an
// undisturbed run does. The failure names the write, the object and the field.
//
// The scenario is run undisturbed twice, and what differs between those two runs is
// ignored, such as UIDs, generated names and random passwords. So are Events, times,
// and what only counts writes: resourceVersion, generation and managedFields. The state
// is read once the scenario has returned and the operator has stopped writing, and a
// difference counts only if it stays for five seconds.
//
// Each of ignore is the path of a field that is left out in every object, and in the states of [Also], with
// all below it. Give "spec.ports" for a list in random order. A path with no index, such as
// "spec.containers.env", stands for all items of its lists.
func SameEndState(ignore ...string) SweepOption {
	return func(s *sweep) { s.comparesEndState, s.ignored = true, append(s.ignored, ignore...) }
}

// Also has [SameEndState] compare something besides the cluster, such as a fake cloud's resources. Call
// it in a scenario, with the t that it is given. state is called several times after the scenario has
// returned, before its cleanups, and is compared as JSON, so only exported fields count. A failure gives
// the name. Outside a sweep it does nothing.
func Also(t testing.TB, name string, state func() any) {
	t.Helper()
	if name == "" || state == nil {
		t.Fatal("waittest: Also needs a name and a function")
	}
	if run, isSwept := t.(*scenarioRun); isSwept {
		run.addOutsideState(outsideState{name, state})
	}
}

// KillAtEachWrite runs the scenario once undisturbed, and then twice for each write
// that its operator makes. One run kills the operator before the server has that
// write, and the other before the reply is back. The operator is started again, and
// the scenario goes on. Events do not count as writes. The sweep ends at the first
// run that fails, and names its write.
//
// The scenario calls [Start] with the t that it is given, takes an object through
// its life, and asserts what must hold whatever happens. Call [Operator.Settles]
// before the last assertions, so that an operator that was killed at its last write
// has run again.
//
// A killed operator reaches the API server no more, and its context ends. Its
// goroutines run on until they return, so pass the context to any outside system.
func KillAtEachWrite(t testing.TB, scenario func(t testing.TB), opts ...SweepOption) {
	t.Helper()
	newSweep(t, scenario, opts, killBefore, killAfter).run()
}

// LagAtEachWrite runs the scenario once undisturbed, and then once for each write that
// its operator makes. From that write on, every watch that the operator has of the written
// kind is held back, so that its caches show neither the write nor any later change.
//
// The operator's objects are then reconciled again, as any event or requeue could have
// them be. A second after the next reconcile has begun, and after three at the latest,
// the events are delivered in order. [Operator.Settles] waits for that. The scenario
// and the end of the sweep are as for [KillAtEachWrite].
func LagAtEachWrite(t testing.TB, scenario func(testing.TB), opts ...SweepOption) {
	t.Helper()
	newSweep(t, scenario, opts, lag).run()
}

type sweep struct {
	t        testing.TB
	scenario func(testing.TB)
	// kinds has the faults to bring about at each write, each in a run of its own.
	kinds            []faultKind
	parallel         int
	sample           int
	comparesEndState bool
	ignored          []string
}

func newSweep(t testing.TB, scenario func(testing.TB), opts []SweepOption, kinds ...faultKind) *sweep {
	t.Helper()
	s := &sweep{t: t, scenario: scenario, kinds: kinds, parallel: 1}
	for _, opt := range opts {
		if opt == nil {
			t.Fatal("waittest: an option is nil: leave it out")
		}
		opt(s)
	}
	if scenario == nil {
		t.Fatal("waittest: the scenario is nil: pass a function that calls waittest.Start")
	}
	if s.parallel < 1 {
		t.Fatalf("waittest: Parallel is %d: pass 1 or more", s.parallel)
	}
	if s.sample < 0 {
		t.Fatalf("waittest: Sample is %d: pass 1 or more, or 0 for every run", s.sample)
	}
	for i, path := range s.ignored {
		if s.ignored[i] = fieldPath(path); s.ignored[i] == "." {
			t.Fatalf("waittest: SameEndState cannot ignore %q: pass a path such as \"spec.ports\"", path)
		}
	}
	return s
}

func (s *sweep) run() {
	s.t.Helper()
	writes, firstState := s.runUndisturbed()
	if s.t.Failed() {
		return
	}
	if writes == 0 {
		s.t.Fatal("waittest: the scenario's operator made no write: call waittest.Start with the scenario's own t, and wait for the operator's work")
	}
	check := func(*scenarioRun) {}
	if s.comparesEndState {
		_, secondState := s.runUndisturbed()
		check = baseline{firstState, secondState}.check
	}
	if s.sample > 0 {
		s.runEach(spread(s.faultsAt(1, writes), s.sample), check)
		return
	}
	// A run can make more writes than the first did, so go on until one falls short.
	for first, last := 1, writes; ; first, last = last+1, last+1 {
		faults := s.faultsAt(first, last)
		s.runEach(faults, check)
		reachedLast := slices.ContainsFunc(faults, func(fault *plannedFault) bool { return fault.writesSeen() >= last })
		if !reachedLast || s.t.Failed() {
			return
		}
	}
}

// runUndisturbed returns no state unless the sweep compares it.
func (s *sweep) runUndisturbed() (writes int, state endState) {
	none := &plannedFault{}
	s.runScenario(s.t, none, func(run *scenarioRun) {
		if s.comparesEndState {
			state = readSteadyState(run)
		}
	})
	return none.writesSeen(), state
}

func (s *sweep) faultsAt(first, last int) []*plannedFault {
	var faults []*plannedFault
	for write := first; write <= last; write++ {
		for _, kind := range s.kinds {
			faults = append(faults, &plannedFault{kind: kind, write: write})
		}
	}
	return faults
}

// spread cuts the faults into n stretches, and picks the middle one of each.
func spread(faults []*plannedFault, n int) []*plannedFault {
	picked := make([]*plannedFault, min(n, len(faults)))
	for i := range picked {
		picked[i] = faults[(2*i+1)*len(faults)/(2*len(picked))]
	}
	return picked
}

// runEach runs the scenario for each fault, and starts no more after a failure.
func (s *sweep) runEach(faults []*plannedFault, check func(*scenarioRun)) {
	var running sync.WaitGroup
	slots := make(chan struct{}, s.parallel)
	parent, hasSubtests := s.t.(*testing.T)
	for _, fault := range faults {
		slots <- struct{}{}
		if s.t.Failed() {
			break
		}
		if !hasSubtests {
			s.runScenario(s.t, fault, check)
			<-slots
			continue
		}
		running.Go(func() {
			defer func() { <-slots }()
			parent.Run(fault.String(), func(t *testing.T) { s.runScenario(t, fault, check) })
		})
	}
	running.Wait()
}

// runScenario calls atEnd after a scenario that has passed, while its operators still run.
func (s *sweep) runScenario(t testing.TB, fault *plannedFault, atEnd func(*scenarioRun)) {
	ctx, cancel := context.WithCancel(context.Background())
	run := &scenarioRun{TB: t, ctx: ctx, fault: fault, ignored: s.ignored}
	defer func() {
		if happened := fault.whatHappened(); happened != "" {
			t.Logf("waittest: %s", happened)
		}
	}()
	defer run.cleanUp()
	defer cancel()
	defer fault.disarm()
	s.scenario(run)
	if !t.Failed() {
		atEnd(run)
	}
}
