// Command bench measures kubewait beside what one would write by hand, and prints
// a Markdown table. README.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/test/envtest"
)

// A row is one experiment, which fills some lines of the table.
type row struct {
	name    string
	server  bool
	measure func(context.Context, *settings, *table) error
}

// rows run in this order. Those that cache the whole cluster come before those that fill it.
var rows = []row{
	{"ready", false, measureReady},
	{"until", true, measureUntil},
	{"workflow", true, measureWorkflow},
	{"external", true, measureExternal},
	{"linear", true, measureLinear},
	{"apply", true, measureApply},
	{"requests", true, measureRequests},
	{"busy", true, measureBusy},
	{"unmet", true, measureUnmet},
	{"ticks", true, measureTicks},
	{"selection", true, measureSelection},
	{"overdue", true, measureOverdue},
	{"outage", true, measureOutage},
	{"copies", true, measureCopies},
	{"restart", true, measureRestart},
	{"strangers", true, measureStrangers},
	{"secrets", true, measureSecrets},
	{"teardown", true, measureTeardown},
	{"controllers", true, measureControllers},
	{"rescheduled", true, measureRescheduled},
	{"annotation", true, measureAnnotation},
	{"waits", true, measureWaits},
}

func main() {
	serveAsEditor()
	s, err := parseSettings(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	if err := report(s, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// report prints each row's lines as soon as they are measured.
func report(s *settings, out io.Writer) (err error) {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt)
	defer cancel()
	if slices.ContainsFunc(s.rows, func(r row) bool { return r.server }) {
		stop, startErr := testbed.Start(ctx, envtest.Options{})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	if s.cpuProfile != "" {
		file, err := os.Create(s.cpuProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	t := table{out: out}
	began := time.Now()
	for _, r := range s.rows {
		log.Printf("measuring %s", r.name)
		err = r.measure(ctx, s, &t)
		if t.flush(); err != nil {
			err = fmt.Errorf("row %s: %w", r.name, err)
			break
		}
	}
	fmt.Fprintf(out, "\n%s %s/%s, %d CPUs, %v\n", runtime.Version(), runtime.GOOS, runtime.GOARCH,
		runtime.GOMAXPROCS(0), time.Since(began).Round(time.Second))
	return err
}
