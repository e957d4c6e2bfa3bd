package decide

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/suffix"
	"github.com/kubewait/kubewait/reschedule"
)

var noon = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

func at(minutes int) time.Time { return noon.Add(time.Duration(minutes) * time.Minute) }

type fields = suffix.Fields

func state(reason string, f fields) State {
	return State{Status: statusOf(reason), Reason: reason, Fields: f}
}

var (
	awaited = Rules{Timeout: time.Hour}
	paced   = Rules{Mode: Reschedule, Timeout: time.Hour, Backoff: reschedule.Exponential(time.Minute, 10*time.Minute)}
	errDown = errors.New("down")
)

func with(r Rules, change func(*Rules)) Rules {
	change(&r)
	return r
}

func saw(verdict condition.State) Observation {
	return Observation{Finding: Finding{State: verdict}, Began: noon, Ended: noon, Checked: true}
}

func failedWith(err error) Observation {
	return Observation{Err: err, Began: noon, Ended: noon, Checked: true}
}

func TestDecide(t *testing.T) {
	pending, cached := saw(condition.Pending), saw(condition.Pending)
	cached.Unconfirmed = true
	overdue := state(Waiting, fields{Since: at(-60)})
	for title, tc := range map[string]struct {
		rules Rules
		prior State
		seen  Observation
		want  State
	}{
		"a wait begins":             {awaited, State{}, pending, state(Waiting, fields{Since: noon})},
		"a met wait stores no time": {awaited, overdue, saw(condition.Met), state(Met, fields{})},
		"the deadline comes":        {awaited, overdue, pending, state(TimedOut, fields{Since: at(-60)})},
		"a cache proves no timeout": {awaited, overdue, cached, overdue},
		"a failed verdict ends it":  {awaited, overdue, saw(condition.Failed), state(Failed, fields{})},
		"an attempt is counted": {
			paced, state(Waiting, fields{Since: at(-3), Attempt: 2}), pending, state(Waiting, fields{Since: at(-3), Attempt: 3, Next: at(4)}),
		},
		"the attempts are spent": {
			with(paced, func(r *Rules) { r.Backoff.MaxAttempts = 1 }), State{}, pending, state(TimedOut, fields{Since: noon, Attempt: 1}),
		},
		"Proceed releases": {
			with(awaited, func(r *Rules) { r.Policy = Proceed }), overdue, pending, state(TimedOut, fields{Since: at(-60), Released: true}),
		},
		"Once is stored": {with(awaited, func(r *Rules) { r.Once = true }), State{}, saw(condition.Met), state(Met, fields{Since: noon, Once: true})},
		"a given start is past": {
			with(awaited, func(r *Rules) { r.From = at(-61) }), State{}, pending, state(TimedOut, fields{Since: at(-61), From: at(-61)}),
		},
	} {
		assert.Equal(t, tc.want, tc.rules.Decide(&tc.prior, &tc.seen).State, title)
	}
}

func TestResumeDropsWhatIsNotAboutThisWait(t *testing.T) {
	keyed := with(awaited, func(r *Rules) { r.KeyHash, r.Generation = "a", 2 })
	for title, tc := range map[string]struct {
		rules        Rules
		stored, want fields
	}{
		"a key outlasts a generation": {keyed, fields{Since: at(-1), KeyHash: "a", Generation: 1}, fields{Since: at(-1), KeyHash: "a", Generation: 2}},
		"another key":                 {keyed, fields{Since: at(-1), KeyHash: "b", Generation: 2}, fields{}},
		"another generation":          {awaited, fields{Since: at(-1), Generation: 1}, fields{}},
		"a start in the future":       {awaited, fields{Since: at(1)}, fields{}},
		"an attempt too far off":      {paced, fields{Since: at(-1), Next: at(11)}, fields{Since: at(-1)}},
		"a new given start":           {Rules{From: at(1)}, fields{Since: at(-5), From: at(-9)}, fields{Since: at(1), From: at(1)}},
		"a given start after a pause": {Rules{From: at(-9)}, fields{Since: at(-5), From: at(-9)}, fields{Since: at(-5), From: at(-9)}},
	} {
		assert.Equal(t, tc.want, tc.rules.Resume(state(Waiting, tc.stored), noon).Fields, title)
	}
}

func TestATimedOutWaitGoesOnCheckingOnlyUntilItIsAnswered(t *testing.T) {
	late := state(TimedOut, fields{Since: at(-60), Attempt: 2})
	for title, tc := range map[string]struct {
		rules Rules
		state State
		seen  Observation
		timer time.Duration
	}{
		"no answer":          {paced, late, failedWith(errDown), 10 * time.Minute},
		"a Poll":             {Rules{Mode: Poll, Timeout: time.Hour, Backoff: reschedule.Every(time.Second)}, late, failedWith(errDown), 30 * time.Second},
		"told to come back":  {paced, state(TimedOut, fields{Since: at(-60), NotBefore: at(20)}), Observation{Ended: noon}, 20 * time.Minute},
		"an answer":          {paced, late, saw(condition.Pending), 0},
		"a terminal error":   {paced, late, failedWith(reconcile.TerminalError(errDown)), 0},
		"no attempt is left": {with(paced, func(r *Rules) { r.Backoff.MaxAttempts = 2 }), late, failedWith(errDown), 0},
		"GiveUp":             {with(paced, func(r *Rules) { r.Policy = GiveUp }), late, failedWith(errDown), 0},
	} {
		result := tc.rules.Result(&Decision{State: tc.state}, &tc.seen)
		assert.True(t, result.TimedOut, title)
		assert.Equal(t, tc.timer, result.Timer, title)
	}
}

