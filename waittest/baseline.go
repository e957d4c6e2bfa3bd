package waittest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// baseline is the end state of two undisturbed runs. It expects what they agree on.
type baseline struct{ first, second endState }

// differences has a line for each object and field in which state departs from the baseline.
func (b baseline) differences(state endState) []string {
	first, second, state := b.poolVaryingNames(b.first), b.poolVaryingNames(b.second), b.poolVaryingNames(state)
	all := maps.Clone(first)
	maps.Copy(all, state)

	var lines []string
	for _, key := range slices.SortedFunc(maps.Keys(all), func(x, y objectKey) int { return cmp.Compare(x.String(), y.String()) }) {
		have, inFirst, inSecond := len(state[key]), len(first[key]), len(second[key])
		switch {
		case have == inFirst && have == inSecond:
			lines = append(lines, compareObjects(key, first[key], second[key], state[key])...)
		case min(inFirst, inSecond) <= have && have <= max(inFirst, inSecond):
		case have == 0:
			lines = append(lines, fmt.Sprintf("%v: it is missing", key))
		default:
			lines = append(lines, fmt.Sprintf("%v: the number of objects is %d, and %d when undisturbed", key, have, inFirst))
		}
	}
	return lines
}

// poolVaryingNames files under one key, for each kind, the objects whose names do not
// recur from run to run, such as those with a random suffix or a hash.
func (b baseline) poolVaryingNames(state endState) endState {
	recurs := func(key objectKey) bool { return len(b.first[key]) > 0 && len(b.second[key]) > 0 }
	namesVary := map[schema.GroupKind]bool{}
	for _, undisturbed := range []endState{b.first, b.second} {
		for key := range undisturbed {
			namesVary[key.kind] = namesVary[key.kind] || !recurs(key)
		}
	}
	pooled := endState{}
	for key, objects := range state {
		if namesVary[key.kind] && !recurs(key) {
			key.name = "(its name varies)"
		}
		pooled[key] = append(pooled[key], objects...)
	}
	return pooled
}

// compareObjects takes three lists of one length, and pairs each object with those most like it.
func compareObjects(key objectKey, first, second, state []*field) []string {
	var lines []string
	for _, object := range first {
		var twin, have *field
		twin, second = takeClosest(second, func(other *field) int { return len(compareFields("", object, object, other)) })
		have, state = takeClosest(state, func(other *field) int { return len(compareFields("", object, twin, other)) })
		for _, d := range compareFields("", object, twin, have) {
			if key.kind == (schema.GroupKind{Kind: "Secret"}) {
				lines = append(lines, fmt.Sprintf("%v: %s differs", key, d.path))
			} else {
				lines = append(lines, fmt.Sprintf("%v: %s is %.300v, and %.300v when undisturbed", key, cmp.Or(d.path, "it"), d.have, d.want))
			}
		}
	}
	return lines
}

func takeClosest(objects []*field, distance func(*field) int) (closest *field, others []*field) {
	distances := make([]int, len(objects))
	for i, object := range objects {
		distances[i] = distance(object)
	}
	i := slices.Index(distances, slices.Min(distances))
	return objects[i], slices.Concat(objects[:i], objects[i+1:])
}

type fieldDifference struct {
	path       string
	have, want *field
}

// compareFields returns where have departs from what first and second agree on.
func compareFields(path string, first, second, have *field) []fieldDifference {
	switch {
	case (first == nil) != (second == nil):
		return nil
	case first.isValue() && second.isValue() && first.value != second.value:
		if have == nil {
			return []fieldDifference{{path, have, first}} // Any value would do, but there is none.
		}
		return nil
	case first.isValue() != second.isValue():
		return nil
	case first.isValue() || have.isValue():
		if first.String() != have.String() {
			return []fieldDifference{{path, have, first}}
		}
		return nil
	}
	names := first.names()
	switch {
	case slices.Equal(names, second.names()):
		names = slices.Compact(slices.Sorted(slices.Values(append(names, have.names()...))))
	case len(names) == len(second.names()) && len(names) != len(have.names()): // As in a map by random IDs.
		return []fieldDifference{{path, have, first}}
	}
	var found []fieldDifference
	for _, name := range names {
		found = append(found, compareFields(path+name, first.member(name), second.member(name), have.member(name))...)
	}
	return found
}
