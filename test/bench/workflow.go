package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

const (
	workflowName       = "bench.kubewait.example/app"
	createOrUpdateName = "`CreateOrUpdate`"
	// passesCounted is how many passes the requests of one repeat are counted over.
	passesCounted = 100
)

type step = dependent.Node[*ownerv1.Owner]

// A part is one object of an application, in the form that each side needs.
type part struct {
	step           func(after ...step) step
	createOrUpdate func(context.Context, client.Client, *ownerv1.Owner, labels.Set) error
	// stranger returns such an object that belongs to no owner.
	stranger func(namespace, name string) client.Object
}

// newPart gives both sides the same shape function. isReady may be nil.
func newPart[T any, P pointerTo[T]](name string, shape func(P), isReady func(P) bool) part {
	suffix := "-" + strings.ToLower(name)
	blank := func(owner *ownerv1.Owner) P {
		obj := P(new(T))
		obj.SetNamespace(owner.Namespace)
		obj.SetName(owner.Name + suffix)
		return obj
	}
	return part{
		step: func(after ...step) step {
			return dependent.Object(name, P(new(T)), func(_ context.Context, owner *ownerv1.Owner) (P, error) {
				obj := blank(owner)
				shape(obj)
				return obj, nil
			}).After(after...)
		},
		createOrUpdate: func(ctx context.Context, c client.Client, owner *ownerv1.Owner, marks labels.Set) error {
			obj := blank(owner)
			_, err := controllerutil.CreateOrUpdate(ctx, c, obj, func() error {
				shape(obj)
				obj.SetLabels(marks)
				return controllerutil.SetControllerReference(owner, obj, c.Scheme())
			})
			if err == nil && isReady != nil && !isReady(obj) {
				return errNotReady
			}
			return err
		},
		stranger: func(namespace, name string) client.Object {
			obj := blank(&ownerv1.Owner{ObjectMeta: named(namespace, name)})
			shape(obj)
			return obj
		},
	}
}

func createOrUpdateAll(ctx context.Context, c client.Client, owner *ownerv1.Owner, parts []part, marks labels.Set) error {
	for _, p := range parts {
		if err := p.createOrUpdate(ctx, c, owner, maps.Clone(marks)); err != nil {
			return err
		}
	}
	return nil
}

// application is five services of four objects each.
func application() []part {
	var parts []part
	for i := range 5 {
		parts = append(parts,
			newPart(fmt.Sprint("Config", i), shapeConfig, nil),
			newPart(fmt.Sprint("Secret", i), shapeSecret, nil),
			newPart(fmt.Sprint("Service", i), shapeService, nil),
			newPart[appsv1.Deployment](fmt.Sprint("Web", i), shapeDeployment, deploymentReady))
	}
	return parts
}

func shapeConfig(c *corev1.ConfigMap) {
	c.Data = map[string]string{"listen": ":8080", "log-level": "info"}
}

func shapeSecret(s *corev1.Secret) { s.Data = map[string][]byte{"token": []byte("not a real token")} }

func shapeService(s *corev1.Service) {
	s.Spec.ClusterIP = corev1.ClusterIPNone
	s.Spec.Selector = map[string]string{"app": s.Name}
	s.Spec.Ports = []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080), Protocol: corev1.ProtocolTCP}}
}

// measureWorkflow times a pass that finds every object as it should be. The peer
// keeps no status, and so does less.
func measureWorkflow(ctx context.Context, s *settings, t *table) (err error) {
	r, err := startRig(ctx)
	if err != nil {
		return err
	}
	defer r.stopInto(&err)
	parts := application()
	theirs, err := r.deploy(ctx, func(ctx context.Context, owner *ownerv1.Owner) error {
		return createOrUpdateAll(ctx, r.GetClient(), owner, parts, nil)
	})
	if err != nil {
		return err
	}
	for _, layout := range []struct {
		name    string
		chained int
	}{{"in a chain", 1}, {"side by side", 0}} {
		var steps []step
		for i, p := range parts {
			steps = append(steps, p.step(steps[max(i-layout.chained, 0):]...))
		}
		ours, err := r.deployWorkflow(ctx, steps)
		if err != nil {
			return err
		}
		work := fmt.Sprintf("settled workflow, %d objects %s: ", len(parts), layout.name)
		h := heading{work: work + "CPU", peer: createOrUpdateName, target: atMost(1)}
		if err := compareCPU(ctx, s, t, h, ours, theirs); err != nil {
			return err
		}
		h = heading{work + "requests", h.peer, number, none}
		for range s.repeats {
			var perPass [2]float64
			for i, side := range []workload{ours, theirs} {
				if perPass[i], err = r.requestsPerRun(side); err != nil {
					return err
				}
			}
			t.add(h, perPass[0], perPass[1])
		}
	}
	return nil
}

func (r *rig) requestsPerRun(w workload) (float64, error) {
	before := r.requests.Load()
	for range passesCounted {
		if err := w.run(); err != nil {
			return 0, err
		}
	}
	return float64(r.requests.Load()-before) / passesCounted, nil
}

func (r *rig) workflow(steps []step) (pass, error) {
	flow, err := dependent.NewWorkflow(r.waiter, dependent.Config{Name: workflowName}, steps...)
	return func(ctx context.Context, owner *ownerv1.Owner) error {
		report := flow.Reconcile(ctx, owner)
		if report.Proceed() {
			return nil
		}
		return fmt.Errorf("%w\n%v", errNotReady, report)
	}, err
}

func (r *rig) deployWorkflow(ctx context.Context, steps []step) (workload, error) {
	p, err := r.workflow(steps)
	if err != nil {
		return workload{}, err
	}
	return r.deploy(ctx, p)
}

// deploy settles a new owner, and rolls out each Deployment that its passes wait for.
func (r *rig) deploy(ctx context.Context, p pass) (workload, error) {
	owner, err := r.newOwner(ctx)
	if err != nil {
		return workload{}, err
	}
	return r.settle(ctx, owner, func(ctx context.Context, owner *ownerv1.Owner) error {
		if err := p(ctx, owner); err != nil {
			return errors.Join(err, rollOut(ctx, owner.Namespace))
		}
		return nil
	})
}
