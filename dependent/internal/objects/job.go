package objects

import (
	"cmp"
	"context"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// A Job is the one kind that must not come back when it vanishes. Its end is kept in the
// owner's record. A TTL may remove it before that end has been seen, so such a Job has
// the workflow's finalizer until the record is saved.

// JobEnd says how a Job has ended. It belongs to the Job's name, whichever step declares that.
type JobEnd struct {
	// State is the hash of the desired Job.
	State  string `json:"state,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Step is the one that last declared it.
	Step string `json:"step"`
}

// jobStates are the hashes of a desired Job, which cover its owner's UID.
type jobStates struct {
	current string
	// earlier is for the UID that a restored owner had first. It is empty for any other owner.
	earlier string
}

// recorded is the state to record. It stays the same however often the owner is restored.
func (j *jobStates) recorded() string { return cmp.Or(j.earlier, j.current) }

func (j *jobStates) has(state string) bool {
	return state != "" && (state == j.current || state == j.earlier)
}

// jobStatesOf is nil for any other kind.
func (s *Set) jobStatesOf(body *unstructured.Unstructured, current string) *jobStates {
	if !s.HasJobs() {
		return nil
	}
	states := &jobStates{current: current}
	if earlier := s.Owner.EarlierUID(); earlier != "" {
		states.earlier, _ = stateOf(body, s.Owner.Identity().UID, earlier) // It has been encoded for current.
	}
	return states
}

type jobStatus struct{ complete, failed, hasTTL bool }

func (s jobStatus) finished() bool { return s.complete || s.failed }

func jobStatusOf(obj client.Object) jobStatus {
	job, ok := obj.(*batchv1.Job)
	if !ok {
		job = &batchv1.Job{}
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(wholeContentOf(obj), job) // The server has stored it as a Job.
	}
	has := func(t batchv1.JobConditionType) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == t && c.Status == corev1.ConditionTrue })
	}
	return jobStatus{complete: has(batchv1.JobComplete), failed: has(batchv1.JobFailed), hasTTL: job.Spec.TTLSecondsAfterFinished != nil}
}

// HasJobs reports whether the step's kind is Job.
func (s *Settings) HasJobs() bool { return s.Kind.Is(jobKind) }

func (s *Settings) hasTTL(body *unstructured.Unstructured) bool {
	return s.HasJobs() && valueAt(body.Object, fields.At("spec", "ttlSecondsAfterFinished")) != nil
}

func (s *Settings) hasJobFinalizer(obj client.Object) bool {
	return s.HasJobs() && controllerutil.ContainsFinalizer(obj, s.Names.workflow)
}

func (s *Settings) otherFinalizers(obj client.Object) []string {
	return slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(name string) bool { return name == s.Names.workflow })
}

func (s *Settings) needsJobFinalizer(body *unstructured.Unstructured, live client.Object) bool {
	return s.hasTTL(body) && (live == nil || s.hasJobFinalizer(live) || !jobStatusOf(live).finished())
}

// stands reports whether a recorded end is that of the desired Job.
func (s *Settings) stands(end JobEnd, desired *entry) bool {
	return desired.job.has(end.State) || s.CreateOnly && !end.Failed
}

// pastRun returns how the Job ended, if it is not to run again.
func (s *Set) pastRun(m *member) *condition.Verdict {
	if m.job == nil {
		return nil
	}
	switch end, hasEnded := s.Owner.JobEnd(m.key); {
	case !hasEnded || !s.stands(end, m.entry):
		return nil
	case end.Failed:
		return new(failed("it has failed, and been removed: change it to run it again"))
	}
	return new(met("it has finished, and been removed"))
}

// CurrentJobEnd returns a recorded end as it is to be kept. It reports false if the step does not declare that Job in that state.
func (s *Set) CurrentJobEnd(key client.ObjectKey, end JobEnd) (JobEnd, bool) {
	desired := s.Memory.plan.Load().find(key)
	if desired == nil || !s.stands(end, desired) {
		return end, false
	}
	if end.Step = s.Step; desired.job.has(end.State) {
		end.State = desired.job.recorded()
	}
	return end, true
}

// NoteJob records how a Job of the step has ended, if it has. One that failed and has
// no TTL is left out, so that deleting it runs it again.
func (s *Set) NoteJob(job client.Object) {
	status := jobStatusOf(job)
	if !status.finished() {
		return
	}
	// Being deleted makes nothing ready, but is no part of how the Job ended.
	if job.GetDeletionTimestamp() != nil {
		job = job.DeepCopyObject().(client.Object)
		job.SetDeletionTimestamp(nil)
		job.SetFinalizers(nil)
	}
	verdict, _ := s.readiness(job)
	if succeeded := verdict.State == condition.Met; succeeded || status.complete || status.hasTTL {
		s.Owner.NoteJobEnd(client.ObjectKeyFromObject(job), JobEnd{Step: s.Step, State: job.GetAnnotations()[s.Names.stateAnnotation], Failed: !succeeded})
	}
}

// noteTerminatingJob also lets go of a Job that an earlier owner of the same name has left.
func (s *Set) noteTerminatingJob(ctx context.Context, obj client.Object) error {
	if !s.HasJobs() {
		return nil
	}
	if s.IsOurs(obj) {
		s.NoteJob(obj)
		return nil
	}
	earlier, _ := parseIdentity(obj.GetAnnotations()[s.Names.ownerAnnotation])
	if s.isWritten(obj) && s.Owner.Identity().succeeds(earlier) {
		return s.ReleaseJob(ctx, obj)
	}
	return nil
}

// IsHeldNeedlessly reports whether a Job has the workflow's finalizer, though it has ended or is being deleted.
func (s *Settings) IsHeldNeedlessly(job client.Object) bool {
	return s.hasJobFinalizer(job) && (job.GetDeletionTimestamp() != nil || jobStatusOf(job).finished())
}

// ReleaseJob takes the workflow's finalizer off a Job. Its end must be saved first.
func (s *Set) ReleaseJob(ctx context.Context, job client.Object) error {
	for try := 1; job != nil && s.hasJobFinalizer(job); try++ {
		_, err := s.patch(ctx, job, map[string]any{"finalizers": s.otherFinalizers(job)}, nil)
		isLostRace := errors.Is(err, errReadAgain)
		if err != nil && (!isLostRace || try == maxTries) {
			return err
		}
		if !isLostRace && job.GetDeletionTimestamp() == nil {
			return nil
		}
		// The reply to the removal of a last finalizer does not show that the Job is gone.
		before := job
		if job, err = s.View.Read(ctx, client.ObjectKeyFromObject(job)); err != nil || job != nil && job.GetUID() != before.GetUID() {
			return err
		}
		if job != nil && jobStatusOf(job) != jobStatusOf(before) { // It has ended meanwhile, and its event is yet to come.
			return nil
		}
	}
	return nil
}
