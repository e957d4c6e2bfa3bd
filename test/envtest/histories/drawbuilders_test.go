package histories

import "slices"

// possibleUses returns every call of a builder that the table allows on s, which comes after earlierSteps.
func possibleUses(s step, earlierSteps []step) (uses []use) {
	for _, entry := range builderTable {
		if !slices.Contains(entry.kinds, s.kind) {
			continue
		}
		if entry.earlierKinds == nil {
			uses = append(uses, use{builder: entry.name})
		}
		for _, other := range earlierSteps {
			if slices.Contains(entry.earlierKinds, other.kind) {
				uses = append(uses, use{entry.name, other.id})
			}
		}
	}
	return uses
}

// withBuilders gives a step the builders of its first release.
func (d dice) withBuilders(s step, earlierSteps []step) step {
	// Any edit of a Job is refused without one of these.
	switch {
	case s.kind != jobs:
	case d.chance(0.5):
		s = d.adding(s, use{builder: replace})
	case d.chance(0.5):
		s = d.adding(s, use{builder: createOnly})
	}
	uses := possibleUses(s, earlierSteps)
	d.Shuffle(len(uses), func(i, j int) { uses[i], uses[j] = uses[j], uses[i] })
	for _, u := range uses {
		if d.chance(u.builder.entry().chance) && !slices.ContainsFunc(s.uses, u.conflictsWith) {
			s = d.adding(s, u)
		}
	}
	return s
}

// adding returns s with u and what goes with that, and without what stands in its way.
func (d dice) adding(s step, u use) step {
	s.uses = append(slices.DeleteFunc(slices.Clone(s.uses), u.conflictsWith), u)
	entry := u.builder.entry()
	if s.lacksWhatIsNeededBy(u) {
		s = d.adding(s, use{builder: pick(d, entry.needs...)})
	}
	companion := pick(d, entry.drawnWith...)
	fits := companion != "" && slices.Contains(companion.entry().kinds, s.kind)
	if fits && !s.has(entry.drawnWith...) && d.chance(0.7) {
		s = d.adding(s, use{builder: companion})
	}
	return withoutUnmetNeeds(s)
}

func withoutUnmetNeeds(s step) step {
	for slices.ContainsFunc(s.uses, s.lacksWhatIsNeededBy) {
		s.uses = slices.DeleteFunc(slices.Clone(s.uses), s.lacksWhatIsNeededBy)
	}
	return s
}

// releaseAndScene draws a release that adds a builder to a step or takes one off, and mostly a scene that shows it.
func (d dice) releaseAndScene(m model) []event {
	isDropped := d.chance(0.45)
	s, u := d.pickUse(m, func(s step, u use) bool {
		// A step may be renamed again and again.
		return slices.Contains(s.uses, u) == isDropped || u.builder == formerly && !isDropped
	})
	if s.id == "" {
		return nil
	}
	released := d.release(s, u, isDropped)
	if d.chance(0.25) {
		return []event{released}
	}
	// The scene is drawn for the release that has the builder, since it may make no sense for the other.
	withIt := m
	if !isDropped {
		withIt = m.after(released)
	}
	events := d.scene(withIt, withIt.step(s.id), u)
	at := 0
	if d.chance(0.4) {
		at = d.IntN(len(events) + 1)
	}
	return slices.Insert(events, at, released)
}

// pickUse picks a step and a builder that it could have, of those that fit. The step is zero if none does.
func (d dice) pickUse(m model, fits func(step, use) bool) (step, use) {
	type place struct {
		step step
		use  use
	}
	places, declared := map[builder][]place{}, m.declared()
	for i, s := range declared {
		for _, u := range possibleUses(s, declared[:i]) {
			if fits(s, u) {
				places[u.builder] = append(places[u.builder], place{s, u})
			}
		}
	}
	var tickets []builder
	for _, entry := range builderTable {
		if len(places[entry.name]) > 0 {
			tickets = append(tickets, slices.Repeat([]builder{entry.name}, 1+entry.extraWeight)...)
		}
	}
	picked := pick(d, places[pick(d, tickets...)]...)
	return picked.step, picked.use
}

func (d dice) release(s step, u use, isDropped bool) event {
	next := withoutUnmetNeeds(s.without(u))
	if !isDropped {
		next = d.adding(s, u)
	}
	e := event{restart: d.restart()}
	for _, old := range s.uses {
		if !slices.Contains(next.uses, old) {
			e.changes = append(e.changes, change{verb: dropBuilder, step: s.id, use: old})
		}
	}
	for _, added := range next.uses {
		if added == u || !slices.Contains(s.uses, added) {
			e.changes = append(e.changes, change{verb: addBuilder, step: s.id, use: added})
		}
	}
	return e
}
