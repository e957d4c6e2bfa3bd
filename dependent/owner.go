package dependent

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/engine"
)

// ownerClient reads and writes the owner's finalizers and record during one pass, on
// behalf of steps that run side by side. It implements objects.Owner.
type ownerClient struct {
	workflow *workflow
	pass     *engine.Pass
	// object is the caller's. Steps read it, so it is changed only while none is running.
	object client.Object

	// mu guards the rest, and the memory's confirmed and record.
	mu     sync.Mutex
	memory *ownerMemory
	// finalizers and annotation are as the API server has them.
	finalizers []string
	annotation string
	// written is set while object does not show what has been saved.
	written bool
	stale   bool
}

var _ objects.Owner = (*ownerClient)(nil)

func newOwnerClient(w *workflow, pass *engine.Pass, memory *ownerMemory, object client.Object) *ownerClient {
	annotation := object.GetAnnotations()[w.names.RecordAnnotation]
	if !memory.confirmed {
		memory.record = parseRecord(annotation, memory.identity)
	}
	return &ownerClient{workflow: w, pass: pass, object: object, memory: memory, finalizers: object.GetFinalizers(), annotation: annotation}
}

func (o *ownerClient) Identity() objects.Identity { return o.memory.identity }

func (o *ownerClient) Generation() int64 { return o.object.GetGeneration() }

// Confirm guards against a new leader's cache, which may still show an owner that the
// last leader has changed or torn down.
func (o *ownerClient) Confirm(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.memory.confirmed {
		return nil
	}
	return o.compareWithServer(ctx)
}

func (o *ownerClient) ConfirmNow(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.compareWithServer(ctx)
}

func (o *ownerClient) compareWithServer(ctx context.Context) error {
	if o.stale {
		return objects.ErrStaleOwner
	}
	live, err := o.Identity().Read(ctx, o.workflow.services.Kube)
	if err != nil {
		return err
	}
	if o.stale = live == nil || !o.agreesWith(live); o.stale {
		return objects.ErrStaleOwner
	}
	o.memory.confirmed = true
	return nil
}

func (o *ownerClient) agreesWith(live client.Object) bool {
	answersFor := o.workflow.answersForFinalizer
	sameSpec := live.GetGeneration() == o.object.GetGeneration()
	sameDeletion := (live.GetDeletionTimestamp() == nil) == (o.object.GetDeletionTimestamp() == nil)
	sameRecord := live.GetAnnotations()[o.workflow.names.RecordAnnotation] == o.annotation
	sameFinalizer := slices.ContainsFunc(live.GetFinalizers(), answersFor) == slices.ContainsFunc(o.finalizers, answersFor)
	return sameSpec && sameDeletion && sameRecord && sameFinalizer
}

func (o *ownerClient) isConfirmed() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.memory.confirmed
}

func (o *ownerClient) isStale() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stale
}

func (o *ownerClient) Record(step string) objects.StepRecord {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.memory.record.steps[step]
}

func (o *ownerClient) UpdateRecord(step string, change func(*objects.StepRecord)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.memory.record.update(step, change)
}

// answersForFinalizer reports whether the finalizer is the workflow's, or that of the code it replaces.
func (w *workflow) answersForFinalizer(name string) bool {
	return name == w.names.Finalizer || w.isFormerFinalizer(name)
}

func (w *workflow) isFormerFinalizer(name string) bool {
	return w.former != nil && name != w.names.Finalizer && slices.Contains(w.former.Finalizers, name)
}

// Save also exchanges any former finalizer for the workflow's, unless the owner is being
// deleted: none can be added then.
func (o *ownerClient) Save(ctx context.Context, withFinalizer bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	w, finalizers := o.workflow, o.finalizers
	if o.object.GetDeletionTimestamp() == nil {
		if slices.ContainsFunc(finalizers, w.isFormerFinalizer) {
			finalizers, withFinalizer = slices.DeleteFunc(slices.Clone(finalizers), w.isFormerFinalizer), true
		}
		if withFinalizer && !slices.Contains(finalizers, w.names.Finalizer) {
			finalizers = append(slices.Clone(finalizers), w.names.Finalizer)
		}
	}
	err := o.patch(ctx, finalizers)
	if apierrors.IsNotFound(err) {
		o.stale = true
		return objects.ErrStaleOwner
	}
	return err
}

// removeFinalizers lets the owner go.
func (o *ownerClient) removeFinalizers(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return client.IgnoreNotFound(o.patch(ctx, slices.DeleteFunc(slices.Clone(o.finalizers), o.workflow.answersForFinalizer)))
}

// patch stores the finalizers and the record, if either has changed.
func (o *ownerClient) patch(ctx context.Context, finalizers []string) error {
	names, annotation := o.workflow.names, o.memory.record.encode()
	changes := map[string]any{}
	if !slices.Equal(finalizers, o.finalizers) {
		changes["finalizers"] = finalizers
	}
	switch annotation {
	case o.annotation:
	case "":
		changes["annotations"] = map[string]*string{names.RecordAnnotation: nil}
	default:
		changes["annotations"] = map[string]string{names.RecordAnnotation: annotation}
	}
	if len(changes) == 0 {
		return nil
	}
	err := o.pass.PatchOwner(ctx, func(ctx context.Context, resourceVersion string) (client.Object, error) {
		changes["resourceVersion"] = resourceVersion
		patch, _ := json.Marshal(map[string]any{"metadata": changes}) // Strings always encode.
		// The copy takes the reply, so that the caller's unsaved edits stay.
		reply := o.object.DeepCopyObject().(client.Object)
		if err := o.workflow.services.Kube.PatchOwner(ctx, reply, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(names.FieldManager)); err != nil {
			return nil, err
		}
		return reply, nil
	})
	switch {
	case apierrors.IsConflict(err):
		o.stale = true
		return objects.ErrStaleOwner
	case err != nil:
		return fmt.Errorf("saving the finalizer and annotation on %s, which needs the patch verb: %w", o.Identity(), err)
	}
	o.finalizers, o.annotation, o.written, o.memory.confirmed = finalizers, annotation, true, true
	return nil
}

// copySavedToCaller puts what was saved on the caller's owner. No step may be running.
func (o *ownerClient) copySavedToCaller() {
	if !o.written {
		return
	}
	o.written = false
	name, annotations := o.workflow.names.RecordAnnotation, maps.Clone(o.object.GetAnnotations())
	if delete(annotations, name); o.annotation != "" {
		if annotations == nil {
			annotations = map[string]string{}
		}
		annotations[name] = o.annotation
	}
	o.object.SetAnnotations(annotations)
	o.object.SetFinalizers(o.finalizers)
}

func (o *ownerClient) WakeAfter(d time.Duration) {
	o.workflow.services.Queue.Wake(o.Identity().Key(), d)
}

func (o *ownerClient) WakeAt(t time.Time) { o.workflow.services.Queue.WakeAt(o.Identity().Key(), t) }

func (o *ownerClient) Warn(ctx context.Context, reason, message string) {
	o.workflow.announce(ctx, o.object, corev1.EventTypeWarning, reason, message)
}

func (o *ownerClient) sayLeftInPlace(ctx context.Context, message string) {
	o.workflow.announce(ctx, o.object, corev1.EventTypeNormal, eventLeftInPlace, message)
}
