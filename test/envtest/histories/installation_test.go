package histories

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/crds"
)

// discoveryLag is how long a running operator may take to notice that a kind has come or gone.
const discoveryLag = 6 * time.Second

// widgetKind is in a group of the run's own, so that the run can uninstall it.
func widgetKind(namespace string) testbed.Kind {
	gvk := schema.GroupVersionKind{Group: namespace + ".example.com", Version: "v1", Kind: "Widget"}
	return testbed.Kind{GroupVersionKind: gvk, ClusterScoped: true}
}

func (r *run) installWidgets(ctx context.Context) error {
	if err := crds.Install(ctx, testbed.Config(), widgetKind(r.namespace).CRD()); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, pace, testbed.Patience, true, func(ctx context.Context) (bool, error) {
		return testbed.Client().List(ctx, widgets.newList(r.namespace)) == nil, nil
	})
}

// uninstallWidgets returns once the CRD is gone, and so are all widgets.
func (r *run) uninstallWidgets(ctx context.Context) error {
	crd := widgetKind(r.namespace).CRD()
	if err := testbed.Client().Delete(ctx, crd); err != nil {
		return client.IgnoreNotFound(err)
	}
	return wait.PollUntilContextTimeout(ctx, pace, testbed.Patience, true, func(ctx context.Context) (bool, error) {
		err := testbed.Client().Get(ctx, client.ObjectKeyFromObject(crd), crd)
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	})
}
