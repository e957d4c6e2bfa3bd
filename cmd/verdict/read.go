package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubewait/kubewait/condition"
)

// readFiles returns the objects of all files, in order. Each file must hold one,
// so that a kubectl that failed or found nothing does not pass for success.
func readFiles(names []string, stdin io.Reader) ([]*unstructured.Unstructured, error) {
	if len(names) == 0 {
		names = []string{"-"}
	}
	var all []*unstructured.Unstructured
	left := &budget{bytes: maxBytes, marks: maxMarks}
	for _, name := range names {
		data, err := readFile(name, stdin)
		if err != nil {
			return nil, err
		}
		objects, err := parseObjects(data, left)
		if err != nil {
			if name == "-" {
				name = "standard input"
			}
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		all = append(all, objects...)
	}
	return all, nil
}

// readFile stops one byte past the limit, since the input may have no end.
func readFile(name string, stdin io.Reader) ([]byte, error) {
	if name == "-" {
		return io.ReadAll(io.LimitReader(stdin, maxBytes+1))
	}
	file, err := os.Open(name)
	if err != nil && strings.HasPrefix(name, "-") {
		return nil, fmt.Errorf("%w: put flags before the file names", err)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxBytes+1))
}

func parseObjects(data []byte, left *budget) ([]*unstructured.Unstructured, error) {
	if err := left.spendOnText(data); err != nil {
		return nil, err
	}
	documents, err := decodeDocuments(data, left)
	if err != nil {
		return nil, err
	}
	var all []*unstructured.Unstructured
	for i, document := range documents {
		if document == nil {
			continue
		}
		objects, err := objectsIn(document)
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", i+1, err)
		}
		all = append(all, objects...)
	}
	if len(all) == 0 {
		return nil, errors.New("there is no object to judge: pass what kubectl get -o yaml prints")
	}
	return all, nil
}

// objectsIn returns the object that a decoded value is, or the items of a List or an array.
func objectsIn(value any) ([]*unstructured.Unstructured, error) {
	if items, isArray := value.([]any); isArray {
		return objectsInItems(items)
	}
	content, _ := value.(map[string]any)
	obj := &unstructured.Unstructured{Object: content}
	if obj.GetKind() == "" || obj.GetAPIVersion() == "" {
		return nil, errors.New("it is not an object with apiVersion and kind: pass what kubectl get -o yaml prints")
	}
	if len(validation.IsDNS1035Label(strings.ToLower(obj.GetKind()))) > 0 {
		return nil, fmt.Errorf(`%.100q is not a kind: write it as kubectl prints it, such as "Deployment" or "List"`, obj.GetKind())
	}
	rawItems, hasItems := content["items"]
	if isList := hasItems && obj.GetName() == ""; !isList {
		return []*unstructured.Unstructured{obj}, checkSpelling(obj.GroupVersionKind())
	}
	items, isArray := rawItems.([]any)
	if !isArray && rawItems != nil {
		return nil, errors.New("its items are not a list: pass what kubectl get -o yaml prints")
	}
	for _, item := range items {
		// The API server gives the kind of built-in items only in the list's own, such as PodList.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil {
			fields["apiVersion"], fields["kind"] = obj.GetAPIVersion(), strings.TrimSuffix(obj.GetKind(), "List")
		}
	}
	return objectsInItems(items)
}

// checkSpelling refuses a known kind in other letters, which no server would take, and
// which would be judged as an unknown kind.
func checkSpelling(kind schema.GroupVersionKind) error {
	if kind.Group != strings.ToLower(kind.Group) {
		return fmt.Errorf("there is no group %.100q: write apiVersion in lower case", kind.Group)
	}
	blank := &unstructured.Unstructured{}
	blank.SetGroupVersionKind(kind)
	if v := condition.Ready().Evaluate(blank); v.Reason == "MisspeltKind" {
		return errors.New(v.Message)
	}
	return nil
}

func objectsInItems(items []any) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	for i, item := range items {
		objects, err := objectsIn(item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
		all = append(all, objects...)
	}
	return all, nil
}
