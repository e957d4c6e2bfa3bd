package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/kubewait/kubewait/condition"
)

const (
	exitAllMet   = 0
	exitNotMet   = 1
	exitBadInput = 2
)

const usage = `Usage: verdict [flags] [FILE...]

Prints the verdict on each Kubernetes object in the YAML or JSON files. With no
FILE, or with -, it reads standard input. The exit status is 0 if every object
is Met, 1 if one is not, and 2 for bad input.

`

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) (exitStatus int) {
	flags := flag.NewFlagSet("verdict", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		_, _ = fmt.Fprint(stderr, usage)
		flags.PrintDefaults()
	}
	text := flags.String("for", "ready", "the `condition`: ready, or what follows --for= in kubectl wait")
	ignoreGeneration := flags.Bool("ignore-generation", false, "judge a status even if its observedGeneration is behind")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return exitBadInput
	}
	fail := func(err error) int {
		_, _ = fmt.Fprintln(stderr, "verdict:", printable(err.Error()))
		return exitBadInput
	}

	c, err := condition.Parse(*text)
	if err != nil {
		return fail(err)
	}
	if *ignoreGeneration {
		c = condition.IgnoreGeneration(c)
	}
	objects, err := readFiles(flags.Args(), stdin)
	if err != nil {
		return fail(err)
	}
	allMet, err := printVerdicts(stdout, c, objects)
	switch {
	case err != nil:
		return fail(err)
	case !allMet:
		return exitNotMet
	}
	return exitAllMet
}
