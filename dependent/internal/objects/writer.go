package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
)

// Every write to an object is in this file. Each has the version that was read as its precondition,
// and returns errReadAgain if that fails.

// noSuchVersion makes an apply create-only. The API server ignores the version when it
// creates, and otherwise finds it in conflict. A plain create would leave the fields to
// an Update entry, from which no apply can remove them.
const noSuchVersion = "9223372036854775807"

// trial returns a Set whose writes are dry runs.
func (s *Set) trial() *Set {
	trial := *s
	trial.DryRun = true
	return &trial
}

func (s *Set) dryRun() []string {
	if s.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// apply applies body, provided that the object is still live, or still missing if live is nil. It returns the reply.
func (s *Set) apply(ctx context.Context, body *unstructured.Unstructured, live client.Object) (client.Object, error) {
	if err := s.Owner.Confirm(ctx); err != nil {
		return nil, err
	}
	request := body.DeepCopy()
	if live == nil {
		request.SetResourceVersion(noSuchVersion)
	} else {
		request.SetUID(live.GetUID())
		request.SetResourceVersion(live.GetResourceVersion())
	}
	options := []client.ApplyOption{client.FieldOwner(s.Names.workflow), client.ForceOwnership}
	if s.DryRun {
		options = append(options, client.DryRunAll)
	}
	err := s.Kube.Apply(ctx, request, options...)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("%w: %s", errReadAgain, err.Error())
	} else if err != nil {
		return nil, err
	}
	return s.takeReply(request)
}

func (s *Set) takeReply(reply *unstructured.Unstructured) (client.Object, error) {
	obj, err := s.Kind.Convert(reply)
	if err != nil {
		return nil, err
	}
	if !s.DryRun {
		s.View.Note(obj)
	}
	return obj, nil
}

// tryApplyUnder is a dry run of an apply to live, as if that had these managedFields.
func (s *Set) tryApplyUnder(ctx context.Context, entries []metav1.ManagedFieldsEntry, body *unstructured.Unstructured, live client.Object) (client.Object, error) {
	before, after := s.objectWith(contentOf(live), live), s.mergedUnder(entries, body, live)
	before.SetResourceVersion(live.GetResourceVersion())
	err := s.Kube.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), client.FieldOwner(s.Names.workflow), client.DryRunAll)
	if err != nil {
		return nil, readAgainIfChanged(err)
	}
	return s.Kind.Convert(after)
}

// mergedUnder works out what an apply would make of live, if that had these managedFields.
func (s *Set) mergedUnder(entries []metav1.ManagedFieldsEntry, body *unstructured.Unstructured, live client.Object) *unstructured.Unstructured {
	others := slices.DeleteFunc(slices.Clone(entries), s.Names.isOwnEntry)
	own := slices.DeleteFunc(slices.Clone(entries), func(entry metav1.ManagedFieldsEntry) bool { return !s.Names.isOwnEntry(entry) })
	return s.objectWith(fields.Merge(contentOf(live), contentOf(body), fields.In(own...), fields.In(others...)), live)
}

// tryCreate returns nil if obj could be created once its name is free. The name is checked last, after validation and admission.
func (s *Set) tryCreate(ctx context.Context, obj *unstructured.Unstructured) error {
	return client.IgnoreAlreadyExists(s.Kube.Create(ctx, obj.DeepCopy(), client.DryRunAll))
}

// patch merges changes into obj as it was read, and returns the reply.
func (s *Set) patch(ctx context.Context, obj client.Object, metadata, spec map[string]any) (client.Object, error) {
	if err := s.Owner.Confirm(ctx); err != nil {
		return nil, err
	}
	metadata["resourceVersion"] = obj.GetResourceVersion()
	changes := map[string]any{"metadata": metadata}
	if spec != nil {
		changes["spec"] = spec
	}
	patch, err := json.Marshal(changes)
	if err != nil {
		return nil, err
	}
	patched := s.objectWith(map[string]any{}, obj)
	options := &client.PatchOptions{FieldManager: s.Names.workflow, DryRun: s.dryRun()}
	if err := s.Kube.Patch(ctx, patched, client.RawPatch(types.MergePatchType, patch), options); err != nil {
		return nil, readAgainIfChanged(err)
	}
	return s.takeReply(patched)
}

// patchReferences gives an object that has just been applied the references that it should have. It
// does not give up on a conflict, since a workload's controller answers each apply with a write of its own.
func (s *Set) patchReferences(ctx context.Context, applied client.Object) (client.Object, error) {
	if s.DryRun { // The reply to a dry run is not stored, so it cannot be patched.
		applied.SetOwnerReferences(s.wantedReferences(applied))
		return applied, nil
	}
	for obj, try := applied, 1; ; try++ {
		reply, err := s.patch(ctx, obj, map[string]any{"ownerReferences": s.wantedReferences(obj)}, nil)
		if !errors.Is(err, errReadAgain) || try == maxTries {
			return reply, err
		}
		if obj, err = s.View.Read(ctx, client.ObjectKeyFromObject(obj)); err != nil {
			return nil, err
		}
		if obj == nil || obj.GetUID() != applied.GetUID() || !slices.EqualFunc(obj.GetOwnerReferences(), applied.GetOwnerReferences(), isSameTarget) {
			return nil, errReadAgain
		}
	}
}

func isSameTarget(a, b metav1.OwnerReference) bool { return a.UID == b.UID }

// delete deletes the object as it was read, and no other. It reports false if that is gone already.
func (s *Set) delete(ctx context.Context, obj client.Object, propagation metav1.DeletionPropagation) (bool, error) {
	if err := s.Owner.ConfirmDeletion(ctx); err != nil {
		return false, err
	}
	target := s.Kind.Blank()
	target.SetNamespace(obj.GetNamespace())
	target.SetName(obj.GetName())
	err := s.Kube.Delete(ctx, target, &client.DeleteOptions{
		PropagationPolicy: &propagation, DryRun: s.dryRun(),
		Preconditions: &metav1.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())},
	})
	switch {
	case apierrors.IsConflict(err):
		return false, errReadAgain
	case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
		return false, nil
	}
	return err == nil, err
}

// propagation is always named, because a Job's default is to leave its Pods behind.
func (s *Settings) propagation() metav1.DeletionPropagation {
	if s.DeleteInForeground {
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

func readAgainIfChanged(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errReadAgain
	}
	return err
}

// imagine stands in for a creation that a dry run cannot try, since what it needs is yet to happen.
func (s *Set) imagine(ctx context.Context, body *unstructured.Unstructured) (outcome, error) {
	obj, err := s.Kind.Convert(body)
	if err == nil {
		s.Owner.Report(ctx, s.changeOf(Create, nil, obj, nil))
	}
	return outcome{verdict: met(""), applied: inventory.Whole(obj)}, err
}
