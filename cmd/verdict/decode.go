package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// jsonStart tells JSON, whose documents need no separator, from YAML, which may also open with a brace.
var jsonStart = regexp.MustCompile(`^[\s\[]*\{\s*"`)

// decodeDocuments returns each document as decoded JSON. An empty one is nil.
//
// apimachinery's YAMLOrJSONDecoder would drop an object without a word: the first of two
// that have no --- between them.
func decodeDocuments(data []byte, left *budget) ([]any, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	next := yamlDocuments(text, left)
	if jsonStart.Match(text) {
		next = jsonDocuments(text)
	}
	var documents []any
	for {
		document, err := next()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", len(documents)+1, err)
		}
		documents = append(documents, document)
	}
}

// jsonDocuments returns a function that gives the next document, and io.EOF after the last.
func jsonDocuments(text []byte) func() (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	return func() (document any, err error) {
		var encoded json.RawMessage
		err = decoder.Decode(&encoded)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line := 1 + bytes.Count(text[:min(syntax.Offset, int64(len(text)))], []byte("\n"))
			return nil, fmt.Errorf("json: line %d: %w", line, err)
		} else if err != nil {
			return nil, err
		}
		err = utiljson.Unmarshal(encoded, &document) // keeps whole numbers whole, as a client does
		return document, err
	}
}

// yamlDocuments is jsonDocuments for YAML.
func yamlDocuments(text []byte, left *budget) func() (any, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	return func() (document any, err error) {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("%w (in pasted text, look for tabs, no-break spaces, Markdown fences and // comments)", err)
		}
		if err := left.spendOnYAML(&node, false); err != nil {
			return nil, err
		}
		tagAsKubectl(&node)
		// Two objects with no --- between them repeat keys, and the second would hide the first.
		err = node.Decode(&document)
		if repeated, ok := errors.AsType[*yaml.TypeError](err); ok {
			return nil, fmt.Errorf("%s: remove one, or put --- between objects", repeated.Errors[0])
		}
		return document, err
	}
}

// oldBooleans are those of YAML 1.1, which kubectl reads.
var oldBooleans = map[string]string{"y": "true", "yes": "true", "on": "true", "n": "false", "no": "false", "off": "false"}

// tagAsKubectl has the scalars decoded to what kubectl would send as JSON. Converting the
// document with kubectl's library would take several times the memory.
func tagAsKubectl(parent *yaml.Node) {
	for i, node := range parent.Content {
		isKey := parent.Kind == yaml.MappingNode && i%2 == 0
		switch {
		case node.Kind != yaml.ScalarNode:
			tagAsKubectl(node)
		case node.Tag == "!!merge":
		case isKey, node.Tag == "!!timestamp":
			node.Tag = "!!str"
		case node.Style == 0 && oldBooleans[strings.ToLower(node.Value)] != "":
			node.Tag, node.Value = "!!bool", oldBooleans[strings.ToLower(node.Value)]
		}
	}
}
