package objects

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubewait/kubewait/condition"
)

// A Job is the one kind that must not come back when it vanishes. Its end is kept in the
// owner's record. A TTL may remove it before that end has been seen, so such a Job has
// the workflow's finalizer until the record is saved.

type jobStatus struct{ complete, failed, hasTTL bool }

func (s jobStatus) finished() bool { return s.complete || s.failed }

func jobStatusOf(obj client.Object) jobStatus {
	job, ok := obj.(*batchv1.Job)
	if !ok {
		job = &batchv1.Job{}
		// One that does not convert is rejected when it is applied.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(decoded(obj), job)
	}
	has := func(t batchv1.JobConditionType) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == t && c.Status == corev1.ConditionTrue })
	}
	return jobStatus{complete: has(batchv1.JobComplete), failed: has(batchv1.JobFailed), hasTTL: job.Spec.TTLSecondsAfterFinished != nil}
}

// HasJobs reports whether the step's kind is Job.
func (s *Settings) HasJobs() bool { return s.Kind.is(jobKind) }

func (s *Set) hasJobFinalizer(obj client.Object) bool {
	return s.Settings.HasJobs() && controllerutil.ContainsFinalizer(obj, s.Settings.Names.Finalizer)
}

func (s *Set) jobNeedsFinalizer(body, live client.Object) bool {
	if !s.Settings.HasJobs() || !jobStatusOf(body).hasTTL {
		return false
	}
	return live == nil || s.hasJobFinalizer(live) || !jobStatusOf(live).finished()
}

// pastRun returns how the Job ended, if it is not to run again.
func (s *Set) pastRun(e entry) *condition.Verdict {
	if !s.Settings.HasJobs() {
		return nil
	}
	record, name := s.Owner.Record(s.Settings.Step), e.key.String()
	switch state, succeeded := record.Succeeded[name]; {
	case state == e.state, succeeded && s.Settings.CreateOnly:
		return new(met("it has finished, and been removed"))
	case record.Failed[name] == e.state:
		return new(failed("it has failed, and been removed: change it to run it again"))
	}
	return nil
}

// recordJobEnd notes how a Job of the step has ended, if it has. One that failed and has
// no TTL is left out, so that deleting it runs it again.
func (s *Set) recordJobEnd(obj client.Object, verdict condition.Verdict, known *tracked) {
	if !s.Settings.HasJobs() {
		return
	}
	job := jobStatusOf(obj)
	if known.jobEnded = job.finished() && !s.hasJobFinalizer(obj); !job.finished() {
		return
	}
	key, succeeded := client.ObjectKeyFromObject(obj), verdict.State == condition.Met
	if !succeeded && !job.complete && !job.hasTTL {
		return
	}
	name, state := key.String(), obj.GetAnnotations()[s.Settings.Names.stateAnnotation]
	if p := s.Memory.plan.Load(); p != nil {
		wanted := p.byKey[key]
		switch {
		case wanted == nil:
			return
		case succeeded && s.Settings.CreateOnly: // Any state will do, and an adopted Job has none.
		case wanted.state != state:
			return
		}
	}
	record := s.Owner.Record(s.Settings.Step)
	ends := record.Failed
	if succeeded {
		ends = record.Succeeded
	}
	if recorded, ok := ends[name]; ok && recorded == state {
		return
	}
	s.Owner.UpdateRecord(s.Settings.Step, func(r *StepRecord) {
		delete(r.Succeeded, name)
		delete(r.Failed, name)
		if succeeded {
			r.Succeeded = withEntry(r.Succeeded, name, state)
		} else {
			r.Failed = withEntry(r.Failed, name, state)
		}
		r.SetOwner(s.Owner.Identity())
	})
}

// noteJob is recordJobEnd for a Job that has not been judged, and may be terminating.
func (s *Set) noteJob(ctx context.Context, obj client.Object, known *tracked) error {
	if !jobStatusOf(obj).finished() {
		return nil
	}
	// Being deleted makes nothing ready, but is no part of how the Job ended.
	ended := obj.DeepCopyObject().(client.Object)
	ended.SetDeletionTimestamp(nil)
	ended.SetFinalizers(nil)
	verdict, err := s.judge(ctx, ended)
	if err == nil {
		s.recordJobEnd(obj, verdict, known)
	}
	return err
}

