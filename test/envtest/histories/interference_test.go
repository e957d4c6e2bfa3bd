package histories

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubewait/kubewait/internal/testbed"
)

const (
	byHand = client.FieldOwner("by-hand")
	// The webhook spoils the updates of this field manager.
	bystander = client.FieldOwner("bystander")

	unwellLabel     = "unwell"
	othersFinalizer = "other.example.com/slow"
)

var decoder = serializer.NewCodecFactory(testbed.Scheme).UniversalDeserializer()

// interfere makes a change that goes round the spec. It does nothing for a change of another sort.
func (r *run) interfere(ctx context.Context, c change) error {
	stored, exists := r.last.objects[c.object]
	switch {
	case c.verb == replaceOwner:
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":null,"finalizers":null}}`))
		return testbed.Client().Patch(ctx, r.blankOwner(), patch, byHand)
	case c.verb == removeFinalizer:
		return r.removeFinalizer(ctx)
	case c.verb == restoreOwner && r.settled().canBeRestored():
		return r.restoreOwner(ctx)
	case c.verb == install:
		return r.installWidgets(ctx)
	case c.verb == uninstall:
		return r.uninstallWidgets(ctx)
	case c.verb == mend:
		return r.mendObjects(ctx)
	case c.verb.isOneOf(plant, plantControlled) && !exists:
		return r.plant(ctx, c)
	case c.verb.changesAnObject() && exists && !stored.terminating:
		return r.changeByHand(ctx, c, stored)
	}
	return nil
}

// removeFinalizer leaves those of the garbage collector.
func (r *run) removeFinalizer(ctx context.Context) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		owner := r.blankOwner()
		if err := testbed.Client().Get(ctx, client.ObjectKeyFromObject(owner), owner); err != nil {
			return client.IgnoreNotFound(err)
		}
		controllerutil.RemoveFinalizer(owner, flowName)
		return client.IgnoreNotFound(testbed.Client().Update(ctx, owner, byHand))
	})
}

// canBeRestored reports whether the owner's finished work will count, and it needs no Adopt.
func (w situation) canBeRestored() bool {
	ids := w.now.ids()
	return w.isUndisturbed() && !slices.ContainsFunc(ids, func(o objectID) bool { return w.now.objects[o].isMarkedRetained }) &&
		slices.ContainsFunc(ids, func(o objectID) bool { return w.wanted()[o] != "" && o.kind() != jobs && !o.isExternal() })
}

func (r *run) restoreOwner(ctx context.Context) error {
	for _, stored := range r.last.objects {
		if !stored.refersToOwner {
			continue
		}
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"ownerReferences":null}}`))
		if err := testbed.Client().Patch(ctx, stored.whole.DeepCopyObject().(client.Object), patch, byHand); err != nil {
			return err
		}
	}
	restored := r.blankOwner()
	restored.Annotations, restored.Finalizers, restored.Spec = r.last.owner.Annotations, r.last.owner.Finalizers, r.last.owner.Spec
	if err := errors.Join(r.removeFinalizer(ctx), testbed.Client().Delete(ctx, r.blankOwner())); err != nil {
		return err
	}
	return testbed.Client().Create(ctx, restored.DeepCopy(), byHand)
}

func (r *run) changeByHand(ctx context.Context, c change, stored object) error {
	obj := stored.whole.DeepCopyObject().(client.Object)
	manager := byHand
	switch {
	case c.verb == deleteByHand, c.verb == removePlanted && stored.isForeign():
		return testbed.Client().Delete(ctx, obj)
	case c.verb == markUnwell:
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{unwellLabel: "true"}))
	case c.verb == addFinalizer:
		controllerutil.AddFinalizer(obj, othersFinalizer)
	case c.verb == editByWebhook:
		obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{"touched": time.Now().Format("150405.000")}))
		manager = bystander
	case c.verb != editByHand:
		return nil
	case c.object.kind() == secrets:
		secret := corev1ac.Secret(obj.GetName(), r.namespace).WithStringData(map[string]string{"content": "spoiled"})
		return testbed.Client().Apply(ctx, secret, byHand, client.ForceOwnership)
	default:
		spoil(obj)
	}
	return testbed.Client().Patch(ctx, obj, client.MergeFrom(stored.whole), manager)
}

// plant creates an object that the workflow did not write. One that the spec wants is left to the workflow.
func (r *run) plant(ctx context.Context, c change) error {
	m := r.model.Load()
	if m.wanted()[c.object] != "" || c.object.kind() == widgets && m.widgetsAreUninstalled {
		return nil
	}
	planted := formOf(m.spec, c.object)
	if !c.object.hasImmutableContent() {
		planted.content = "planted"
	}
	obj := c.object.desired(r.namespace, planted)
	if c.verb == plantControlled {
		obj.SetOwnerReferences([]metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Namespace", Name: r.namespace, UID: r.namespaceUID, Controller: new(true)},
		})
	}
	return testbed.Client().Create(ctx, obj, byHand)
}

// mendObjects undoes markUnwell and addFinalizer.
func (r *run) mendObjects(ctx context.Context) error {
	for _, stored := range r.last.objects {
		if !stored.isUnwell && !stored.hasOthersFinalizer {
			continue
		}
		// The operator is at work meanwhile, so the patch must not depend on the object's other finalizers.
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"`+unwellLabel+`":null}}}`))
		if stored.hasOthersFinalizer {
			patch = client.RawPatch(types.StrategicMergePatchType, []byte(`{"metadata":{"labels":{"`+unwellLabel+
				`":null},"$deleteFromPrimitiveList/finalizers":["`+othersFinalizer+`"]}}`))
		}
		err := testbed.Client().Patch(ctx, stored.whole.DeepCopyObject().(client.Object), patch, byHand)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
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
