package watch

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// selectorIndex finds the Ts that an object may concern, by its name or labels, without a scan. Most
// look-ups end in the first level, which is small enough to stay in the CPU's cache.
type selectorIndex[T any] map[attribute]map[attributeValue][]*indexEntry[T]

// An indexKey is something that an object can be looked up by: an attribute and its value.
type indexKey struct {
	attribute
	attributeValue
}

// An attribute is what is looked at in an object, such as its name or one label.
type attribute struct {
	by    attributeKind
	label string
}

// An attributeValue is what is found there, in one namespace: a name or a label's value, if the attribute has one.
type attributeValue struct{ namespace, value string }

type attributeKind uint8

const (
	byName attributeKind = iota
	byLabelValue
	byLabel
	byNamespace
)

// An indexEntry is a value under one key. position is its index in that key's list.
type indexEntry[T any] struct {
	indexKey
	value    T
	position int
}

func nameKey(namespace, name string) indexKey {
	return indexKey{attributeValue: attributeValue{namespace, name}}
}

// leastUsedKeys returns the keys under which to enter a selector. It picks the requirement whose keys have the
// fewest entries, so that a label which every selector shares does not make one long list.
func (s selectorIndex[T]) leastUsedKeys(namespace string, selector labels.Selector) []indexKey {
	best, fewest := []indexKey{{attribute{by: byNamespace}, attributeValue{namespace: namespace}}}, -1
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		var candidates []indexKey
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			for value := range r.Values() {
				candidates = append(candidates, indexKey{attribute{byLabelValue, r.Key()}, attributeValue{namespace, value}})
			}
		case selection.Exists, selection.GreaterThan, selection.LessThan:
			candidates = []indexKey{{attribute{byLabel, r.Key()}, attributeValue{namespace: namespace}}}
		default:
			continue
		}
		inCache := 0
		for _, candidate := range candidates {
			inCache += len(s.at(candidate))
		}
		if fewest < 0 || inCache < fewest {
			best, fewest = candidates, inCache
		}
	}
	return best
}

func (s selectorIndex[T]) at(key indexKey) []*indexEntry[T] {
	return s[key.attribute][key.attributeValue]
}

// eachSelecting visits the value of each selector that may match the labels.
func (s selectorIndex[T]) eachSelecting(namespace string, set labels.Set, visit func(T)) {
	visitValue := func(a attribute, value string) {
		byValue := s[a]
		for _, l := range byValue[attributeValue{namespace, value}] {
			visit(l.value)
		}
		if namespace != "" { // These selectors span all namespaces.
			for _, l := range byValue[attributeValue{value: value}] {
				visit(l.value)
			}
		}
	}
	visitValue(attribute{by: byNamespace}, "")
	for label, value := range set {
		visitValue(attribute{byLabelValue, label}, value)
		visitValue(attribute{byLabel, label}, "")
	}
}

// add enters the value under each key. Pass the result to remove.
func (s selectorIndex[T]) add(to T, keys ...indexKey) []indexEntry[T] {
	entries := make([]indexEntry[T], len(keys))
	for i, key := range keys {
		byValue := s[key.attribute]
		if byValue == nil {
			byValue = map[attributeValue][]*indexEntry[T]{}
			s[key.attribute] = byValue
		}
		entries[i] = indexEntry[T]{key, to, len(byValue[key.attributeValue])}
		byValue[key.attributeValue] = append(byValue[key.attributeValue], &entries[i])
	}
	return entries
}

func (s selectorIndex[T]) remove(entries []indexEntry[T]) {
	for i := range entries {
		l := &entries[i]
		byValue := s[l.attribute]
		list := byValue[l.attributeValue]
		last := len(list) - 1
		list[l.position], list[last].position = list[last], l.position
		list[last] = nil
		if last > 0 {
			byValue[l.attributeValue] = list[:last]
			continue
		}
		delete(byValue, l.attributeValue)
		if len(byValue) == 0 {
			delete(s, l.attribute)
		}
	}
}
