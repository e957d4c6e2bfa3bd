// Adopt is the operator of a project that has just adopted kubewait. It runs
// one wait on a real API server. hack/adopt.sh builds it outside the checkout.
//
// +groupName=adopt.kubewait.example
// +versionName=v1
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

func main() {
	ctrl.SetLogger(logr.Discard())
	gv := schema.GroupVersion{Group: "adopt.kubewait.example", Version: "v1"}
	scheme.Scheme.AddKnownTypes(gv, &Site{}, &SiteList{})
	metav1.AddToGroupVersion(scheme.Scheme, gv)
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	plane, err := envtest.Start(ctx, envtest.Options{CRDPaths: []string{"config"}})
	if err != nil {
		return err
	}
	defer func() { _ = plane.Stop() }()
	mgr, err := ctrl.NewManager(plane.Config(), ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	if err := setup(mgr); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return mgr.Start(ctx) })
	group.Go(func() error { defer cancel(); return exercise(ctx, mgr) })
	return group.Wait()
}

func exercise(ctx context.Context, mgr ctrl.Manager) error {
	name := metav1.ObjectMeta{Namespace: "default", Name: "blog"}
	site := &Site{ObjectMeta: name}
	if err := mgr.GetClient().Create(ctx, site); err != nil {
		return err
	}
	if err := expect(ctx, mgr.GetAPIReader(), site, waitfor.ReasonWaiting); err != nil {
		return err
	}
	if err := mgr.GetClient().Create(ctx, &corev1.ConfigMap{ObjectMeta: name}); err != nil {
		return err
	}
	return expect(ctx, mgr.GetAPIReader(), site, waitfor.ReasonMet)
}

func expect(ctx context.Context, reader client.Reader, site *Site, reason string) error {
	var stored *metav1.Condition
	if err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := reader.Get(ctx, client.ObjectKeyFromObject(site), site)
		stored = meta.FindStatusCondition(site.Status.Conditions, "ContentReady")
		return stored != nil && stored.Reason == reason, err
	}); err != nil {
		return fmt.Errorf("want reason %s, have %v: %w", reason, stored, err)
	}
	fmt.Println(stored.Type, stored.Status, stored.Reason, stored.Message)
	return nil
}
