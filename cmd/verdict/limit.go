package main

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// These bound all input together. The memory that decoding takes follows the number of
// values, which the marks that begin or separate them give before anything is decoded.
const (
	maxBytes = 64 << 20
	maxMarks = 1_500_000
	marks    = ",:[{?-"
)

const askForLess = "pass fewer objects at a time, such as one namespace's"

// budget is what is left of the limits.
type budget struct{ bytes, marks int }

func (b *budget) spend(size, count int) error {
	b.bytes, b.marks = b.bytes-size, b.marks-count
	switch {
	case b.bytes < 0:
		return fmt.Errorf("the input is over the limit of %d MiB: %s", maxBytes>>20, askForLess)
	case b.marks < 0:
		return fmt.Errorf("the input is over the limit of about %d values: %s", maxMarks, askForLess)
	}
	return nil
}

func (b *budget) spendOnText(text []byte) error {
	count := 0
	for _, mark := range []byte(marks) {
		count += bytes.Count(text, []byte{mark})
	}
	return b.spend(len(text), count)
}

// spendOnYAML charges for the work that the text's size does not show: what aliases repeat,
// and the search for a repeated key, which compares each pair. A repeated node is one behind an alias.
func (b *budget) spendOnYAML(node *yaml.Node, repeated bool) error {
	if repeated {
		if err := b.spend(len(node.Value), 1); err != nil {
			return err
		}
	}
	if node.Kind == yaml.MappingNode {
		const pairsPerValue = 500
		keys := len(node.Content) / 2
		if err := b.spend(0, keys*keys/pairsPerValue); err != nil {
			return err
		}
	}
	if node.Alias != nil {
		return b.spendOnYAML(node.Alias, true)
	}
	for _, child := range node.Content {
		if err := b.spendOnYAML(child, repeated); err != nil {
			return err
		}
	}
	return nil
}
