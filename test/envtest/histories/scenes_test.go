package histories

import "slices"

// A scene is a run of events that shows what a builder does. Chance alone would seldom line them up.
type scene []struct {
	verb   verb
	target target
}

// A target is what one event of a scene is aimed at. It is the same step and object throughout the scene.
type target int

const (
	// own is the step with the builder, and one of its objects.
	own target = iota
	// all is that step, and each of its objects. For put it is three objects.
	all
	// unplaced is that step, and an object of its kind that is in no step.
	unplaced
	// earlier is the step that is the builder's argument, and one of its objects.
	earlier
	// later is an object of a step that comes after, or else any object.
	later
)

// scene draws one of the builder's scenes for the step. It leaves out the events that make no sense there.
func (d dice) scene(m model, s step, u use) (events []event) {
	if u.builder == "" {
		return nil
	}
	objects := d.sceneObjects(m, s, u)
	for _, part := range pick(d, u.builder.entry().scenes...) {
		aimedAt, targets := s, []objectID{objects[part.target]}
		switch {
		case part.target == earlier:
			aimedAt = m.step(u.on)
		case part.target == all && part.verb == put:
			targets = []objectID{objectOf(s.kind, 0), objectOf(s.kind, 1), objectOf(s.kind, 2)}
		case part.target == all:
			targets = objectsIn(m.spec, s)
		}
		e := event{restart: d.restart()}
		for _, o := range targets {
			e.changes = append(e.changes, m.aim(part.verb, aimedAt, o)...)
		}
		hasNothingToMend := part.verb == mend && len(events) == 0
		if len(e.changes) > 0 && !hasNothingToMend {
			events, m = append(events, e), m.after(e)
		}
	}
	return events
}

func (d dice) sceneObjects(m model, s step, u use) map[target]objectID {
	var free, ofLaterSteps, ofAnyStep []objectID
	for i := range objectsOfAKind {
		if s.kind.isObject() && placeOf(m.spec, objectOf(s.kind, i)) == "" {
			free = append(free, objectOf(s.kind, i))
		}
	}
	for _, other := range m.stepsThatAreOn() {
		editable := slices.DeleteFunc(objectsIn(m.spec, other), func(o objectID) bool {
			return o.hasImmutableContent() && !other.mayReplace()
		})
		ofAnyStep = append(ofAnyStep, editable...)
		if m.comesAfter(other, s.id) {
			ofLaterSteps = append(ofLaterSteps, editable...)
		}
	}
	if len(ofLaterSteps) == 0 {
		ofLaterSteps = ofAnyStep
	}
	return map[target]objectID{
		own:      pick(d, objectsIn(m.spec, s)...),
		unplaced: pick(d, free...),
		earlier:  pick(d, objectsIn(m.spec, m.step(u.on))...),
		later:    pick(d, ofLaterSteps...),
	}
}
