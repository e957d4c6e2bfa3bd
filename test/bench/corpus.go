package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// measureCorpus times both judges on a file of objects. They disagree on some, so
// each only has to repeat its own first verdict.
func measureCorpus(ctx context.Context, s *settings, t *table, path string) error {
	objects, err := readCorpus(path)
	if err != nil {
		return fmt.Errorf("reading the corpus %s: %w", path, err)
	}
	var ours, theirs []specimen
	for _, obj := range objects {
		// An object that kstatus cannot read is left out for both.
		if current, err := readyByKstatus(obj); err == nil {
			met, _ := readyByKubewait(obj)
			ours, theirs = append(ours, specimen{obj, obj.GetKind(), met}), append(theirs, specimen{obj, obj.GetKind(), current})
		}
	}
	if len(ours) == 0 {
		return fmt.Errorf("the corpus %s has no object that kstatus can read", path)
	}
	h := heading{work: fmt.Sprintf("`Ready()`, unstructured, mean of %d in %s", len(ours), filepath.Base(path)), peer: "kstatus", target: fasterBy(2)}
	return compareCPU(ctx, s, t, h, judging(ours, readyByKubewait), judging(theirs, readyByKstatus))
}

func readCorpus(path string) ([]*unstructured.Unstructured, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var objects []*unstructured.Unstructured
	for lines := json.NewDecoder(file); lines.More(); {
		var line struct{ Object *unstructured.Unstructured }
		if err := lines.Decode(&line); err != nil {
			return nil, err
		}
		if line.Object == nil {
			return nil, fmt.Errorf(`entry %d has no "object"`, len(objects)+1)
		}
		objects = append(objects, line.Object)
	}
	return objects, nil
}
