package pass

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/waitfor"
)

// Type is the constructor that has made a step.
type Type int

// The types of step. The zero value is none.
const (
	Object Type = iota + 1
	Objects
	External
	Wait
	Do
	OnDelete
	Computed
)

// Cleanup is dependent.CleanupPolicy, which documents the values.
type Cleanup int

// The policies.
const (
	InOrder Cleanup = iota
	GarbageCollect
	Retain
)

// A Declaration is what the author has said of a step, without its type parameters. Its functions are given
// an owner of the workflow's type, and a value is of ValueType.
type Declaration struct {
	Name      string
	Type      Type
	ValueType reflect.Type

	// Desired is that of an Object or Objects step. It returns objects or apply configurations.
	Desired func(context.Context, client.Object) ([]any, error)
	// Ensure and Delete are those of an External step.
	Ensure func(context.Context, client.Object) (any, condition.Verdict, error)
	Delete func(context.Context, client.Object) (condition.Verdict, error)
	// Subject is the function of a Wait or Computed step, and Call that of a Do or OnDelete step.
	Subject func(context.Context, client.Object) (any, waitfor.Subject, error)
	Call    func(context.Context, client.Object) (condition.Verdict, error)

	IncludeWhen, ActiveWhen, RetainWhen func(context.Context, client.Object) (bool, error)
	IfInstalled                         bool
	Cleanup                             Cleanup

	// Wait has the options of the step's wait to be ready, and Key gives its key, unless it is nil.
	Wait waitfor.Wait
	Key  func(client.Object) string

	// The rest is for Object and Objects steps.
	Settings          apply.Settings
	BeforeChange      func(context.Context, client.Object, client.ObjectKey) (condition.Verdict, error)
	BeforeChangeRetry time.Duration
}

// HasObjects reports whether it is an Object or Objects step.
func (d *Declaration) HasObjects() bool { return d.Type == Object || d.Type == Objects }

// hasResources reports whether the step leaves something to delete.
func (d *Declaration) hasResources() bool { return d.HasObjects() || d.Type == External }

// HasSwitch reports whether the step can be switched off by itself.
func (d *Declaration) HasSwitch() bool {
	return d.IncludeWhen != nil || d.ActiveWhen != nil || d.IfInstalled
}

// doesWorkOnce reports whether the record keeps the step's work from being done again.
func (d *Declaration) doesWorkOnce() bool { return d.Type == Do || d.Settings.Kind.Is(kinds.Job) }

func (d *Declaration) isWatched() bool { return d.Wait.Mode == waitfor.Await() }

// endsWithItsJobs reports whether the step is ready exactly when its Jobs have succeeded. Its wait then
// stores that, as with Once, which outlasts the loss of the record.
func (d *Declaration) endsWithItsJobs() bool {
	return d.Settings.Kind.Is(kinds.Job) && d.Settings.Readiness.OfStep == nil && d.Settings.Readiness.OfWorkflow == nil
}

// ReadyWait returns the step's wait to be ready.
func (d *Declaration) ReadyWait(subject waitfor.Subject, key string) engine.Wait {
	wait := engine.Wait(d.Wait)
	wait.Name, wait.For, wait.Key, wait.Once = d.Name, subject, key, wait.Once || d.endsWithItsJobs()
	wait.CheckTimeout = d.checkTimeout()
	return wait
}

// checkTimeout has the defaults of the steps that call the author's function. The waiter has that of a Probe, and a
// short one for a step that has timed out. A released Do keeps that, since later steps wait for its call.
func (d *Declaration) checkTimeout() time.Duration {
	switch {
	case d.Wait.CheckTimeout != 0:
	case d.Type == External, d.Type == Computed:
		return engine.DefaultCheckTimeout
	case d.Call != nil && d.Wait.OnTimeout != waitfor.Proceed():
		return waitfor.Forever
	}
	return d.Wait.CheckTimeout
}

// plainWait has only the step's mode and time limits.
func (d *Declaration) plainWait(key string) engine.Wait {
	return engine.Wait{
		Name: d.Name, Key: key, Mode: d.Wait.Mode, Timeout: d.Wait.Timeout, OnTimeout: d.Wait.OnTimeout,
		CheckTimeout: d.checkTimeout(),
	}
}

// A Step is a declaration in one workflow.
type Step struct {
	Declaration
	// Origin is what the Declaration is a copy of. Authors name the step by it.
	Origin *Declaration
	Node   *graph.Node
	// Required has the parents that the step is switched off with, OptionalParents those that it can
	// do without, and RestartOn those of that builder.
	Required, OptionalParents, RestartOn []*Step
	// CanBeSwitchedOff is set if the step, or one that it requires, has a switch.
	CanBeSwitchedOff bool

	// NewWorkflow sets the rest.

	// recorded is the step as an owner's record has it.
	recorded record.Step
	// view is the index of the step's objects among the workflow's views.
	view     int
	judge    apply.Judge
	duration prometheus.Observer
	// isRestartInput is set if a workload restarts on the step.
	isRestartInput bool
	// isBackedUp is set for an External step whose resource counts as data.
	isBackedUp bool
	// mayBecomeUnreadable is set if the deletion of an earlier step may keep the operator from reading its objects.
	mayBecomeUnreadable bool
	// isReadInTeardown is set if a later step's Delete or RetainWhen may read its objects.
	isReadInTeardown bool
	// isReadFromReport is set once the reconciler has asked for the step's value.
	isReadFromReport atomic.Bool
}

func (s *Step) observeDuration(start time.Time) { s.duration.Observe(time.Since(start).Seconds()) }

// stepList has a workflow's steps, one for each node of its graph.
type stepList struct {
	steps    []*Step
	byOrigin map[*Declaration]*Step
}

var stepDuration = prometheus.NewHistogramVec(prometheus.HistogramOpts{
	Name:    "kubewait_workflow_step_duration_seconds",
	Help:    "Time that one step takes in one pass: its functions, its requests and any polling.",
	Buckets: []float64{0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120},
}, []string{"controller", "workflow", "step"})

func init() { metrics.Registry.MustRegister(stepDuration) }
