package histories

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubewait/kubewait/internal/testbed"
)

const (
	byHand = client.FieldOwner("by-hand")
	// The webhook spoils the updates of this field manager.
	bystander = client.FieldOwner("bystander")
)

var decoder = serializer.NewCodecFactory(testbed.Scheme).UniversalDeserializer()

// interfere makes a change that goes round the spec. One to a missing object does nothing.
func (r *run) interfere(ctx context.Context, c change) error {
	if c.verb == replaceOwner {
		return testbed.Client().Patch(ctx, r.blankOwner(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":null}}`)), byHand)
	}
	stored, exists := r.last.objects[c.object]
	if !exists {
		return nil
	}
	obj := stored.whole.DeepCopyObject().(client.Object)
	switch {
	case c.verb == deleteByHand:
		return testbed.Client().Delete(ctx, obj)
	case c.verb == editByWebhook:
		obj.GetLabels()["touched"] = time.Now().Format("150405.000")
		return testbed.Client().Patch(ctx, obj, client.MergeFrom(stored.whole), bystander)
	case c.object.kind() == secrets:
		secret := corev1ac.Secret(obj.GetName(), r.namespace).WithStringData(map[string]string{"content": "spoiled"})
		return testbed.Client().Apply(ctx, secret, byHand, client.ForceOwnership)
	default:
		spoil(obj)
		return testbed.Client().Patch(ctx, obj, client.MergeFrom(stored.whole), byHand)
	}
}

// admit is the run's mutating webhook. What it changes does not show in managedFields.
func (r *run) admit(req admission.Request) admission.Response {
	if req.Operation == admissionv1.Delete {
		return admission.Allowed("")
	}
	decoded, _, err := decoder.Decode(req.Object.Raw, nil, nil)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	var options metav1.UpdateOptions
	if err := json.Unmarshal(req.Options.Raw, &options); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	obj := decoded.(client.Object)
	switch {
	case options.FieldManager == string(bystander):
		spoil(obj)
	case r.model.Load().webhookRuns && strings.HasPrefix(options.FieldManager, flowName):
		enforcePolicy(obj, req.Operation == admissionv1.Create)
	}
	changed, err := json.Marshal(obj)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, changed)
}

// enforcePolicy rewrites an image in every write, and immutable fields at creation.
func enforcePolicy(obj client.Object, isNew bool) {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		container := &obj.Spec.Template.Spec.Containers[0]
		container.Image = webhooksImage + strings.TrimPrefix(container.Image, webhooksImage)
	case *corev1.PersistentVolumeClaim:
		if isNew {
			obj.Spec.StorageClassName = new(webhooksClass)
		}
	case *batchv1.Job:
		if isNew {
			obj.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
		}
	}
}
