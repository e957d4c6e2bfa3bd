package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	yamlstream "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// jsonStart tells JSON, whose documents need no separator, from YAML, which may also open with a brace.
var jsonStart = regexp.MustCompile(`^[\s\[]*\{\s*"`)

// decodeDocuments returns each document as decoded JSON. An empty one is nil.
func decodeDocuments(data []byte) ([]any, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	next := yamlDocuments(text)
	if jsonStart.Match(text) {
		next = jsonDocuments(text)
	}
	var documents []any
	for {
		var document any
		encoded, err := next()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil {
			err = utiljson.Unmarshal(encoded, &document) // keeps whole numbers whole, as a client does
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", len(documents)+1, err)
		}
		documents = append(documents, document)
	}
}

// jsonDocuments returns a function that gives the next document, and io.EOF after the last.
func jsonDocuments(text []byte) func() ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	return func() ([]byte, error) {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line := 1 + bytes.Count(text[:min(syntax.Offset, int64(len(text)))], []byte("\n"))
			return nil, fmt.Errorf("json: line %d: %w", line, err)
		}
		return document, err
	}
}

// yamlDocuments is jsonDocuments for YAML, which it converts as kubectl does.
func yamlDocuments(text []byte) func() ([]byte, error) {
	decoder := yamlstream.NewDecoder(bytes.NewReader(text))
	return func() ([]byte, error) {
		var node yamlstream.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("%w (in pasted text, look for tabs, no-break spaces, Markdown fences and // comments)", err)
		}
		// Two objects with no --- between them repeat keys, and the second would hide the first.
		err := node.Decode(new(any))
		if repeated, ok := errors.AsType[*yamlstream.TypeError](err); ok {
			return nil, fmt.Errorf("%s: remove one, or put --- between objects", repeated.Errors[0])
		} else if err != nil {
			return nil, err
		}
		document, err := yamlstream.Marshal(&node)
		if err != nil {
			return nil, err
		}
		return yaml.YAMLToJSON(document)
	}
}
