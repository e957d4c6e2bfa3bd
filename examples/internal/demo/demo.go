// Package demo stages the example operators: it finds them a cluster, prints a
// timeline of what the API server stores, and cleans up. None of it is needed
// in a real operator.
package demo

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/test/envtest"
)

// playLimit ends a demo that is stuck.
const playLimit = 5 * time.Minute

// Example is one runnable demo.
type Example struct {
	Name string
	// Manifests holds the generated config/*.yaml: CRDs and one ClusterRole.
	Manifests fs.FS
	// AddToScheme registers the example's own kinds.
	AddToScheme func(*runtime.Scheme) error
	// Workloads asks the embedded control plane for the real workload
	// controllers. If they cannot be had, Stage.Simulate is set.
	Workloads bool
	// NoSimulation makes it an error if the workload controllers cannot be had.
	NoSimulation bool
	// PodFate is passed to the embedded control plane, with Workloads.
	PodFate func(*corev1.Pod) envtest.Fate
	// Play adds the operator to Stage.Manager, starts it, and acts out the story.
	Play func(context.Context, *Stage) error
	// Plan, if set, takes the place of Play under the flag --plan.
	Plan func(context.Context, *Stage) error
}

// Main runs the example as a command, and exits unless it succeeds.
func Main(e Example) {
	// Not flag.CommandLine: controller-runtime puts its own --kubeconfig there.
	flags := flag.NewFlagSet(e.Name, flag.ExitOnError)
	var kubeconfig string
	flags.Func("kubeconfig", "run on the cluster of this `file` instead of an embedded control plane", func(path string) error {
		if kubeconfig = path; path == "" {
			return errors.New("name a file, or leave the flag out")
		}
		return nil
	})
	verbose := flags.Bool("v", false, "print the operator's log")
	var plan bool
	if e.Plan != nil {
		flags.BoolVar(&plan, "plan", false, "print what a takeover from the hand-written operator would change")
	}
	_ = flags.Parse(os.Args[1:]) // exits on an error
	if plan {
		e.Play = e.Plan
	}
	if flags.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flags.Arg(0))
		flags.Usage()
		os.Exit(2)
	}

	logger := logr.Discard()
	if *verbose {
		logger = funcr.New(func(name, args string) { fmt.Fprintln(os.Stderr, name, args) }, funcr.Options{})
	}
	log.SetLogger(logger)
	klog.SetLogger(logger)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := e.Run(ctx, os.Stdout, kubeconfig); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", e.Name, err)
		if ctx.Err() != nil {
			os.Exit(130)
		}
		os.Exit(1)
	}
}

// Run plays the example and writes its timeline to out.
//
// With no kubeconfig it starts a control plane, on which the operator has
// exactly its generated role. A forbidden request is an error.
func (e Example) Run(ctx context.Context, out io.Writer, kubeconfig string) (err error) {
	manifests, err := readManifests(e.Manifests)
	if err != nil {
		return err
	}
	s := &Stage{timeline: newTimeline(out)}
	defer func() { err = errors.Join(err, s.strike(ctx), s.audit.err()) }()
	if err := s.build(ctx, e, manifests, kubeconfig); err != nil {
		return err
	}

	playing, cancel := context.WithTimeout(ctx, playLimit)
	defer cancel()
	return e.Play(playing, s)
}
