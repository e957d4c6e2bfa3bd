package dependent

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/dependent/internal/objects"
)

// objectsOwner is a pass as package objects sees it. objects.Owner documents its methods.
type objectsOwner struct {
	*ownerClient
	of *pass
}

var _ objects.Owner = (*objectsOwner)(nil)

func (o *objectsOwner) Identity() objects.Identity { return o.memory.identity }

func (o *objectsOwner) Generation() int64 { return o.object.GetGeneration() }

func (o *objectsOwner) EarlierUID() (uid types.UID) {
	if o.read(func(r *record) { uid = r.UID }); uid == o.memory.identity.UID {
		return ""
	}
	return uid
}

func (o *objectsOwner) JobEnd(key client.ObjectKey) (end objects.JobEnd, hasEnded bool) {
	o.read(func(r *record) { end, hasEnded = r.Jobs[key.String()] })
	return end, hasEnded
}

func (o *objectsOwner) NoteJobEnd(key client.ObjectKey, end objects.JobEnd) {
	if known, hasEnded := o.JobEnd(key); !hasEnded || known != end {
		o.update(func(r *record) { r.setJob(key.String(), end) })
	}
}

func (o *objectsOwner) WatchMetadata(ctx context.Context, key client.ObjectKey, into *metav1.PartialObjectMetadata) error {
	return o.of.waits.Reader().Get(ctx, key, into)
}

func (o *objectsOwner) WakeAt(t time.Time) {
	if !o.of.isPlan {
		o.workflow.services.Queue.WakeAt(o.memory.identity.Key(), t)
	}
}

func (o *objectsOwner) Warn(ctx context.Context, reason, message string) {
	o.of.announce(ctx, corev1.EventTypeWarning, reason, message)
}

func (o *objectsOwner) Report(ctx context.Context, change objects.Change) {
	if o.of.journal.add(change) && !o.of.isPlan {
		log.FromContext(ctx).Info("Workflow made a change", "workflow", o.workflow.config.Name, "step", change.Step, "action", change.Action,
			"object", publicChange(change).object(), "fields", change.Fields, "restartsPods", change.RestartsPods)
	}
}

// OtherStepWants reports false for a later step, which cannot say that it has let go until this one is ready.
func (o *objectsOwner) OtherStepWants(step, other string, key client.ObjectKey) bool {
	taker, n := o.workflow.graph.byName[step], o.workflow.graph.byName[other]
	wants := func() bool { return o.memory.steps[n.index].objects.WantsAt(o.Generation(), key) }
	if n == nil || n.follows(taker) || !n.objects.Kind.Is(taker.objects.Kind.GVK.GroupKind()) || !wants() {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.of.disputes = append(o.of.disputes, wants)
	return true
}
