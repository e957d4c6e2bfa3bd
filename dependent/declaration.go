package dependent

import (
	"context"
	"reflect"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/waitfor"
)

// A declaration is a step without its type parameters: all that its builders have set.
type declaration struct {
	name      string
	formerly  []string
	action    action
	valueType reflect.Type

	after, requires, afterIfIncluded, restartOn []*declaration

	includeWhen, activeWhen func(context.Context, client.Object) (bool, error)
	ifInstalled             bool
	cleanup                 CleanupPolicy

	mode                         waitfor.Mode
	timeout, remember, stableFor time.Duration
	onTimeout                    waitfor.Policy
	key                          func(client.Object) string
	once                         bool

	// objects is for Object and Objects steps. NewWorkflow completes it.
	objects objects.Settings

	beforeChange      func(context.Context, client.Object, client.ObjectKey) (condition.Verdict, error)
	beforeChangeRetry time.Duration

	// builders names those that were called and that only some steps take.
	builders []string
	// mistakes are kept for NewWorkflow, since builders return no error.
	mistakes []string
}

// An action is what sets one kind of step apart from the others.
type action interface {
	traits() traits
	// prepare returns what to wait for in this pass. It changes no resource.
	prepare(context.Context, *stepRun) (target, error)
	// plan does for [Workflow.Plan] what prepare and the wait do for a pass.
	plan(context.Context, *stepRun) error
}

// An external is the action of an External step.
type external interface {
	// delete reports Met once the resource is gone.
	delete(context.Context, client.Object) (condition.Verdict, error)
}

// traits are the constants of one kind of step.
type traits struct {
	// description fits "does not apply to ...".
	description string
	// builders are those that it takes, besides the ones that every step does.
	builders []string
	// shape is a Mermaid node, with %s for the label.
	shape string
}

// A target is what a step waits for in one pass.
type target struct {
	subject waitfor.Subject
	// key is that of a step with a desired state.
	key string
	// staysMet is set if the step, once it is met, can never be unmet under the same key.
	staysMet bool
	// whenSkipped, if set, is called when the wait has skipped its check.
	whenSkipped func(ctx context.Context, isMet bool) error
	// fetchValue gets the step's value when the wait has skipped its check, and the
	// process that made the last one is gone. It is nil if the value needs no check.
	fetchValue func(context.Context) (any, error)
}

func (d *declaration) hasObjects() bool { return d.objects.Kind.GoType != nil }

func (d *declaration) isExternal() bool {
	_, is := d.action.(external)
	return is
}

// hasResources reports whether the step leaves something to delete.
func (d *declaration) hasResources() bool { return d.hasObjects() || d.isExternal() }

func (d *declaration) hasSwitch() bool {
	return d.includeWhen != nil || d.activeWhen != nil || d.ifInstalled
}

func (d *declaration) watches() bool { return d.mode == waitfor.Await() }

func (d *declaration) runsOnDelete() bool {
	_, is := d.action.(onDeleteAction)
	return is
}

// wait is the step's wait to be ready.
func (d *declaration) wait(subject waitfor.Subject, key string) waitfor.Wait {
	wait := d.plainWait(subject, key)
	wait.Remember, wait.Once, wait.StableFor = d.remember, d.once, d.stableFor
	return wait
}

// plainWait has only the step's mode and deadline.
func (d *declaration) plainWait(subject waitfor.Subject, key string) waitfor.Wait {
	return waitfor.Wait{Name: d.name, For: subject, Key: key, Mode: d.mode, Timeout: d.timeout, OnTimeout: d.onTimeout}
}
