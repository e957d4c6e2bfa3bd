package removal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/policy"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/kube"
)

// FinishJobs records the ends of the owner's Jobs, and then takes the workflow's finalizer off those that have
// ended or are being deleted. It covers blocked steps too, since it needs no desired state. It returns the
// error of each step that has one.
func FinishJobs(ctx context.Context, survey *Survey, isTeardown bool) map[*SurveyedStep]error {
	steps := slices.DeleteFunc(slices.Clone(survey.Steps), func(step *SurveyedStep) bool { return step.Kind != kinds.Job })
	read := slices.DeleteFunc(slices.Clone(steps), func(step *SurveyedStep) bool { return !step.IsRead })
	errs := map[*SurveyedStep]error{}
	for _, step := range read {
		ends, err := policy.SeenJobEnds(ctx, step.Objects)
		survey.record.AddJobEnds(ends)
		errs[step] = err
	}
	if !isTeardown {
		dropOutdatedJobEnds(survey.record, steps)
	}
	nobodyCanWantThem := !slices.ContainsFunc(read, func(step *SurveyedStep) bool { return step.Node != nil })
	for _, step := range read {
		if errs[step] == nil {
			errs[step] = removeJobFinalizers(ctx, survey.record, step.Objects, nobodyCanWantThem)
		}
	}
	return errs
}

// removeJobFinalizers saves the record, and takes the finalizer off the Jobs that need it no more, or off all.
func removeJobFinalizers(ctx context.Context, rec *record.Client, s *apply.Step, all bool) error {
	for _, job := range s.All() {
		isDone := all || job.GetDeletionTimestamp() != nil || kinds.StatusOfJob(job).HasEnded()
		if !isDone || !policy.HasJobFinalizer(s, job) {
			continue
		}
		if err := rec.Save(ctx); err != nil {
			return err
		}
		if err := policy.RemoveJobFinalizer(ctx, s, job); err != nil {
			return err
		}
	}
	return nil
}

// dropOutdatedJobEnds keeps in the record only the ends that one of the steps, which have Jobs, may ask for again.
func dropOutdatedJobEnds(rec *record.Client, steps []*SurveyedStep) {
	ends, kept := rec.Get().Jobs, record.JobEnds{}
	for name, end := range ends {
		namespace, jobName, _ := strings.Cut(name, "/")
		if end, isCurrent := currentJobEnd(steps, client.ObjectKey{Namespace: namespace, Name: jobName}, end); isCurrent {
			kept[name] = end
		}
	}
	if !maps.Equal(ends, kept) {
		rec.Update(func(r *record.Record) { r.Jobs = kept })
	}
}

// currentJobEnd reports false for an end that cannot be asked for again.
func currentJobEnd(steps []*SurveyedStep, key client.ObjectKey, end record.JobEnd) (record.JobEnd, bool) {
	for _, step := range steps {
		if desired := step.Objects.Memory.Find(key); desired != nil && step.Intent == WantsObjects {
			return policy.CurrentJobEnd(step.Objects, desired, end)
		}
	}
	return end, slices.ContainsFunc(steps, func(step *SurveyedStep) bool {
		neverRunsItAgain := step.Intent == WantsNothing && (step.IsInactive || step.Objects.CreateOnly)
		return step.Intent == UnknownIntent || neverRunsItAgain && step.Node.HasName(end.Step)
	})
}

// ReleaseJobs takes the workflow's finalizer off the Jobs of an owner that will have no teardown.
func ReleaseJobs(
	ctx context.Context, api *kube.Client, names *marks.Names, owner marks.Owner, rec *record.Record,
) error {
	namespaces := sets.New[string]()
	for _, step := range rec.StepsWith(kinds.Job) {
		namespaces.Insert(rec.Namespaces(step)...).Insert(owner.Namespace)
	}
	if owner.Namespace == "" && !namespaces.Has(record.EveryNamespace) {
		namespaces.Delete("")
	}
	patch := client.RawPatch(types.StrategicMergePatchType,
		fmt.Appendf(nil, `{"metadata":{"$deleteFromPrimitiveList/finalizers":[%q]}}`, names.Workflow))
	var errs []error
	for namespace := range namespaces {
		jobs := kube.WithKind(&metav1.PartialObjectMetadataList{}, batchv1.SchemeGroupVersion.WithKind("JobList"))
		errs = append(errs, api.List(ctx, jobs, client.InNamespace(strings.TrimPrefix(namespace, record.EveryNamespace)),
			client.MatchingLabels{names.OwnerUIDLabel: string(owner.UID)}))
		for i := range jobs.Items {
			if job := &jobs.Items[i]; slices.Contains(job.Finalizers, names.Workflow) {
				errs = append(errs, client.IgnoreNotFound(api.Patch(ctx, job, patch, client.FieldOwner(names.Workflow))))
			}
		}
	}
	return errors.Join(errs...)
}