// noteTerminatingJob also lets go of a Job that an earlier owner of the same name has left.
func (s *Set) noteTerminatingJob(ctx context.Context, m *member, obj client.Object) error {
	if !s.Settings.HasJobs() {
		return nil
	}
	if s.isOurs(obj, m.known) {
		m.known.uid, m.known.floor, m.known.jobEnded = obj.GetUID(), obj.GetResourceVersion(), false
		return s.noteJob(ctx, obj, m.known)
	}
	earlier, _ := parseIdentity(obj.GetAnnotations()[s.Settings.Names.ownerAnnotation])
	wasWrittenByUs := s.Settings.Names.writtenFor(jobKind, obj) != ""
	if s.hasJobFinalizer(obj) && wasWrittenByUs && s.Owner.Identity().succeeds(earlier) {
		_, err := s.removeFinalizer(ctx, obj)
		return err
	}
	return nil
}

// updateJobRecord drops the ends of Jobs that are not in the plan. For an owner that was
// restored from a backup, it rewrites the others as they are under its new UID.
func (s *Set) updateJobRecord(desired Desired) error {
	if !s.Settings.HasJobs() {
		return nil
	}
	record, owner := s.Owner.Record(s.Settings.Step), s.Owner.Identity()
	if !record.HasWork() {
		return nil
	}
	var succeeded, failed map[string]string
	for i, e := range desired.plan.entries {
		name, recordedAs := e.key.String(), e.state
		if isRestored := record.UID != "" && record.UID != owner.UID; isRestored {
			body, err := render(s.Settings.Kind, desired.values[i])
			if err != nil {
				return err
			}
			body.SetNamespace(e.key.Namespace)
			if recordedAs, err = stateOf(body, owner.UID, record.UID); err != nil {
				return err
			}
		}
		switch state, hasSucceeded := record.Succeeded[name]; {
		case hasSucceeded && s.Settings.CreateOnly:
			succeeded = withEntry(succeeded, name, state)
		case state == recordedAs:
			succeeded = withEntry(succeeded, name, e.state)
		case record.Failed[name] == recordedAs:
			failed = withEntry(failed, name, e.state)
		}
	}
	if record.UID != owner.UID || !maps.Equal(succeeded, record.Succeeded) || !maps.Equal(failed, record.Failed) {
		s.Owner.UpdateRecord(s.Settings.Step, func(r *StepRecord) {
			r.Succeeded, r.Failed = succeeded, failed
			r.SetOwner(owner)
		})
	}
	return nil
}

// ReleaseJobs records the ends of the step's Jobs, and takes the workflow's finalizer off
// those that have ended or are being deleted. Call it in every pass, also for a step that
// is blocked: it needs no desired state.
func (s *Set) ReleaseJobs(ctx context.Context) error {
	if err := s.search(ctx); err != nil {
		return err
	}
	var held []client.Object
	for key, known := range s.Memory.objects {
		// A Job that Ensure has just found running is watched already.
		isRunning := s.ensured && known.wasPending && s.Memory.Wants(key)
		if known.jobEnded || known.uid == "" || isRunning {
			continue
		}
		job, err := s.read(ctx, key, known.floor)
		if err != nil {
			return err
		}
		if job == nil || !s.isThisSteps(job, known) {
			known.jobEnded = true
			continue
		}
		if err := s.noteJob(ctx, job, known); err != nil {
			return err
		}
		if isOver := jobStatusOf(job).finished() || job.GetDeletionTimestamp() != nil; isOver && s.hasJobFinalizer(job) {
			held = append(held, job)
		}
	}
	if len(held) == 0 {
		return nil
	}
	if err := s.Owner.Save(ctx, false); err != nil {
		return err
	}
	for _, job := range held {
		released, err := s.removeFinalizer(ctx, job)
		if errors.Is(err, errReadAgain) {
			s.Owner.WakeAfter(time.Second)
			continue
		} else if err != nil {
			return err
		}
		known := s.Memory.objects[client.ObjectKeyFromObject(job)]
		if known.applied.resourceVersion == job.GetResourceVersion() {
			known.applied = snapshotOf(known.applied.desired, released, s.Settings.Names.FieldManager)
		}
		known.floor, known.jobEnded = released.GetResourceVersion(), true
	}
	return nil
}
