package kinds

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// JobStatus is what a workflow needs to know of a stored Job.
type JobStatus struct{ IsComplete, IsFailed, HasTTL bool }

// HasEnded reports whether the Job has completed or failed.
func (s JobStatus) HasEnded() bool { return s.IsComplete || s.IsFailed }

// StatusOfJob takes a typed or unstructured Job.
func StatusOfJob(obj client.Object) JobStatus {
	job, ok := obj.(*batchv1.Job)
	if !ok {
		job = &batchv1.Job{}
		// The server has stored it as a Job.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(WholeContent(obj), job)
	}
	has := func(t batchv1.JobConditionType) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == t && c.Status == corev1.ConditionTrue
		})
	}
	return JobStatus{
		IsComplete: has(batchv1.JobComplete), IsFailed: has(batchv1.JobFailed),
		HasTTL: job.Spec.TTLSecondsAfterFinished != nil,
	}
}

// IsJobWithTTL reports whether body is that of a Job which Kubernetes removes once it has ended.
func IsJobWithTTL(k Kind, body *unstructured.Unstructured) bool {
	return k.Is(Job) && fields.At("spec", "ttlSecondsAfterFinished").ValueIn(body.Object) != nil
}