func TestCompare(t *testing.T) {
	stored := state(Waiting, fields{Since: noon, Attempt: 1, Next: at(1), From: noon})
	for title, tc := range map[string]struct {
		change func(*State)
		want   Change
	}{
		"a later next check": {func(s *State) { s.Next = at(2) }, NoChange},
		"new words":          {func(s *State) { s.Text = "new" }, TextChange},
		"a new verdict":      {func(s *State) { s.Verdict = "Unknown" }, TextChange},
		"a new given start":  {func(s *State) { s.Since, s.From = at(1), at(1) }, TextChange},
		"a failed check":     {func(s *State) { s.setReason(CheckFailed) }, Flip},
		"an attempt":         {func(s *State) { s.Attempt++ }, Progress},
		"a generation":       {func(s *State) { s.Generation++ }, Progress},
		"a timeout":          {func(s *State) { s.setReason(TimedOut) }, Progress},
	} {
		decided := stored
		tc.change(&decided)
		assert.Equal(t, tc.want, Compare(stored, decided, false), title)
	}
}

func TestAPauseMovesTheClocksByItsLength(t *testing.T) {
	paused := state(Waiting, fields{Since: at(-5), Next: at(1), NotBefore: at(1), Generation: 1}).Pause(Spec{Generation: 2, Hash: "h"}, noon)
	assert.True(t, paused.MustOutlastRestart())
	assert.Equal(t, state(Waiting, fields{Since: at(25), Next: at(31), NotBefore: at(1), Generation: 3}), paused.Unpause(Spec{Generation: 3, Hash: "h"}, at(30)))
	assert.EqualValues(t, 2, paused.Unpause(Spec{Generation: 3, Hash: "changed"}, at(30)).Generation, "a changed spec starts it afresh")
	assert.False(t, state(Met, fields{}).Pause(Spec{}, noon).MustOutlastRestart())
}

func TestWhatToGoOnFromAfterAnOverwrite(t *testing.T) {
	early, late := state(Waiting, fields{Since: at(-9)}), state(Waiting, fields{Since: noon})
	once, met, keyed := state(Met, fields{Since: at(-9), Once: true}), state(Met, fields{}), state(Waiting, fields{Since: noon, KeyHash: "k"})
	nextAttempt := state(Waiting, fields{Since: at(-9), Attempt: 1})
	for title, tc := range map[string]struct {
		newer, older         State
		supersedes, goesBack bool
	}{
		"the same wait, restarted": {late, early, true, true},
		"the same wait, moved on":  {nextAttempt, early, true, false},
		"another key":              {keyed, early, false, false},
		"met over waiting":         {met, early, false, false},
		"once over waiting":        {once, early, true, false},
		"waiting over once":        {late, once, false, true},
		"met over once":            {met, once, false, true},
		"another key over once":    {keyed, once, false, false},
	} {
		assert.Equal(t, tc.supersedes, tc.newer.Supersedes(&tc.older), title)
		assert.Equal(t, tc.goesBack, tc.newer.GoBackTo(tc.older) == tc.older, title)
	}
}

func TestWaitThatIsCheckedAfterOnceKeepsNoteOfHavingBeenMet(t *testing.T) {
	rules := Rules{Name: "Login", Timeout: time.Minute, Policy: Proceed, Once: true, ChecksAfterOnce: true}
	now := time.Date(2026, 1, 2, 15, 4, 5, 0, time.UTC)
	check := func(state State, verdict condition.State) State {
		now = now.Add(40 * time.Second)
		state = rules.Resume(Parse(state.Condition(rules.Name), 0), now)
		assert.True(t, rules.IsDue(&state, now))
		return rules.Decide(&state, &Observation{Finding: Finding{State: verdict}, Began: now, Ended: now}).State
	}
	state := check(State{}, condition.Pending)
	assert.False(t, state.Once)
	state = check(state, condition.Met)

	var reasons []string
	for _, verdict := range []condition.State{condition.Failed, condition.Pending, condition.Pending, condition.Pending} {
		state = check(state, verdict)
		reasons = append(reasons, state.Reason)
		assert.True(t, state.Once)
		assert.False(t, state.Released)
	}
	assert.Equal(t, []string{Failed, Waiting, Waiting, TimedOut}, reasons)
	assert.Equal(t, Met, state.MetAgain().Reason)
}
