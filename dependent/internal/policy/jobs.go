package policy

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// jobs keeps a Job from coming back when it vanishes after its end. That end is kept in the owner's record. A TTL
// may remove a Job before its end has been seen, so such a Job has the workflow's finalizer until the record is saved.
type jobs struct {
	step *apply.Step
	ends record.JobEnds
}

// ChangeBody implements apply.Policy. It adds the finalizer.
func (p *jobs) ChangeBody(w *apply.Write) error {
	isLetGo := w.Live != nil && !HasJobFinalizer(p.step, w.Live) && kinds.StatusOfJob(w.Live).HasEnded()
	if kinds.IsJobWithTTL(p.step.Kind, w.Body) && !isLetGo {
		w.Body.SetFinalizers(append(w.Body.GetFinalizers(), p.step.Names.Workflow))
	}
	return nil
}

// HoldWrite implements apply.Policy. It holds the creation of a Job that has ended.
func (p *jobs) HoldWrite(ctx context.Context, w *apply.Write) (*apply.Outcome, error) {
	if w.Live != nil {
		return nil, nil
	}
	s, name := p.step, w.Key.String()
	end, hasEnded := p.ends[name]
	switch job := w.Terminating; {
	case job == nil:
	case s.IsOurs(job):
		if seen, isSeen := endOf(s, job); isSeen {
			end, hasEnded = seen, true
		}
	case HasJobFinalizer(s, job) && isPredecessors(s, job):
		if err := RemoveJobFinalizer(ctx, s, job); err != nil {
			return nil, err
		}
	}
	if !hasEnded || !isEndOf(s, end, w.DesiredObject) {
		return nil, nil
	}
	verdict := apply.Met("it has finished, and been removed")
	if end.Failed {
		verdict = apply.Failed("it has failed, and been removed: change it to run it again")
	}
	job, err := s.Kind.Convert(w.Body)
	effects := &apply.Effects{JobEnds: record.JobEnds{name: end}}
	return &apply.Outcome{Verdict: verdict, Applied: inventory.ItemOf(job), Effects: effects}, err
}

// isPredecessors reports whether an earlier owner of the same name has left the Job.
func isPredecessors(s *apply.Step, job client.Object) bool {
	earlier, _ := marks.ParseOwner(job.GetAnnotations()[s.Names.Owner])
	return s.Names.HasWritten(s.Kind, job) && s.Owner.Succeeds(earlier)
}

// endOf reports false unless a stored Job has ended. It does so too for one that failed and has no TTL, so
// that deleting it runs it again, and for one from before a restore, of which the record has the last word.
func endOf(s *apply.Step, job client.Object) (record.JobEnd, bool) {
	status := kinds.StatusOfJob(job)
	if !status.HasEnded() || s.IsLeftByEarlierOwner(job) {
		return record.JobEnd{}, false
	}
	// Being deleted makes nothing ready, but is no part of how the Job ended.
	if job.GetDeletionTimestamp() != nil {
		job = job.DeepCopyObject().(client.Object)
		job.SetDeletionTimestamp(nil)
		job.SetFinalizers(nil)
	}
	end := record.JobEnd{Step: s.Node.Name, Hash: job.GetAnnotations()[s.Names.JobHash], Failed: !s.Readiness.IsMet(job)}
	return end, !end.Failed || status.IsComplete || status.HasTTL
}

// isEndOf reports whether a recorded end is that of the desired Job.
func isEndOf(s *apply.Step, end record.JobEnd, desired *apply.DesiredObject) bool {
	return hasHashOf(end, desired) || s.CreateOnly && !end.Failed
}

func hasHashOf(end record.JobEnd, desired *apply.DesiredObject) bool {
	return end.Hash == desired.JobHashes.Current || slices.Contains(desired.JobHashes.Earlier, end.Hash)
}

// SeenJobEnds returns the ends that the step's stored Jobs show.
func SeenJobEnds(ctx context.Context, s *apply.Step) (ends record.JobEnds, err error) {
	defer panics.Recover(ctx, &err)
	ends = record.JobEnds{}
	for _, job := range s.All() {
		if end, hasEnded := endOf(s, job); hasEnded {
			ends[client.ObjectKeyFromObject(job).String()] = end
		}
	}
	return ends, nil
}

// SucceededJobEnds returns the ends of the desired Jobs that are not among the recorded ones, for a step whose wait
// has stored that all have succeeded.
func SucceededJobEnds(s *apply.Step, desired *apply.Desired, recorded record.JobEnds) record.JobEnds {
	ends := record.JobEnds{}
	for _, job := range desired.Objects() {
		name := job.Key.String()
		if end, isRecorded := recorded[name]; !isRecorded || end.Failed || !isEndOf(s, end, &job) {
			ends[name] = record.JobEnd{Step: s.Node.Name, Hash: job.JobHashes.Current}
		}
	}
	return ends
}

// CurrentJobEnd returns a recorded end as it is to be kept. It reports false unless that is the end of the desired Job.
func CurrentJobEnd(s *apply.Step, desired *apply.DesiredObject, end record.JobEnd) (record.JobEnd, bool) {
	end.Step = s.Node.Name
	if hasHashOf(end, desired) {
		end.Hash = desired.JobHashes.Current
	}
	return end, isEndOf(s, end, desired)
}

// HasJobFinalizer reports whether obj is a Job with the workflow's finalizer.
func HasJobFinalizer(s *apply.Step, obj client.Object) bool {
	return s.Kind.Is(kinds.Job) && controllerutil.ContainsFinalizer(obj, s.Names.Workflow)
}

// RemoveJobFinalizer takes the workflow's finalizer off a Job. Its end must be saved first.
func RemoveJobFinalizer(ctx context.Context, s *apply.Step, job client.Object) error {
	key, status := client.ObjectKeyFromObject(job), kinds.StatusOfJob(job)
	for live, try := job, 1; ; try++ {
		_, err := s.Clean(ctx, live, write.Metadata{Finalizers: new(s.Names.OtherFinalizers(live))})
		if !errors.Is(err, write.ErrChanged) || try == write.MaxTries {
			return err
		}
		if live, err = s.Writer.Read(ctx, key); live == nil {
			return err
		}
		// If it has ended meanwhile, that is yet to be recorded, and its event is yet to come.
		if live.GetUID() != job.GetUID() || !HasJobFinalizer(s, live) || kinds.StatusOfJob(live) != status {
			return nil
		}
	}
}
