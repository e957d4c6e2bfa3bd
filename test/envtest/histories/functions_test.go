package histories

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// outside is the world beyond the cluster, which outlasts the operator's restarts.
type outside struct {
	sync.Mutex
	resources map[stepID]types.UID
	// done has the actions and backups that have reported Met, and the external resources
	// whose Delete has during teardown.
	done map[stepID]bool
	// saved is what was done when the workflow last settled. None of it may be called again.
	saved            map[stepID]bool
	backupsMayFinish bool
}

// functions are those that a user writes for one step.
type functions struct {
	run  *run
	step step
}

func (f functions) failure(v verb) error {
	if f.run.model.Load().fails(v, f.step.id) {
		return errFailing
	}
	return nil
}

func (f functions) included(_ context.Context, app *App) (bool, error) {
	if err := f.failure(failIncludeWhen); err != nil {
		return false, err
	}
	return isIncluded(app.Spec, f.step.id), nil
}

func (f functions) gate(context.Context, *App) (struct{}, waitfor.Subject, error) {
	return struct{}{}, waitfor.Probe("the gate", func(context.Context) (condition.Verdict, error) {
		if f.run.model.Load().fails(failFunction, f.step.id) {
			return pending, nil
		}
		return met, nil
	}), nil
}

// call does work outside the cluster, unless the function is failing or must not be called.
func (f functions) call(ctx context.Context, name string, work func(*outside) condition.Verdict) (condition.Verdict, error) {
	o := &f.run.outside
	o.Lock()
	defer o.Unlock()
	switch {
	case isPlanning(ctx):
		f.run.report(planIsTrue, fmt.Sprintf("Plan called the %s of %s", name, f.step.id))
	case o.saved[f.step.id]:
		f.run.report(workIsDoneOnce, fmt.Sprintf("the %s of %s was called again after the workflow had settled with it done", name, f.step.id))
	}
	if err := f.failure(failFunction); err != nil {
		return pending, err
	}
	return work(o), nil
}

func (f functions) Ensure(ctx context.Context, _ *App) (struct{}, condition.Verdict, error) {
	verdict, err := f.call(ctx, "Ensure", func(o *outside) condition.Verdict {
		if o.resources[f.step.id] == "" {
			o.resources[f.step.id] = uuid.NewUUID()
		}
		return met
	})
	return struct{}{}, verdict, err
}

func (f functions) Delete(ctx context.Context, app *App) (condition.Verdict, error) {
	return f.call(ctx, "Delete", func(o *outside) condition.Verdict {
		delete(o.resources, f.step.id)
		o.done[f.step.id] = app.DeletionTimestamp != nil
		return met
	})
}

func (f functions) act(ctx context.Context, _ *App) (condition.Verdict, error) {
	return f.call(ctx, "function", func(o *outside) condition.Verdict {
		o.done[f.step.id] = true
		return met
	})
}

func (f functions) backUp(ctx context.Context, _ *App) (condition.Verdict, error) {
	return f.call(ctx, "function", func(o *outside) condition.Verdict {
		if !o.backupsMayFinish {
			return pending
		}
		o.done[f.step.id] = true
		return met
	})
}
