package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/gcexportdata"
)

// A baseline has one file for each package: gzipped export data, with the
// package's directory and import path in the gzip header.
const extension = ".export.gz"

func baselineFiles(dir string) ([]string, error) {
	return filepath.Glob(filepath.Join(dir, "*"+extension))
}

func writeBaseline(dir string, current api) error {
	old, err := baselineFiles(dir)
	if err != nil {
		return err
	}
	for _, file := range old {
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, pkg := range current {
		var data bytes.Buffer
		zipped := gzip.NewWriter(&data)
		zipped.Name, zipped.Comment = name, pkg.Path()
		// An empty file set leaves out positions, and with them all paths.
		if err := errors.Join(gcexportdata.Write(zipped, token.NewFileSet(), pkg), zipped.Close()); err != nil {
			return fmt.Errorf("exporting %s: %w", name, err)
		}
		if err := os.WriteFile(filepath.Join(dir, strings.ReplaceAll(name, "/", ".")+extension), data.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// readBaseline takes the names of other modules to mean what they mean in today's
// dependencies, as a user's compiler would. So a type that a dependency has moved
// behind an alias, or back, is no change of ours.
func readBaseline(dir string, dependencies map[string]*types.Package) (api, error) {
	files, err := baselineFiles(dir)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("no baseline in %s: make one with hack/check-api.sh --update", dir)
	}
	baseline := api{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		zipped, err := gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			baseline[zipped.Name], err = gcexportdata.Read(zipped, token.NewFileSet(), maps.Clone(dependencies), zipped.Comment)
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
	}
	return baseline, nil
}
