package dependent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
)

// shortly is the delay of a pass that only has to follow this one's writes.
const shortly = 100 * time.Millisecond

// errRecordRefused is wrapped when the finalizers are saved, but the record is not.
var errRecordRefused = errors.New("the API server refuses the workflow's record")

// ownerClient is the one type that reads and writes the owner's finalizers and record. It lasts
// for one pass, and serves steps that run side by side.
type ownerClient struct {
	workflow *workflow
	// pass is nil in a plan, which saves and confirms nothing.
	pass *engine.Pass
	// object is the caller's. Steps read it, so it is changed only while none is running.
	object client.Object
	memory *ownerMemory

	// mu guards the rest, and the memory's record.
	mu sync.Mutex
	// finalizers are as the API server has them.
	finalizers []string
	replacing  replacements
	// written is set while object does not show what has been saved.
	written bool
	// isFresh is set once the API server has agreed about the owner in this pass, and isStale once it has not.
	isFresh, isStale bool
}

// newOwnerClient brings the memory's record up to date with the owner. stateOf gives a stored condition.
func newOwnerClient(w *workflow, pass *engine.Pass, memory *ownerMemory, object client.Object, stateOf func(string) decide.State) *ownerClient {
	o := &ownerClient{workflow: w, pass: pass, object: object, memory: memory, finalizers: object.GetFinalizers()}
	o.replacing = w.decodeReplacements(stateOf(w.replacingCondition()).Text)
	annotation, kept := object.GetAnnotations()[w.config.Name+recordSuffix], &memory.record
	if kept.Format == 0 || annotation != kept.annotation {
		stored, isPresentFormat := decodeRecord(annotation)
		if !isPresentFormat {
			var sizes replacements
			if stored, sizes = w.earlierRecord(annotation, memory.identity, object.GetGeneration(), stateOf); kept.Format == 0 && o.replacing == nil && len(sizes) > 0 {
				o.replacing = sizes
			}
		}
		next := w.admit(stored, memory.identity)
		if kept.Format != 0 {
			next.keep(&kept.record)
		}
		*kept = keptRecord{record: next, annotation: annotation, mayDiffer: true}
		isLive := object.GetDeletionTimestamp() == nil
		if isLive {
			kept.Teardown = teardownRecord{}
		}
		for _, n := range w.graph.nodes {
			switch {
			case kept.has(n.recorded):
			case isLive && !n.canBeOff:
				kept.add(n.recorded, nil)
			default:
				kept.empty(n.recorded)
			}
		}
		memory.undeclared.steps = nil
		for _, entry := range kept.Steps {
			if w.graph.declares(entry.recordedStep) == nil {
				memory.undeclared.steps = append(memory.undeclared.steps, entry.recordedStep)
			}
		}
	}
	return o
}

// keptRecord is a record between passes.
type keptRecord struct {
	record
	// annotation is as the API server has it, and mayDiffer is set while the record may encode to something else.
	annotation string
	mayDiffer  bool
}

// read calls f with the record, which it must not change or keep.
func (o *ownerClient) read(f func(*record)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f(&o.memory.record.record)
}

// update changes the record in memory. The pass stores it at its end, or save sooner.
func (o *ownerClient) update(change func(*record)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(&o.memory.record.record)
	o.memory.record.mayDiffer = true
}

// has reports whether the step may have resources, by the record.
func (o *ownerClient) has(step recordedStep) (has bool) {
	o.read(func(r *record) { has = r.has(step) })
	return has
}

// noteRun records that a step is about to run, with objects in these namespaces besides the owner's.
// It saves at once what could not be found out again after a crash.
func (o *ownerClient) noteRun(ctx context.Context, step recordedStep, namespaces []string, needsFinalizer bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	kept := &o.memory.record
	if !kept.covers(step, namespaces) {
		kept.mayDiffer = true
		kept.add(step, namespaces)
	}
	mustBeSaved := kept.mayDiffer && (len(namespaces) > 0 || step.kind == externalKind)
	if !needsFinalizer && !mustBeSaved {
		return nil
	}
	err := o.saveLocked(ctx, needsFinalizer)
	if errors.Is(err, errRecordRefused) {
		stored, _ := decodeRecord(kept.annotation)
		if len(namespaces) == 0 && !slices.Contains(stored.Gone, step.name) || stored.covers(step, namespaces) {
			return nil
		}
	}
	return err
}

