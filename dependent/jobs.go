package dependent

import (
	"context"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
)

// endsWithItsJobs reports whether the step is ready exactly when its Jobs have succeeded. Its wait then
// stores that, which outlasts the loss of the record.
func (n *node) endsWithItsJobs() bool {
	return n.hasObjects() && n.objects.HasJobs() && n.objects.ReadyWhen == nil && n.objects.DefaultReadyWhen == nil
}

func (r *stepRun) haveJobsSucceeded(desired objects.Desired) bool {
	return r.step.endsWithItsJobs() && desired.IsKeyCurrent() && r.pass.peek(r.step, desired.Key).Once
}

// settleJobs records the ends of the owner's Jobs, and then takes the workflow's finalizer off those that have
// ended or are being deleted. It covers blocked steps too, since it needs no desired state.
func (p *pass) settleJobs(ctx context.Context, holders []*holder) {
	holders = slices.DeleteFunc(slices.Clone(holders), func(h *holder) bool { return h.set == nil || !h.set.HasJobs() })
	nobodyCanWantThem := !slices.ContainsFunc(holders, func(h *holder) bool { return h.run != nil })
	held := make([][]client.Object, len(holders))
	for i, h := range holders {
		h.fail(guard(ctx, func() error {
			for _, job := range h.set.All() {
				if h.set.NoteJob(job); h.set.IsHeldNeedlessly(job) || nobodyCanWantThem {
					held[i] = append(held[i], job)
				}
			}
			return nil
		}))
	}
	if !p.teardown {
		p.dropOutdatedJobEnds()
	}
	for i, h := range holders {
		for _, job := range held[i] {
			err := p.owner.save(ctx, false)
			if err == nil {
				err = h.set.ReleaseJob(ctx, job)
			}
			if h.fail(err); err != nil {
				break
			}
		}
	}
}

func (p *pass) dropOutdatedJobEnds() {
	var ends map[string]objects.JobEnd
	if p.owner.read(func(r *record) { ends = maps.Clone(r.Jobs) }); len(ends) == 0 {
		return
	}
	var runs []*stepRun
	for i := range p.runs {
		if r := &p.runs[i]; r.step.hasObjects() && r.step.objects.HasJobs() {
			runs = append(runs, r)
		}
	}
	kept := make(map[string]objects.JobEnd, len(ends))
	for name, end := range ends {
		namespace, jobName, _ := strings.Cut(name, "/")
		if end, stands := p.currentJobEnd(runs, client.ObjectKey{Namespace: namespace, Name: jobName}, end); stands {
			kept[name] = end
		}
	}
	if !maps.Equal(ends, kept) {
		p.owner.update(func(r *record) { r.Jobs = kept })
	}
}

// currentJobEnd reports false for an end that cannot be asked for again. runs are the steps that have Jobs.
func (p *pass) currentJobEnd(runs []*stepRun, key client.ObjectKey, end objects.JobEnd) (objects.JobEnd, bool) {
	if i := slices.IndexFunc(runs, func(r *stepRun) bool { return r.hasDeclared && r.memory.objects.Wants(key) }); i >= 0 {
		return runs[i].objects.CurrentJobEnd(key, end)
	}
	return end, slices.ContainsFunc(runs, func(r *stepRun) bool {
		mayWantIt := r.standing == included && !r.hasDeclared
		neverRunsItAgain := r.standing == inactive || r.standing == excluded && r.step.objects.CreateOnly
		return mayWantIt || neverRunsItAgain && p.workflow.graph.byName[end.Step] == r.step
	})
}
