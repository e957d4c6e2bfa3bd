package decide

// These functions say what to go on from when somebody else has changed a stored state.

// Precedes reports whether s is an earlier attempt of the same wait, as a lagging cache shows.
func (s *State) Precedes(later *State) bool {
	return !s.Since.IsZero() && s.Since.Equal(later.Since) && s.Attempt < later.Attempt
}

// IsSameAttempt reports whether s and other are one attempt of a wait, as two leaders that have
// both made it would store it. They may differ in what was found, and in when the next is due.
func (s *State) IsSameAttempt(other *State) bool {
	return s.Attempt > 0 && s.Since.Equal(other.Since) && Compare(*s, *other, false) != Progress
}

// HasOtherStart reports whether s is the same wait as ours, and both are under way, but since different times.
func (s *State) HasOtherStart(ours *State) bool {
	return ours.ClockRuns() && s.Supersedes(ours) && !s.Since.IsZero() && !s.Since.Equal(ours.Since) &&
		s.From.Equal(ours.From)
}

// Supersedes reports whether s, which is stored in place of ours, is the same wait after another process or a
// person has moved it on. If not, it belongs to another wait of the same name.
func (s *State) Supersedes(ours *State) bool {
	isSameKey := s.KeyHash == ours.KeyHash
	switch {
	case ours.Reason == "":
		return true
	case ours.Once || s.Once:
		return s.Once && isSameKey
	case s.IsPaused():
		return isSameKey
	}
	isGarbled := s.Since.IsZero()
	return s.ClockRuns() && (isSameKey || isGarbled)
}

// GoBackTo returns the state to go on from, given that s began after an earlier state was erased. That is the
// erased one if it has a clock, a release or a Once that s has lost, and otherwise s.
func (s *State) GoBackTo(erased State) State {
	hasNewKey := !s.Since.IsZero() && (s.KeyHash != erased.KeyHash || s.KeyHash == "" && s.Generation != erased.Generation)
	switch {
	case hasNewKey, s.Once, s.IsPaused(), erased.Precedes(s):
		return *s
	case erased.Once, erased.Released, erased.ClockRuns() && s.ClockRuns():
		return erased
	case !erased.MetSince.IsZero() && !s.MetSince.IsZero():
		return erased
	}
	return *s
}
