package dependent

import (
	"context"
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// A Job is the one kind that must not come back when it vanishes. Its end is kept
// in the owner's record. A TTL may remove it before that end has been seen, so such
// a Job is held by the workflow's finalizer until the record is saved.

func (k *kind) isJob() bool { return k.gvk.GroupKind() == jobKind }

// holds reports whether obj is a Job with the workflow's finalizer.
func (r *run) holds(k *kind, obj client.Object) bool {
	return k.isJob() && slices.Contains(obj.GetFinalizers(), r.flow.marks.finalizer)
}

// jobState is what matters of a Job here.
type jobState struct{ complete, failed, expires bool }

func (s jobState) finished() bool { return s.complete || s.failed }

func jobStateOf(obj client.Object) jobState {
	job, ok := obj.(*batchv1.Job)
	if !ok {
		job = &batchv1.Job{}
		// One that does not convert is rejected when it is applied.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(decoded(obj), job)
	}
	has := func(t batchv1.JobConditionType) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == t && c.Status == corev1.ConditionTrue })
	}
	return jobState{complete: has(batchv1.JobComplete), failed: has(batchv1.JobFailed), expires: job.Spec.TTLSecondsAfterFinished != nil}
}

func (m *member) stampJob(body *unstructured.Unstructured, live client.Object) {
	if !m.kind.isJob() {
		return
	}
	body.SetAnnotations(with(body.GetAnnotations(), m.flow.marks.state, m.hash))
	if jobStateOf(body).expires && (live == nil || m.holds(m.kind, live) || !jobStateOf(live).finished()) {
		body.SetFinalizers(append(body.GetFinalizers(), m.flow.marks.finalizer))
	}
}

// pastRun returns how the Job ended, if it has run for this desired state.
func (m *member) pastRun() *condition.Verdict {
	if !m.kind.isJob() {
		return nil
	}
	switch runs := m.recorded(); m.hash {
	case runs.Succeeded[m.key.String()]:
		return new(met("it has finished, and been removed"))
	case runs.Failed[m.key.String()]:
		return new(failed("it has failed, and been removed: change it to run it again"))
	}
	return nil
}

// noteJob records the end of a Job that is in its desired state. One that failed and
// has no TTL is left out, so that deleting it runs it again.
func (m *member) noteJob(obj client.Object, verdict condition.Verdict) {
	if !m.kind.isJob() {
		return
	}
	job := jobStateOf(obj)
	if !job.finished() {
		return
	}
	if m.holds(m.kind, obj) {
		m.heldJobs = append(m.heldJobs, obj)
	}
	succeeded, name := verdict.State == condition.Met, m.key.String()
	if past := m.pastRun(); past != nil && (past.State == condition.Met) == succeeded || !succeeded && !job.complete && !job.expires {
		return
	}
	m.amend(func(s *stepRecord) {
		if succeeded {
			s.Succeeded = with(s.Succeeded, name, m.hash)
			delete(s.Failed, name)
		} else {
			s.Failed = with(s.Failed, name, m.hash)
			delete(s.Succeeded, name)
		}
	})
}

// noteTerminatingJob records the end of a Job that is being removed, and has it let
// go. That includes one which an earlier owner of the same name left held.
func (m *member) noteTerminatingJob(obj client.Object) {
	if !m.kind.isJob() {
		return
	}
	owned := m.owns(obj)
	if owned && jobStateOf(obj).finished() && obj.GetAnnotations()[m.flow.marks.state] == m.hash {
		// Being deleted makes nothing ready, but is no part of how the Job ended.
		ended := obj.DeepCopyObject().(client.Object)
		ended.SetDeletionTimestamp(nil)
		ended.SetFinalizers(nil)
		m.noteJob(ended, m.evaluate(ended))
	}
	holder, _ := parseIdentity(obj.GetAnnotations()[m.flow.marks.owner])
	if m.holds(m.kind, obj) && (owned || m.ownerMemory.identity.succeeds(holder)) {
		m.heldJobs = append(m.heldJobs, obj)
	}
}

// forgetOtherRuns drops the ends of Jobs that are not in the plan.
func (t *turn) forgetOtherRuns(p *plan) {
	wanted := make(map[string]string, len(p.entries))
	for _, e := range p.entries {
		wanted[e.key.String()] = e.hash
	}
	outdated := func(name, state string) bool { return wanted[name] != state }
	t.amend(func(s *stepRecord) {
		maps.DeleteFunc(s.Succeeded, outdated)
		maps.DeleteFunc(s.Failed, outdated)
	})
}

// releaseJobs lets the held Jobs go. The record must have been saved.
func (t *turn) releaseJobs(ctx context.Context) error {
	for _, job := range t.heldJobs {
		released, err := t.release(ctx, job, false)
		if err != nil {
			return err
		}
		key := client.ObjectKeyFromObject(job)
		if last := t.memory.objects[key]; released != nil && last.resourceVersion == job.GetResourceVersion() {
			t.memory.track(key, receiptFor(last.desired, released, t.flow.marks.manager))
		}
	}
	return nil
}
