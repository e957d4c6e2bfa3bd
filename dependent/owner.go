package dependent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/waitfor"
)

// errStaleOwner says that the owner has changed or gone since it was read. It is a
// conflict, which a pass answers with a short requeue.
var errStaleOwner = apierrors.NewConflict(schema.GroupResource{}, "owner", errors.New("it has changed since it was read"))

// savedMeta is the owner's metadata as the API server has it. Steps read the owner
// while it changes, so it is put on the owner only when they are done.
type savedMeta struct {
	resourceVersion string
	finalizers      []string
	record          string
	written         bool
}

func (m *marks) savedOn(owner client.Object) savedMeta {
	return savedMeta{resourceVersion: owner.GetResourceVersion(), finalizers: owner.GetFinalizers(), record: owner.GetAnnotations()[m.record]}
}

type finalizerChange int

const (
	leaveFinalizer finalizerChange = iota
	addFinalizer
	dropFinalizer
)

// open makes sure, before any step runs, that the owner is current and has what
// its deletion will need.
func (r *run) open(ctx context.Context) error {
	m := r.ownerMemory
	if !m.confirmed {
		m.record = parseRecord(r.saved.record)
	}
	if !r.teardown {
		change := leaveFinalizer
		if r.flow.ordered {
			change = addFinalizer
		}
		if err := r.save(ctx, change); err != nil {
			return err
		}
	}
	// A new leader's cache may still show an owner that the last one has torn down.
	if !m.confirmed && !r.saved.written {
		if err := r.confirmOwner(ctx); err != nil {
			return err
		}
	}
	m.confirmed = true
	r.publish()
	return nil
}

// confirmOwner asks the API server whether the owner is still as this pass sees it.
func (r *run) confirmOwner(ctx context.Context) error {
	live, err := r.lookUpOwner(ctx, r.ownerMemory.identity)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if live == nil || live.Generation != r.owner.GetGeneration() || (live.DeletionTimestamp != nil) != r.teardown ||
		live.Annotations[r.flow.marks.record] != r.saved.record ||
		slices.Contains(live.Finalizers, r.flow.marks.finalizer) != slices.Contains(r.saved.finalizers, r.flow.marks.finalizer) {
		return errStaleOwner
	}
	return nil
}

// lookUpOwner reads any owner uncached. It returns nil for one that is gone.
func (r *run) lookUpOwner(ctx context.Context, id identity) (*metav1.PartialObjectMetadata, error) {
	live := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: id.APIVersion, Kind: id.Kind}}
	err := r.flow.waiter.APIReader().Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, live)
	switch {
	case apierrors.IsNotFound(err) || err == nil && uidOf(live) != id.UID:
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", id, err)
	}
	return live, nil
}

// save brings the owner's finalizer and record up to date, if they are not.
func (r *run) save(ctx context.Context, change finalizerChange) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	marks, record := &r.flow.marks, r.ownerMemory.record.encoded
	has := slices.Contains(r.saved.finalizers, marks.finalizer)
	adding, dropping := change == addFinalizer && !has, change == dropFinalizer && has
	if !adding && !dropping && record == r.saved.record {
		return nil
	}
	changes := map[string]any{"resourceVersion": r.saved.resourceVersion}
	switch {
	case adding:
		changes["finalizers"] = append(slices.Clone(r.saved.finalizers), marks.finalizer)
	case dropping:
		changes["finalizers"] = without(r.saved.finalizers, marks.finalizer)
	}
	if record != r.saved.record {
		var value *string
		if record != "" {
			value = &record
		}
		changes["annotations"] = map[string]*string{marks.record: value}
	}
	// The copy takes the reply, so that the caller's unsaved edits stay.
	patched := r.owner.DeepCopyObject().(client.Object)
	err := r.patchMetadata(ctx, patched, changes)
	switch {
	case apierrors.IsNotFound(err) && dropping:
		return nil
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return errStaleOwner
	case err != nil:
		return fmt.Errorf("saving the finalizer and annotation on %s, which needs the patch verb: %w", r.ownerMemory.identity, err)
	}
	r.saved.resourceVersion, r.saved.record, r.saved.written = patched.GetResourceVersion(), record, true
	if finalizers, ok := changes["finalizers"].([]string); ok {
		r.saved.finalizers = finalizers
	}
	return nil
}

func (r *run) patchMetadata(ctx context.Context, obj client.Object, changes map[string]any) error {
	patch, err := json.Marshal(map[string]any{"metadata": changes})
	if err != nil {
		return err
	}
	return r.flow.waiter.Client().Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(r.flow.marks.manager))
}

// publish puts what was saved on the caller's owner. No step may be running.
func (r *run) publish() {
	if !r.saved.written {
		return
	}
	r.saved.written = false
	annotations := maps.Clone(r.owner.GetAnnotations())
	if r.saved.record == "" {
		delete(annotations, r.flow.marks.record)
	} else {
		annotations = with(annotations, r.flow.marks.record, r.saved.record)
	}
	r.owner.SetAnnotations(annotations)
	r.owner.SetFinalizers(r.saved.finalizers)
	r.owner.SetResourceVersion(r.saved.resourceVersion)
}

// failOnOwner ends a pass that could not read or write the owner. Unless the owner
// is merely stale, the summary says why.
func (r *run) failOnOwner(err error) {
	r.pass.Fail(err)
	if !errors.Is(err, errStaleOwner) {
		r.setSummary(waitfor.ReasonCheckFailed, err.Error(), false)
	}
}

func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

func without(list []string, item string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return s == item })
}
