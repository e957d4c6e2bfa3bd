package histories

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

type (
	App  = ownerv1.Owner
	node = dependent.Node[*App]
)

const flowName = "histories.example.com/app"

var (
	errFailing = errors.New("failing, as the history says")
	met        = condition.Verdict{State: condition.Met}
	pending    = condition.Verdict{State: condition.Pending, Message: "not yet"}
)

func (r *run) waiterOptions() []waitfor.Option {
	options := []waitfor.Option{waitfor.WithPause(func(owner client.Object) bool { return owner.(*App).Spec.Suspend })}
	if r.history.has(storeAnnotation) {
		options = append(options, waitfor.WithStore(waitfor.StoreAnnotation))
	}
	return options
}

// A release is the operator's code after the renames and retirements in a model.
type release struct {
	model
	run   *run
	nodes map[stepID]node
}

func (r *run) newWorkflow(waiter *waitfor.Waiter, m model) (*dependent.Workflow[*App], error) {
	code := release{m, r, map[stepID]node{}}
	var nodes []node
	for _, s := range m.declared() {
		code.nodes[s.id] = code.declare(s)
		nodes = append(nodes, code.nodes[s.id])
	}
	return dependent.NewWorkflow(waiter, dependent.Config{
		Name:             flowName,
		PruneUndeclared:  r.history.has(pruneUndeclared),
		OnlyHoldingSteps: r.history.has(onlyHoldingSteps),
	}, nodes...)
}

func (code release) declare(s step) node {
	name, _ := code.names(s.id)
	f := functions{code.run, s}
	switch s.kind {
	case configMaps:
		return withBuilders(code, s, objects(name, &corev1.ConfigMap{}, f))
	case secrets:
		return withBuilders(code, s, objects(name, &corev1.Secret{}, f))
	case claims:
		return withBuilders(code, s, objects(name, &corev1.PersistentVolumeClaim{}, f))
	case deployments:
		return withBuilders(code, s, objects(name, &appsv1.Deployment{}, f))
	case jobs:
		return withBuilders(code, s, objects(name, &batchv1.Job{}, f).Replace())
	case clusterRoles:
		return withBuilders(code, s, objects(name, &rbacv1.ClusterRole{}, f))
	case external:
		return withBuilders(code, s, dependent.External(name, f, waitfor.Await()))
	case action:
		return withBuilders(code, s, dependent.Do(name, f.act, waitfor.Await()).Key(func(*App) string { return "once" }))
	case gate:
		return withBuilders(code, s, dependent.Wait(name, f.gate))
	default:
		return withBuilders(code, s, dependent.OnDelete(name, f.backUp, waitfor.Await()))
	}
}

func objects[T client.Object](name string, blank T, f functions) *dependent.Step[*App, []T] {
	return dependent.Objects(name, blank, func(_ context.Context, app *App) (desired []T, _ error) {
		if err := f.failure(failFunction); err != nil {
			return nil, err
		}
		for _, o := range objectsIn(app.Spec, f.step) {
			desired = append(desired, o.desired(app.Namespace, contentOf(app.Spec, o)).(T))
		}
		return desired, nil
	})
}

func withBuilders[T any](code release, s step, built *dependent.Step[*App, T]) node {
	for _, b := range s.builders {
		switch b {
		case includeWhen:
			built.IncludeWhen(functions{code.run, s}.included)
		case retain:
			built.Cleanup(dependent.Retain)
		case garbageCollect:
			built.Cleanup(dependent.GarbageCollect)
		case allowDataLoss:
			built.AllowDataLoss()
		case oneAtATime:
			built.OneAtATime()
		case replace:
			built.Replace()
		}
	}
	for _, n := range code.needs(s) {
		earlier := code.nodes[n.step]
		switch code.edge(n) {
		case after:
			built.After(earlier)
		case requires:
			built.Requires(earlier)
		case afterIfIncluded:
			built.AfterIfIncluded(earlier)
		}
		if n.restartOn {
			built.RestartOn(earlier)
		}
	}
	if _, former := code.names(s.id); len(former) > 0 {
		built.Formerly(former...)
	}
	return built
}
