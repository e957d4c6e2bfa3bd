package write

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/internal/kube"
)

// noSuchVersion makes an apply create-only. The API server ignores the version when it
// creates, and otherwise finds it in conflict. A plain create would leave the fields to
// an Update entry, from which no apply can remove them.
const noSuchVersion = "9223372036854775807"

// requests builds and sends the writes to objects of one kind.
type requests struct {
	kube *kube.Client
	kind kinds.Kind
	// manager is the workflow's field manager.
	manager string
	// dryRun is that option of each request.
	dryRun []string
}

// apply applies body, provided that the object is still live, or still missing if live is nil.
func (r requests) apply(
	ctx context.Context, body *unstructured.Unstructured, live client.Object,
) (client.Object, error) {
	request := body.DeepCopy()
	if live == nil {
		request.SetResourceVersion(noSuchVersion)
	} else {
		request.SetUID(live.GetUID())
		request.SetResourceVersion(live.GetResourceVersion())
	}
	err := r.kube.Apply(ctx, request, &client.ApplyOptions{FieldManager: r.manager, Force: new(true), DryRun: r.dryRun})
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return nil, fmt.Errorf("%w: %s", ErrChanged, err.Error())
	case err != nil:
		return nil, err
	}
	return r.kind.Convert(request)
}

// patch merges changes into the object as it was read. spec may be nil.
func (r requests) patch(
	ctx context.Context, live client.Object, changes Metadata, spec map[string]any,
) (client.Object, error) {
	type metadata struct {
		Metadata
		ResourceVersion string `json:"resourceVersion"`
	}
	patch, err := json.Marshal(struct {
		Metadata metadata       `json:"metadata"`
		Spec     map[string]any `json:"spec,omitempty"`
	}{metadata{changes, live.GetResourceVersion()}, spec})
	if err != nil {
		return nil, err
	}
	return r.sendPatch(ctx, r.kind.ObjectWith(map[string]any{}, live), client.RawPatch(types.MergePatchType, patch))
}

func (r requests) sendPatch(
	ctx context.Context, obj *unstructured.Unstructured, patch client.Patch,
) (client.Object, error) {
	err := r.kube.Patch(ctx, obj, patch, &client.PatchOptions{FieldManager: r.manager, DryRun: r.dryRun})
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return nil, ErrChanged
	case err != nil:
		return nil, err
	}
	return r.kind.Convert(obj)
}

func (r requests) delete(
	ctx context.Context, live client.Object, propagation metav1.DeletionPropagation,
) (bool, error) {
	named := r.kind.Blank()
	named.SetNamespace(live.GetNamespace())
	named.SetName(live.GetName())
	err := r.kube.Delete(ctx, named, &client.DeleteOptions{
		PropagationPolicy: &propagation, DryRun: r.dryRun,
		Preconditions: &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
	})
	switch {
	case apierrors.IsConflict(err):
		return false, ErrChanged
	case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
		return false, nil
	}
	return err == nil, err
}