// Confirm guards against a new leader's cache, which may still show an owner that the
// last leader has changed or torn down. It implements objects.Owner, as the next two do.
func (o *ownerClient) Confirm(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.memory.isConfirmed {
		return nil
	}
	return o.compareWithServer(ctx)
}

func (o *ownerClient) ConfirmNow(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.compareWithServer(ctx)
}

// ConfirmDeletion sees to it that nothing is deleted for an outdated spec, and that what has been done
// so far is recorded: it may not be possible to do it again afterwards.
func (o *ownerClient) ConfirmDeletion(ctx context.Context) error {
	if err := o.saveIfPossible(ctx, false); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.isFresh || o.memory.isConfirmed && o.object.GetDeletionTimestamp() != nil {
		return nil
	}
	return o.compareWithServer(ctx)
}

func (o *ownerClient) compareWithServer(ctx context.Context) error {
	switch {
	case o.pass == nil:
		return nil
	case o.isStale:
		return objects.ErrStaleOwner
	}
	live, err := o.memory.identity.Read(ctx, o.workflow.services.Kube)
	if err != nil {
		return err
	}
	if live != nil {
		o.memory.noteCascade(live)
	}
	if o.isStale = live == nil || !o.agreesWith(live); o.isStale {
		return objects.ErrStaleOwner
	}
	o.memory.isConfirmed, o.isFresh = true, true
	return nil
}

func (o *ownerClient) agreesWith(live client.Object) bool {
	answersFor := o.workflow.answersForFinalizer
	sameSpec := live.GetGeneration() == o.object.GetGeneration()
	sameDeletion := (live.GetDeletionTimestamp() == nil) == (o.object.GetDeletionTimestamp() == nil)
	sameRecord := live.GetAnnotations()[o.workflow.config.Name+recordSuffix] == o.memory.record.annotation
	sameFinalizer := slices.ContainsFunc(live.GetFinalizers(), answersFor) == slices.ContainsFunc(o.finalizers, answersFor)
	return sameSpec && sameDeletion && sameRecord && sameFinalizer
}

func (o *ownerClient) hasGoneStale() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.isStale
}

// answersForFinalizer reports whether the finalizer is the workflow's, or one that it replaces.
func (w *workflow) answersForFinalizer(name string) bool {
	return name == w.config.Finalizer || w.isFormerFinalizer(name)
}

func (w *workflow) isFormerFinalizer(name string) bool {
	isEarlier := name == w.config.Name || w.config.Former != nil && slices.Contains(w.config.Former.Finalizers, name)
	return isEarlier && name != w.config.Finalizer
}

// save stores the record, and the workflow's finalizer if that is asked for.
func (o *ownerClient) save(ctx context.Context, withFinalizer bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.saveLocked(ctx, withFinalizer)
}

// saveIfPossible goes on without the record if the owner has no room for it. Only the steps that need it then fail.
func (o *ownerClient) saveIfPossible(ctx context.Context, withFinalizer bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := o.saveLocked(ctx, withFinalizer)
	if !errors.Is(err, errRecordRefused) {
		return err
	}
	if o.memory.isNews(eventRecordRefused) {
		o.workflow.announce(ctx, o.object, corev1.EventTypeWarning, eventRecordRefused, err.Error())
	}
	return nil
}

// saveLocked also exchanges any former finalizer for the workflow's, unless the owner is being
// deleted: none can be added then.
func (o *ownerClient) saveLocked(ctx context.Context, withFinalizer bool) error {
	w, kept, finalizers := o.workflow, &o.memory.record, o.finalizers
	if o.object.GetDeletionTimestamp() == nil {
		if slices.ContainsFunc(finalizers, w.isFormerFinalizer) {
			finalizers, withFinalizer = slices.DeleteFunc(slices.Clone(finalizers), w.isFormerFinalizer), true
		}
		if withFinalizer && !slices.Contains(finalizers, w.config.Finalizer) {
			finalizers = append(slices.Clone(finalizers), w.config.Finalizer)
		}
	}
	annotation := kept.annotation
	if kept.mayDiffer {
		annotation = kept.encode()
	}
	err := o.patch(ctx, finalizers, annotation)
	if isRefused := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err); isRefused && annotation != kept.annotation {
		if again := o.patch(ctx, finalizers, kept.annotation); again != nil {
			return again
		}
		return fmt.Errorf("%w: make room in the owner's annotations, or let the operator write them: %s", errRecordRefused, err.Error())
	}
	kept.mayDiffer = kept.mayDiffer && err != nil
	return err
}

