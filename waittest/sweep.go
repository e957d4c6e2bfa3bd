package waittest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/kubewait/kubewait/internal/apirequest"
)

// SweepOption adjusts [KillAtEachWrite].
type SweepOption func(*sweep)

// Parallel lets n runs of the scenario go on at once. The default is 1. Use it when
// runs share nothing, such as a fake cloud or a cluster-scoped object. It takes
// effect only under a *testing.T.
func Parallel(n int) SweepOption { return func(s *sweep) { s.parallel = n } }

// Sample makes only n of the runs that kill the operator, spread evenly over its writes.
// Use it for a quick test of a long scenario. Zero, the default, makes every run.
func Sample(n int) SweepOption { return func(s *sweep) { s.sample = n } }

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
	s := &sweep{t: t, scenario: scenario, parallel: 1}
	for _, opt := range opts {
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

	undisturbed := &plannedKill{}
	s.runScenario(t, undisturbed)
	if t.Failed() {
		return
	}
	writes, _ := undisturbed.result()
	if writes == 0 {
		t.Fatal("waittest: the scenario's operator made no write: call waittest.Start with the scenario's own t, and wait for the operator's work")
	}
	if s.sample > 0 {
		s.runEach(spread(killsAt(1, writes), s.sample))
		return
	}
	// A run can make more writes than the first did, so go on until one falls short.
	for first, last := 1, writes; ; first, last = last+1, last+1 {
		if reachedLast := s.killAt(first, last); !reachedLast || t.Failed() {
			return
		}
	}
}

type sweep struct {
	t        testing.TB
	scenario func(testing.TB)
	parallel int
	sample   int
}

// killAt makes the runs for a range of writes, and reports whether some run got as
// far as the last of them.
func (s *sweep) killAt(first, last int) (reachedLast bool) {
	kills := killsAt(first, last)
	s.runEach(kills)
	return slices.ContainsFunc(kills, func(kill *plannedKill) bool {
		writes, _ := kill.result()
		return writes >= last
	})
}

func killsAt(first, last int) []*plannedKill {
	var kills []*plannedKill
	for write := first; write <= last; write++ {
		kills = append(kills, &plannedKill{write: write}, &plannedKill{write: write, afterWrite: true})
	}
	return kills
}

// spread cuts the kills into n stretches, and picks the middle one of each.
func spread(kills []*plannedKill, n int) []*plannedKill {
	picked := make([]*plannedKill, min(n, len(kills)))
	for i := range picked {
		picked[i] = kills[(2*i+1)*len(kills)/(2*len(picked))]
	}
	return picked
}

// runEach runs the scenario for each kill, and starts no more after a failure.
func (s *sweep) runEach(kills []*plannedKill) {
	var running sync.WaitGroup
	slots := make(chan struct{}, s.parallel)
	parent, hasSubtests := s.t.(*testing.T)
	for _, kill := range kills {
		slots <- struct{}{}
		if s.t.Failed() {
			break
		}
		if !hasSubtests {
			s.runScenario(s.t, kill)
			<-slots
			continue
		}
		running.Go(func() {
			defer func() { <-slots }()
			parent.Run(kill.String(), func(t *testing.T) { s.runScenario(t, kill) })
		})
	}
	running.Wait()
}

func (s *sweep) runScenario(t testing.TB, kill *plannedKill) {
	ctx, cancel := context.WithCancel(context.Background())
	run := &scenarioRun{TB: t, ctx: ctx, kill: kill}
	defer func() {
		if _, killedAt := kill.result(); killedAt != "" {
			t.Logf("waittest: the operator was killed %v: %s", kill, killedAt)
		}
	}()
	defer run.cleanUp()
	defer cancel()
	defer kill.disarm()
	s.scenario(run)
}

// scenarioRun is the testing.TB of one run. It tells [Start] where to kill, and
// cleans up when the run ends, also where there are no subtests.
type scenarioRun struct {
	testing.TB
	ctx  context.Context
	kill *plannedKill

	mu       sync.Mutex
	cleanups []func()
}

func (r *scenarioRun) Context() context.Context { return r.ctx }

func (r *scenarioRun) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

// cleanUp runs every function, the last first, even if one of them ends the test.
func (r *scenarioRun) cleanUp() {
	r.mu.Lock()
	cleanups := r.cleanups
	r.cleanups = nil
	r.mu.Unlock()
	if len(cleanups) > 0 {
		defer r.cleanUp() // for those that these add
	}
	for _, f := range cleanups {
		defer f()
	}
}

// plannedKill counts the writes of one run, and picks the one to kill at.
type plannedKill struct {
	// write counts from 1. Zero kills at none.
	write      int
	afterWrite bool

	mu       sync.Mutex
	writes   int
	killedAt string
	disarmed bool
}

func (k *plannedKill) String() string {
	if k.afterWrite {
		return fmt.Sprint("after write ", k.write)
	}
	return fmt.Sprint("before write ", k.write)
}

// isDueAt counts a write, and reports whether it is the one.
func (k *plannedKill) isDueAt(request apirequest.Request) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.disarmed || request.Resource == "events" {
		return false
	}
	k.writes++
	if k.writes == k.write {
		k.killedAt = request.Action()
	}
	return k.writes == k.write
}

// disarm ends the count with the scenario, since nothing would check a later kill.
func (k *plannedKill) disarm() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.disarmed = true
}

func (k *plannedKill) result() (writes int, killedAt string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.writes, k.killedAt
}
