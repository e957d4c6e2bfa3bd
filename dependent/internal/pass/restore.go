package pass

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/kube"
)

// An owner that is created with an earlier owner's record has been restored from a backup, or has only been made from
// an exported manifest. Its objects tell which: finished work counts only together with what it has worked on.

// checkRestore looks for the earlier owner's objects, before any is written. Without one, the finished work is void.
func checkRestore(ctx context.Context, p *pass) error {
	rec := p.record.Get()
	if rec.Restore.Stage != record.RestoreUnchecked {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(p.workflow.steps), func(step *Step) bool {
		return !step.HasObjects() || step.doesWorkOnce() || !rec.Has(step.recorded)
	})
	isRestored, err := hasEarlierObject(ctx, p, others)
	if err != nil {
		return fmt.Errorf("looking for the objects of the owner before its restore: %w", err)
	}
	// Backups leave out finished Jobs, so with no other objects only the namespace can tell a copy.
	last := rec.Restore.Earlier[len(rec.Restore.Earlier)-1]
	onlyJobsCount := len(others) == 0 && last.Namespace == p.shared.Owner.Namespace
	voidWork(p, func(step *Step) bool { return !isRestored && (step.Type == Do || !onlyJobsCount) })
	p.record.Update(func(r *record.Record) { r.Restore.Stage = record.RestoreApplying })
	return nil
}

// hasEarlierObject passes over a kind that is missing. It does so with one that is forbidden too, if another
// can be read: an earlier step may be about to grant it.
func hasEarlierObject(ctx context.Context, p *pass, steps []*Step) (bool, error) {
	var failure, refusal error
	isAnyRead := false
	for _, step := range steps {
		s := &p.objects[step.Node.Index]
		err := removal.LoadRecorded(ctx, s, p.record.Get().Namespaces(step.recorded))
		if err == nil {
			err = s.View.Refresh(ctx)
		}
		switch {
		case err == nil && slices.ContainsFunc(s.View.All(), func(obj client.Object) bool { return isRestored(s, obj) }):
			return true, nil
		case err == nil, kube.IsMissingKind(err), meta.IsNoMatchError(err):
			isAnyRead = true
		case apierrors.IsForbidden(err):
			refusal = err
		default:
			failure = err
		}
	}
	if isAnyRead {
		return false, failure
	}
	return false, cmp.Or(failure, refusal)
}

// isRestored reports whether obj, which may be nil, has come through the restore and is to stay.
func isRestored(s *apply.Step, obj client.Object) bool {
	return obj != nil && obj.GetDeletionTimestamp() == nil && (s.IsOurs(obj) || s.IsLeftByEarlierOwner(obj))
}

// voidWorkOnMissingData comes before a step's objects are written. If one is a claim or volume that the restore has
// not brought back, it saves that the work after it is to be done again. A step is checked once, so that a claim which
// a later edit adds is not taken for a lost one.
func voidWorkOnMissingData(ctx context.Context, run *stepRun, desired *apply.Desired) error {
	s, p, restore := run.objects, run.pass, &run.pass.record.Get().Restore
	hasData := s.Kind.Is(kinds.Claim) || s.Kind.Is(kinds.Volume)
	if restore.Stage == "" || !hasData || desired.IsPostponed || slices.Contains(restore.Checked, run.Name) {
		return nil
	}
	for _, wanted := range desired.Objects() {
		if isRestored(s, s.View.Get(wanted.Key)) {
			continue
		}
		live, err := s.View.Read(ctx, wanted.Key)
		if err != nil {
			return err
		}
		if !isRestored(s, live) {
			voidWork(p, func(step *Step) bool { return step.Node.Follows(run.Node) })
			return p.record.Save(ctx)
		}
	}
	p.record.Update(func(r *record.Record) { r.Restore.Checked = append(r.Restore.Checked, run.Name) })
	return nil
}

func voidWork(p *pass, isVoid func(*Step) bool) {
	p.record.Update(func(r *record.Record) {
		for _, step := range p.workflow.steps {
			if step.doesWorkOnce() && isVoid(step) {
				r.VoidWork(step.Node.Names())
			}
		}
	})
}
