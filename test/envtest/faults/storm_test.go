package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	buildRounds    = 4
	hostileRounds  = 4
	teardownRounds = 2
)

// A storm takes an owner of each role through its life, in rounds of faults. The
// seed fixes the dice, but not the order in which goroutines come to throw them.
type storm struct {
	*world
	roles []role
	round int
	hits  atomic.Int64

	diceLock sync.Mutex
	dice     *rand.Rand
}

func (s *storm) intN(n int) int {
	s.diceLock.Lock()
	defer s.diceLock.Unlock()
	return s.dice.IntN(n)
}

// strikes tosses a coin for a fault. The first toss always wins.
func (s *storm) strikes() bool {
	if s.hits.Load() > 0 && s.intN(2) == 0 {
		return false
	}
	s.hits.Add(1)
	return true
}

// weather is a kind of storm.
type weather struct {
	name string
	setup
	// roles is allRoles if nil.
	roles []role
	// Each round has all of always, and two of sometimes.
	always, sometimes []fault
}

var inAnnotation = setup{store: waitfor.StoreAnnotation}

var mixed = []fault{conflicts, throttling, serverErrors, lostReplies, rival, lag, cuts, expiry, newOwners, newSubjects, hangs, panics, badConditions, pauses, crash}

// broadWeather has most faults and set-ups between its few kinds.
var broadWeather = []weather{
	{name: "failover", setup: setup{replicas: 2, elected: true}, always: []fault{failover}},
	{name: "mixed", sometimes: mixed},
	{name: "mixed with StoreAnnotation", setup: inAnnotation, sometimes: mixed},
	{name: "hostile neighbour and mixed", setup: setup{hostile: true}, roles: workflowRoles, always: hostility, sometimes: mixed},
	{name: "VerdictOnly and flips", setup: verdictOnly, roles: flippingRoles, always: []fault{flips}, sometimes: mixed},
	{name: "two leaders at once", setup: setup{replicas: 2}, roles: waitRoles},
}

// furtherWeather is for the long form. It has each fault alone, and the other set-ups.
var furtherWeather = []weather{
	{name: "cut watches", always: []fault{cuts}},
	{name: "expired watches", always: []fault{newOwners, newSubjects, rarely(expiry)}},
	{name: "mixed with StoreCaller", setup: setup{store: waitfor.StoreCaller}, roles: waitRoles, sometimes: mixed},
	{name: "pauses and crashes with StoreAnnotation", setup: inAnnotation, always: []fault{pauses, crash}},
	{name: "lost replies and lag with StoreAnnotation", setup: inAnnotation, always: []fault{lostReplies, lag}},
	{name: "mixed with a generation predicate", setup: setup{specOnly: true}, roles: waitRoles, sometimes: mixed},
	{name: "hostile neighbour", setup: setup{hostile: true}, roles: workflowRoles, always: hostility},
	{name: "pauses", always: []fault{pauses}},
	{name: "pauses and crashes", always: []fault{pauses, crash}},
	{name: "VerdictOnly and mixed", setup: verdictOnly, roles: awaitRoles(), sometimes: mixed},
	{name: "VerdictOnly and expired watches", setup: verdictOnly, roles: awaitRoles(), always: []fault{newSubjects, rarely(expiry)}},
	{name: "VerdictOnly and bad conditions", setup: verdictOnly, roles: ownConditionRoles(), always: []fault{badConditions, lag}},
	{name: "409", always: []fault{conflicts}},
	{name: "403", always: []fault{refusals, cuts}},
	{name: "429", always: []fault{throttling}},
	{name: "500", always: []fault{serverErrors}},
	{name: "lost replies", always: []fault{lostReplies}},
	{name: "rival controller", always: []fault{rival}},
	{name: "lagging watches", always: []fault{lag}},
	{name: "re-created objects", always: []fault{newOwners, newSubjects}},
	{name: "hanging Probes", always: []fault{hangs}},
	{name: "panicking Probes", always: []fault{panics}},
}

