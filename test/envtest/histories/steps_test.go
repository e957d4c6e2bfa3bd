package histories

import (
	"context"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

type (
	App  = ownerv1.Owner
	node = dependent.Node[*App]
)

const flowName = "histories.example.com/app"

func (r *run) waiterOptions() []waitfor.Option {
	options := []waitfor.Option{waitfor.WithPause(func(owner client.Object) bool { return owner.(*App).Spec.Suspend })}
	if r.history.has(storeAnnotation) {
		options = append(options, waitfor.WithStore(waitfor.StoreAnnotation))
	}
	return options
}

// A call has what the arguments of one builder are made from.
type call struct {
	functions
	// earlier is nil unless the builder takes a step.
	earlier     node
	formerNames []any
}

// newWorkflow is the operator's code after the releases in m.
func (r *run) newWorkflow(waiter *waitfor.Waiter, m model) (*dependent.Workflow[*App], error) {
	var nodes []node
	byID := map[stepID]node{}
	for _, s := range m.declared() {
		c := call{functions: functions{r, s}}
		for _, name := range m.formerNames[s.id] {
			c.formerNames = append(c.formerNames, name)
		}
		declared := declare(m.name(s.id), c.functions)
		for _, u := range m.calls(s) {
			c.earlier = byID[u.on]
			callBuilder(declared, u.builder, c)
		}
		nodes, byID[s.id] = append(nodes, declared), declared
	}
	return dependent.NewWorkflow(waiter, dependent.Config{
		Name:             flowName,
		PruneUndeclared:  r.history.has(pruneUndeclared),
		OnlyHoldingSteps: r.history.has(onlyHoldingSteps),
	}, nodes...)
}

// callBuilder goes by the method's name, so the table cannot name one builder and call another.
func callBuilder(declared node, b builder, c call) {
	if string(b) == *omittedBuilder {
		return
	}
	var args []reflect.Value
	if b.entry().args != nil {
		for _, arg := range b.entry().args(c) {
			args = append(args, reflect.ValueOf(arg))
		}
	}
	reflect.ValueOf(declared).MethodByName(b.method()).Call(args)
}

func declare(name string, f functions) node {
	switch f.step.kind {
	case configMaps:
		return objects(name, &corev1.ConfigMap{}, f)
	case secrets:
		return objects(name, &corev1.Secret{}, f)
	case claims:
		return objects(name, &corev1.PersistentVolumeClaim{}, f)
	case deployments:
		return objects(name, &appsv1.Deployment{}, f)
	case jobs:
		return objects(name, &batchv1.Job{}, f)
	case clusterRoles:
		return objects(name, &rbacv1.ClusterRole{}, f)
	case widgets:
		return objects(name, widgetKind(f.run.namespace).Object("", ""), f)
	case external:
		return dependent.External(name, f, waitfor.Await())
	case action:
		return dependent.Do(name, f.act, waitfor.Await())
	case gate:
		return dependent.Wait(name, f.gate)
	default:
		return dependent.OnDelete(name, f.backUp, waitfor.Await())
	}
}

func objects[T client.Object](name string, blank T, f functions) node {
	return dependent.Objects(name, blank, func(_ context.Context, app *App) (desired []T, _ error) {
		if f.fails() {
			return nil, errFailing
		}
		for _, o := range objectsIn(app.Spec, f.step) {
			obj := o.desired(app.Namespace, formOf(app.Spec, o))
			if f.step.has(createOnly) && *omittedBuilder != string(createOnly) {
				obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{"random": rand.String(8)}))
			}
			desired = append(desired, obj.(T))
		}
		return desired, nil
	})
}
