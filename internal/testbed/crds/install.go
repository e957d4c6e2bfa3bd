// Package crds installs CRDs in a control plane that has one API server.
package crds

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Install creates or updates the definitions, which it may change, and returns once they are served.
func Install(ctx context.Context, cfg *rest.Config, definitions ...*apiextensionsv1.CustomResourceDefinition) error {
	if _, err := envtest.InstallCRDs(cfg, envtest.CRDInstallOptions{CRDs: definitions, MaxTime: 90 * time.Second}); err != nil {
		return err
	}
	api, err := crdclient.NewForConfig(cfg)
	if err != nil {
		return err
	}
	for _, crd := range definitions {
		if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return backdate(ctx, api.CustomResourceDefinitions(), crd.Name) }); err != nil {
			return fmt.Errorf("installing CRD %s: %w", crd.Name, err)
		}
	}
	return nil
}

// backdate makes a CRD look a minute older. For five seconds after one is established, the
// API server holds each create for two, so that its peers can catch up. Here it has none.
func backdate(ctx context.Context, api crdclient.CustomResourceDefinitionInterface, name string) error {
	crd, err := api.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if established := apihelpers.FindCRDCondition(crd, apiextensionsv1.Established); established != nil {
		established.LastTransitionTime.Time = established.LastTransitionTime.Add(-time.Minute)
		_, err = api.UpdateStatus(ctx, crd, metav1.UpdateOptions{})
	}
	return err
}
