package operator

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/store"
	"github.com/kubewait/kubewait/waitfor"
)

// Plan returns what the operator would change for db. It needs no manager, and changes nothing.
func Plan(ctx context.Context, c client.Client, config store.Config, db *v1.Database) (dependent.Changes, error) {
	r := &reconciler{Config: config, client: c}
	if err := r.buildWorkflow(waitfor.NewForClient(c, "database", waitfor.WithPause(isSuspended))); err != nil {
		return nil, err
	}
	return r.flow.Plan(ctx, db)
}
