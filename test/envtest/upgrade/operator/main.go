// Command operator is built by the upgrade test on each release and on today's code.
// So it may use only what the first release had, except in do.go.
//
// An Owner's spec.target says what it does. The operator prints what it has done, and for which owner.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waitfor/rollout"
)

// shortTimeout begins under the old operator and ends under the new one.
const shortTimeout = 8 * time.Second

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: operator KUBECONFIG LEASE")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(kubeconfig, leaseName string) error {
	ctrl.SetLogger(funcr.New(func(_, line string) { log.Print(line) }, funcr.Options{}))
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	if err := ownerv1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}

	r := &reconciler{}
	if r.waiter, err = waitfor.New(mgr, "upgrade"); err != nil {
		return err
	}
	lease := client.ObjectKey{Namespace: "default", Name: leaseName}
	if r.gate, err = rollout.New(r.waiter, rollout.Config{Lease: lease, Cooldown: time.Millisecond, MaxHold: time.Hour}); err != nil {
		return err
	}
	if r.workflow, err = newWorkflow(r.waiter, "upgrade.kubewait.example/app", time.Hour); err != nil {
		return err
	}
	if r.shortWorkflow, err = newWorkflow(r.waiter, "upgrade.kubewait.example/short", shortTimeout); err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(mgr).For(&ownerv1.Owner{}).WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		WatchesRawSource(r.waiter).Complete(reconcile.AsReconciler(mgr.GetClient(), r))
	if err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

type reconciler struct {
	waiter                  *waitfor.Waiter
	gate                    *rollout.Gate
	workflow, shortWorkflow *dependent.Workflow[*ownerv1.Owner]
}

func (r *reconciler) Reconcile(ctx context.Context, owner *ownerv1.Owner) (ctrl.Result, error) {
	defer fmt.Println("reconciled", owner.Name)
	signal := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: "signal"}}
	wait := waitfor.Wait{Name: "Signal", For: waitfor.Object(signal, condition.Exists()), Timeout: time.Hour}
	switch owner.Spec.Target {
	case "workflow":
		return r.workflow.Reconcile(ctx, owner).Result()
	case "short-workflow":
		return r.shortWorkflow.Reconcile(ctx, owner).Result()
	case "rollout":
		if owner.Annotations["done"] == "true" {
			return ctrl.Result{}, r.gate.Done(ctx, owner)
		}
		wait.Name, wait.For = "Turn", r.gate.Turn(owner, rollout.Applied{Revision: "1", Generation: owner.Generation}, "2")
	case "keyed":
		wait.Key = "a key"
	case "hourly":
		wait.Mode, wait.Timeout = waitfor.Reschedule(reschedule.Every(time.Hour)), 24*time.Hour
	case "reschedule":
		wait.Mode = waitfor.Reschedule(reschedule.Every(500 * time.Millisecond))
	case "poll":
		wait.Mode = waitfor.Poll(500 * time.Millisecond)
	case "short":
		wait.Timeout = shortTimeout
	case "timed-out":
		wait.Timeout, wait.OnTimeout = time.Second, waitfor.GiveUp()
	case "released":
		wait.Timeout, wait.OnTimeout = time.Second, waitfor.Proceed()
	}
	return r.waiter.Until(ctx, owner, wait).Result()
}
