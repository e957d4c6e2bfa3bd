package objects

import (
	"context"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// converge takes one object from live, which may be nil, to its desired state. The error
// is errReadAgain if live has become outdated.
func (s *Set) converge(ctx context.Context, m *member, live client.Object) (outcome, error) {
	m.known.wasPending = false
	if live == nil || live.GetDeletionTimestamp() != nil {
		return s.convergeAbsent(ctx, m, live)
	}
	if s.isAsApplied(m, live) {
		return s.accept(ctx, m, live)
	}
	if objection, err := s.objection(ctx, live, m.known); err != nil {
		return outcome{}, err
	} else if objection != nil {
		return outcome{verdict: *objection}, nil
	}
	if s.Settings.CreateOnly {
		return s.markExisting(ctx, m, live)
	}
	body, err := s.body(m, live)
	if err != nil {
		return outcome{}, err
	}
	if s.isAsDesired(body, live) && !s.hasFormerManager(live) && !s.hasUnwantedReference(live) {
		s.remember(m, live)
		return s.accept(ctx, m, live)
	}
	if !m.mayChangeWhileReady {
		if verdict, err := s.judge(ctx, live); err != nil || verdict.State == condition.Met {
			return outcome{verdict: pending("it is yet to be changed"), awaitsTurn: err == nil}, err
		}
	}
	return s.write(ctx, m, body, live)
}

// convergeAbsent handles an object that is missing, or will be once it has terminated.
func (s *Set) convergeAbsent(ctx context.Context, m *member, terminating client.Object) (outcome, error) {
	if terminating != nil {
		if err := s.noteTerminatingJob(ctx, m, terminating); err != nil {
			return outcome{}, err
		}
	}
	body, err := s.body(m, nil)
	if err != nil {
		return outcome{}, err
	}
	if verdict := s.pastRun(m.entry); verdict != nil {
		if terminating == nil {
			*m.known = tracked{jobEnded: true}
		}
		obj, err := s.Settings.Kind.convert(body)
		return outcome{verdict: *verdict, applied: obj}, err
	}
	if terminating != nil {
		return outcome{verdict: pending("it is being deleted, and will be created again")}, nil
	}
	return s.write(ctx, m, body, nil)
}

// isAsApplied reports whether live is as this process has last seen it in its desired state.
func (s *Set) isAsApplied(m *member, live client.Object) bool {
	applied := m.known.applied
	if live.GetDeletionTimestamp() != nil {
		return false
	}
	if s.Settings.CreateOnly {
		return live.GetUID() != "" && applied.uid == live.GetUID() && applied.resourceVersion == live.GetResourceVersion()
	}
	if !applied.matches(m.digest, live, s.Settings.Names.FieldManager) {
		return false
	}
	unchanged := applied.resourceVersion == live.GetResourceVersion()
	return unchanged || s.isThisSteps(live, m.known)
}

// remember notes that obj is the step's own, and in its desired state.
func (s *Set) remember(m *member, obj client.Object) {
	m.known.uid = obj.GetUID()
	if obj == m.cached {
		m.known.applied = snapshotOfCached(m.digest, obj, s.Settings.Names.FieldManager)
	} else {
		m.known.applied = snapshotOf(m.digest, obj, s.Settings.Names.FieldManager)
	}
	m.known.repairs.desired = s.repairedState(m)
	s.forgetReplicas(m.key)
}

// accept judges an object that needed no write.
func (s *Set) accept(ctx context.Context, m *member, live client.Object) (outcome, error) {
	m.known.repairs.streak.noWriteNeeded(s.Clock.Now())
	// The owner may have lost its finalizer since the object was applied.
	if err := s.prepareForTeardown(ctx, live); err != nil {
		return outcome{}, err
	}
	return s.judgeApplied(ctx, m, live)
}

// write creates or updates the object.
func (s *Set) write(ctx context.Context, m *member, body *unstructured.Unstructured, live client.Object) (outcome, error) {
	if !s.allowsRepair(ctx, m, body, live) {
		return outcome{verdict: pending(m.known.repairs.cause)}, nil
	}
	if err := s.confirmBeforeRestoringReference(ctx, live); err != nil {
		return outcome{}, err
	}
	if err := s.prepareForTeardown(ctx, body); err != nil {
		return outcome{}, err
	}
	// If the reply is lost, neither the snapshot nor the cache says what is there.
	m.known.applied, m.known.jobEnded = snapshot{}, false

	current, err := s.prepareManagedFields(ctx, body, live)
	if err != nil {
		return outcome{}, s.explain("preparing its managedFields", err, body, live)
	}
	if live == nil {
		s.restoreReplicas(m.key, body)
	}
	reply, err := s.applyAs(ctx, s.Settings.Names.FieldManager, body, current)
	if err != nil {
		verdict, err := s.handleRefusal(ctx, m, body, current, err)
		return outcome{verdict: verdict}, err
	}
	if s.hasUnwantedReference(reply) {
		// An earlier writer set the reference, so no apply removes it.
		if reply, err = s.leaveInPlace(ctx, reply); err != nil {
			return outcome{}, err
		}
	}

	if changedIt := live == nil || live.GetResourceVersion() != reply.GetResourceVersion(); changedIt {
		s.noteWrite(m)
	}
	if live == nil && s.Watched != nil {
		// If the cache has a selector that leaves the object out, no event will come.
		s.Owner.WakeAfter(recheckSoon)
	}
	s.remember(m, reply)
	return s.judgeApplied(ctx, m, reply)
}

// prepareManagedFields makes the coming apply remove what it should, and no more. It
// returns the object as it is afterwards.
func (s *Set) prepareManagedFields(ctx context.Context, body *unstructured.Unstructured, live client.Object) (client.Object, error) {
	if live == nil {
		return nil, nil
	}
	if s.hasFormerManager(live) {
		var err error
		if live, err = s.takeOverFormerFields(ctx, live); err != nil {
			return nil, err
		}
	}
	return s.handOverReplicas(ctx, body, live)
}

// markExisting gives an object of a CreateOnly step the marks that it lacks, by a patch
// that leaves all else alone.
func (s *Set) markExisting(ctx context.Context, m *member, live client.Object) (outcome, error) {
	owner := s.Owner.Identity()
	labels, annotations := s.marks(m.entry)
	hasMarks := maps.Equal(live.GetLabels(), merged(live.GetLabels(), labels)) &&
		maps.Equal(live.GetAnnotations(), merged(live.GetAnnotations(), annotations))
	if !hasMarks || s.needsReference(m.key) != owner.isReferredToBy(live) {
		marks := &unstructured.Unstructured{}
		marks.SetLabels(labels)
		marks.SetAnnotations(annotations)
		if !s.allowsRepair(ctx, m, marks, live) {
			return outcome{verdict: pending(m.known.repairs.cause)}, nil
		}
		if err := errors.Join(s.confirmBeforeRestoringReference(ctx, live), s.prepareForTeardown(ctx, live)); err != nil {
			return outcome{}, err
		}
		// Any controller that is left is a deleted owner of the same name.
		references := slices.DeleteFunc(slices.Clone(live.GetOwnerReferences()), isController)
		references = slices.DeleteFunc(references, owner.isTargetOf)
		if s.needsReference(m.key) {
			references = append(references, owner.reference())
		}
		var err error
		if live, err = s.patchMetadata(ctx, live, map[string]any{"labels": labels, "annotations": annotations, "ownerReferences": references}); err != nil {
			return outcome{}, err
		}
		s.noteWrite(m)
	}
	s.remember(m, live)
	return s.accept(ctx, m, live)
}

func isController(ref metav1.OwnerReference) bool { return ref.Controller != nil && *ref.Controller }

func (s *Set) hasUnwantedReference(obj client.Object) bool {
	return s.Settings.Retain && s.Owner.Identity().isReferredToBy(obj)
}

// confirmBeforeRestoringReference guards against the garbage collector, which may be
// orphaning live for a deletion that the cache has not shown yet. Putting the reference
// back would have it deleted.
func (s *Set) confirmBeforeRestoringReference(ctx context.Context, live client.Object) error {
	if live == nil || !s.needsReference(client.ObjectKeyFromObject(live)) || s.Owner.Identity().isReferredToBy(live) {
		return nil
	}
	return s.Owner.ConfirmNow(ctx)
}

// prepareForTeardown saves on the owner what its deletion will need to find the object.
func (s *Set) prepareForTeardown(ctx context.Context, obj client.Object) error {
	owner, namespace := s.Owner.Identity(), obj.GetNamespace()
	isElsewhere := namespace != "" && namespace != owner.Namespace
	escapesCollector := !s.Settings.Retain && !owner.canBeReferredToFrom(namespace)
	needsFinalizer := escapesCollector || s.hasJobFinalizer(obj)
	if !isElsewhere && !needsFinalizer {
		return nil
	}
	if isElsewhere {
		s.recordNamespace(namespace)
	}
	return s.Owner.Save(ctx, needsFinalizer)
}

func (s *Set) recordNamespace(namespace string) {
	if slices.Contains(s.Owner.Record(s.Settings.Step).Namespaces, namespace) {
		return
	}
	s.Owner.UpdateRecord(s.Settings.Step, func(r *StepRecord) {
		r.Namespaces = slices.Compact(slices.Sorted(slices.Values(append(r.Namespaces, namespace))))
	})
}

// judgeApplied gives the outcome of an object that is in its desired state.
func (s *Set) judgeApplied(ctx context.Context, m *member, obj client.Object) (outcome, error) {
	known := m.known
	known.floor, known.applied.resourceVersion = obj.GetResourceVersion(), obj.GetResourceVersion()
	verdict, err := s.judge(ctx, obj)
	if err != nil {
		return outcome{}, err
	}
	s.recordJobEnd(obj, verdict, known)
	known.wasPending = isOpen(verdict)
	if known.repairs.streak.looping {
		s.Owner.WakeAt(known.repairs.streak.nextAllowed())
		verdict = pending(known.repairs.cause)
	}
	return outcome{verdict: verdict, applied: obj}, nil
}

// judge says whether obj is ready.
func (s *Set) judge(ctx context.Context, obj client.Object) (condition.Verdict, error) {
	if s.Settings.ReadyWhen != nil {
		return s.Settings.ReadyWhen.Evaluate(obj), nil
	}
	verdict := condition.Ready().Evaluate(obj)
	if own := s.Settings.DefaultReadyWhen; own != nil {
		// Where the workflow's default says what Ready says, it has no rule for the kind.
		if overruled := own.Evaluate(obj); overruled != verdict {
			return overruled, nil
		}
	}
	if verdict.State == condition.Met {
		return verdict, nil
	}
	hasStatus, err := s.Kube.HasStatus(ctx, s.Settings.Kind.GVK, obj)
	if err == nil && !hasStatus {
		verdict = met("exists")
	}
	return verdict, err
}
