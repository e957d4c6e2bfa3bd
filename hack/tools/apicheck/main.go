// Apicheck compares packages with a stored baseline, by apidiff's rules.
//
// The apidiff command is not used, because its baselines hold the paths of the
// machine that wrote them and it exits 0 on an incompatible change.
package main

import (
	"errors"
	"flag"
	"fmt"
	"go/types"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// api holds packages by their directory in the module.
type api map[string]*types.Package

func main() {
	dir := flag.String("baseline", "api", "the baseline's `directory`")
	update := flag.Bool("update", false, "rewrite the baseline")
	flag.Parse()
	if err := run(*dir, *update, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(dir string, update bool, patterns []string) error {
	current, module, err := load(patterns)
	if err != nil {
		return err
	}
	if update {
		return writeBaseline(dir, current)
	}
	baseline, err := readBaseline(dir, dependenciesOf(current, module))
	if err != nil {
		return err
	}
	return compare(os.Stdout, baseline, current)
}

func load(patterns []string) (current api, module string, err error) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule}, patterns...)
	if err != nil {
		return nil, "", err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, "", errors.New("the packages do not compile")
	}
	current = api{}
	for _, pkg := range loaded {
		module = pkg.Module.Path
		current[strings.TrimPrefix(pkg.PkgPath, module+"/")] = pkg.Types
	}
	return current, module, nil
}

// dependenciesOf returns the packages of other modules that the API imports, by path.
func dependenciesOf(current api, module string) map[string]*types.Package {
	dependencies := map[string]*types.Package{}
	for _, pkg := range current {
		for _, imported := range pkg.Imports() {
			if !strings.HasPrefix(imported.Path()+"/", module+"/") {
				dependencies[imported.Path()] = imported
			}
		}
	}
	return dependencies
}

// compare lists every change, and fails if one is incompatible.
func compare(out io.Writer, baseline, current api) error {
	broken := 0
	for _, name := range slices.Sorted(maps.Keys(baseline)) {
		changes := []apidiff.Change{{Message: "package removed"}}
		if pkg := current[name]; pkg != nil {
			changes = apidiff.Changes(baseline[name], pkg).Changes
		}
		for _, change := range changes {
			kind := "compatible"
			if !change.Compatible {
				kind = "INCOMPATIBLE"
				broken++
			}
			fmt.Fprintf(out, "%s: %s: %s\n", kind, name, change.Message)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(current)) {
		if baseline[name] == nil {
			fmt.Fprintf(out, "compatible: %s: package added\n", name)
		}
	}
	if broken > 0 {
		return fmt.Errorf("incompatible changes: %d; undo them, or accept them with hack/check-api.sh --update", broken)
	}
	return nil
}