// removeFinalizers lets the owner go. If that fails it saves the record, so that no work is done again.
func (o *ownerClient) removeFinalizers(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := o.patch(ctx, slices.DeleteFunc(slices.Clone(o.finalizers), o.workflow.answersForFinalizer), o.memory.record.annotation)
	if err != nil && !o.isStale {
		_ = o.saveLocked(ctx, false) // The first error is the one to report.
	}
	return err
}

// patch stores the finalizers and the annotation, if either has changed.
func (o *ownerClient) patch(ctx context.Context, finalizers []string, annotation string) error {
	w, kept := o.workflow, &o.memory.record
	if o.pass == nil || slices.Equal(finalizers, o.finalizers) && annotation == kept.annotation {
		return nil
	}
	changes := map[string]any{}
	if !slices.Equal(finalizers, o.finalizers) {
		changes["finalizers"] = finalizers
	}
	if annotation != kept.annotation {
		changes["annotations"] = map[string]string{w.config.Name + recordSuffix: annotation}
	}
	err := o.pass.PatchOwner(ctx, func(ctx context.Context, resourceVersion string) (client.Object, error) {
		changes["resourceVersion"] = resourceVersion
		patch, _ := json.Marshal(map[string]any{"metadata": changes}) // Strings always encode.
		// The copy takes the reply, so that the caller's unsaved edits stay.
		reply := o.object.DeepCopyObject().(client.Object)
		if err := w.services.Kube.PatchOwner(ctx, reply, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(w.config.Name)); err != nil {
			return nil, err
		}
		return reply, nil
	})
	isLetGo := apierrors.IsNotFound(err) && len(finalizers) < len(o.finalizers) && o.object.GetDeletionTimestamp() != nil
	switch {
	case isLetGo:
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		o.isStale = true
		return objects.ErrStaleOwner
	case err != nil:
		return fmt.Errorf("saving the finalizer and annotation on %s, which needs the patch verb: %w", o.memory.identity, err)
	}
	o.finalizers, kept.annotation, o.written = finalizers, annotation, true
	o.memory.isConfirmed, o.isFresh = true, true
	return nil
}

// copySavedToCaller puts what was saved on the caller's owner. No step may be running.
func (o *ownerClient) copySavedToCaller() {
	if !o.written {
		return
	}
	o.written = false
	if annotation := o.memory.record.annotation; annotation != "" {
		annotations := map[string]string{}
		maps.Copy(annotations, o.object.GetAnnotations())
		annotations[o.workflow.config.Name+recordSuffix] = annotation
		o.object.SetAnnotations(annotations)
	}
	o.object.SetFinalizers(o.finalizers)
}

// wakeAfter goes by the real clock. A plan wakes nobody.
func (o *ownerClient) wakeAfter(d time.Duration) {
	if o.pass != nil {
		o.workflow.services.Queue.Wake(o.memory.identity.Key(), d)
	}
}

// shown returns the owner as the author's functions get it. It hides what kubewait keeps in annotations,
// from authors who copy them: as a part of a desired state, that would change itself without end.
func (o *ownerClient) shown() client.Object {
	annotations := o.object.GetAnnotations()
	isHidden := func(key, value string) bool {
		return engine.IsStateAnnotation(key) || strings.HasSuffix(key, recordSuffix) && (key == o.workflow.config.Name+recordSuffix || isRecord(value))
	}
	var visible map[string]string
	for key, value := range annotations {
		if !isHidden(key, value) {
			if visible == nil {
				visible = map[string]string{}
			}
			visible[key] = value
		}
	}
	if len(visible) == len(annotations) {
		return o.object
	}
	shown := o.object.DeepCopyObject().(client.Object)
	shown.SetAnnotations(visible)
	return shown
}

// isRecord tells another workflow's record from a user's annotation of a like name.
func isRecord(annotation string) bool {
	return strings.HasPrefix(annotation, `{"format":`) || len(decodeEarlierRecord(annotation)) > 0
}