func TestStorms(t *testing.T) {
	t.Parallel()
	storms := crowd{t: t}
	defer storms.wait()
	for i := range testbed.Sized[uint64](1, 4) {
		seed := *seed + i
		for _, kind := range testbed.Sized(broadWeather, slices.Concat(broadWeather, furtherWeather)) {
			storms.run(fmt.Sprintf("%s/seed %d", kind.name, seed), func(t *testing.T) { kind.blow(t, seed) })
		}
	}
}

// The API server is shared, so no other test runs beside this one.
func TestAPIServerRestart(t *testing.T) {
	weather{always: []fault{rarely(serverRestart)}}.blow(t, *seed)
}

func (k weather) blow(t *testing.T, seed uint64) {
	if *annotate && k.store == waitfor.StoreStatus {
		k.store = waitfor.StoreAnnotation
	}
	s := &storm{world: newWorld(t, k.setup), roles: k.roles, dice: rand.New(rand.NewPCG(seed, 0))}
	if s.roles == nil {
		s.roles = allRoles
	}
	// The operator is at work before the first fault, but has watched no subject yet.
	s.create(counted)
	s.awaitStanding(counted.name, "the operator starts", func(s standing) bool { return s.Attempt > 0 })

	// Each owner is created in the first half, and released then or later.
	script := make([][]func(), buildRounds)
	for _, r := range s.roles {
		created := s.intN(buildRounds / 2)
		script[created] = append(script[created], func() { s.create(r) })
		if released := created + s.intN(buildRounds-created); !r.runsOut() {
			script[released] = append(script[released], func() { s.release(r.name) })
		}
	}
	s.play(k, script)
	s.replaceDeleted()
	s.awaitEnds()
	if k.hostile {
		// By now the neighbour has every object to work on.
		s.play(k, make([][]func(), hostileRounds))
		s.replaceDeleted()
		s.operators[0].kill()
		s.awaitEnds()
	}

	// Workflows are torn down, and a late subject still ends an Await that has timed out.
	script = make([][]func(), teardownRounds)
	for _, r := range s.roles {
		switch at := s.intN(teardownRounds); {
		case r.workflow:
			script[at] = append(script[at], func() { s.delete(r.name) })
		case r.once:
			script[at] = append(script[at], func() { s.tryToReopen(r.name) })
		case r.runsOut() && r.every == 0:
			script[at] = append(script[at], func() { s.release(r.name) })
		}
	}
	s.play(k, script)
	s.releasePatient()
	s.awaitEnds()
	s.awaitSilence(testbed.Sized(time.Second, 11*time.Second))
	s.awaitEnds() // A wait that had yet to hear of a flip and its undoing looked right before.
	s.assertNoOrphans()
	if k.hostile {
		s.neighbour.assertUntouched()
	}
	if k.always != nil {
		assert.Positive(t, s.hits.Load(), "the fault never took effect")
	}
}

// play makes each round's changes under faults.
func (s *storm) play(k weather, script [][]func()) {
	for _, changes := range script {
		s.round++
		faults := slices.Clone(k.always)
		for range min(len(k.sometimes), 2) {
			faults = append(faults, k.sometimes[s.intN(len(k.sometimes))])
		}
		var ends []func()
		for _, begin := range faults {
			ends = append(ends, begin(s))
		}
		for _, change := range changes {
			change()
		}
		time.Sleep(interval + time.Duration(s.intN(int(interval))))
		for _, end := range slices.Backward(ends) {
			end()
		}
	}
}

// replaceDeleted gives a successor to each owner that a fault has left deleted.
func (s *storm) replaceDeleted() {
	for _, r := range s.roles {
		s.await("a deleted owner goes", func() error {
			if s.cast[r.name].deleted {
				s.create(r)
			}
			if s.cast[r.name].deleted {
				return errors.New(r.name + " is still there")
			}
			return nil
		})
	}
	s.releasePatient()
}

// releasePatient releases the owners that have no deadline to meet.
func (w *world) releasePatient() {
	for name, a := range w.cast {
		if !a.runsOut() {
			w.release(name)
		}
	}
}
