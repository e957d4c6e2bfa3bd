package record

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/internal/kube"
)

// ErrStaleOwner is wrapped by the errors of a [Client] whose owner has changed or gone since it was read.
var ErrStaleOwner = errors.New("the owner has changed since it was read")

// errRefused is wrapped when the finalizers are saved, but the record is not.
var errRefused = errors.New("the API server refuses the workflow's record")

// A Patcher orders the writes to an owner. An *engine.Pass is one, and documents the methods.
type Patcher interface {
	Version() string
	PatchOwner(ctx context.Context, patch func(ctx context.Context, version string) (client.Object, error)) error
}

// Client reads and saves the record and the finalizer of one owner, during one pass. It also confirms with the API
// server that the owner is as the pass has it. It is safe for concurrent use.
type Client struct {
	workflow *Workflow
	kube     *kube.Client
	// patcher is nil for a client that makes no request.
	patcher Patcher
	owner   marks.Owner
	// object is the caller's. Steps read it, so it is changed only while none is running.
	object client.Object
	memory *Memory

	mu sync.Mutex
	// finalizers are as the API server has them.
	finalizers []string
	// hasWritten is set while object does not show what has been saved.
	hasWritten bool
	// isFresh is set once the API server has agreed about the owner in this pass, and isStale once it has not.
	isFresh, isStale bool
	// refusal is why SaveIfPossible has gone on without the record, or nil.
	refusal error
}

// NewClient returns a client for an owner that memory has loaded. With a nil patcher it saves and confirms nothing.
func NewClient(
	w *Workflow, api *kube.Client, patcher Patcher, obj client.Object, owner marks.Owner, memory *Memory,
) *Client {
	return &Client{
		workflow: w, kube: api, patcher: patcher, owner: owner, object: obj, memory: memory,
		finalizers: obj.GetFinalizers(),
	}
}

// Get returns the record as last changed. It must not be changed.
func (c *Client) Get() *Record { return c.memory.Record() }

// Update changes the record in memory. The next save stores it.
func (c *Client) Update(change func(*Record)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.updateLocked(change)
}

func (c *Client) updateLocked(change func(*Record)) {
	next := c.Get().clone()
	change(next)
	c.memory.record.Store(next)
	c.memory.mayDiffer = true
}

// AddJobEnds updates the record with those of the ends that it lacks.
func (c *Client) AddJobEnds(ends JobEnds) {
	lacking := maps.Clone(ends)
	maps.DeleteFunc(lacking, func(name string, end JobEnd) bool { return c.Get().Jobs[name] == end })
	if len(lacking) == 0 {
		return
	}
	c.Update(func(r *Record) {
		for name, end := range lacking {
			r.setJob(name, end)
		}
	})
}

// AddStep records that a step is about to run, with objects in these namespaces. It saves at once
// what could not be found out again after a crash.
func (c *Client) AddStep(ctx context.Context, step Step, namespaces []string, needsFinalizer bool) error {
	namespaces = c.owner.OtherNamespaces(namespaces)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.Get().hasWith(step, namespaces) {
		c.updateLocked(func(r *Record) { r.Add(step, namespaces) })
	}
	mustBeSaved := c.memory.mayDiffer && (len(namespaces) > 0 || step.Kind == ExternalKind)
	if !needsFinalizer && !mustBeSaved {
		return nil
	}
	err := c.saveLocked(ctx, needsFinalizer)
	if errors.Is(err, errRefused) {
		stored, _ := decode(c.memory.annotation)
		deniesResource := slices.Contains(stored.Gone, step.Name) || slices.Contains(stored.Unstarted, step.Name)
		if !deniesResource && (len(namespaces) == 0 || stored.hasWith(step, namespaces)) {
			return nil
		}
	}
	return err
}

// Salt returns the owner's, which is saved before it is first used.
func (c *Client) Salt(ctx context.Context) (string, error) {
	if c.Get().Salt == "" {
		c.Update(func(r *Record) { r.Salt = cmp.Or(r.Salt, rand.Text()) })
	}
	return c.Get().Salt, c.Save(ctx)
}

// SetCascade updates the record with how the owner was deleted. stripped is for [Teardown.Stripped].
func (c *Client) SetCascade(cascade Cascade, stripped string) {
	c.Update(func(r *Record) {
		r.Teardown.UID, r.Teardown.Cascade, r.Teardown.Stripped = c.owner.UID, cascade, stripped
	})
}

// SaveCascade stores how the owner was deleted, if that is known. What has been seen outweighs what was set.
func (c *Client) SaveCascade(ctx context.Context) error {
	seen, recorded := c.memory.SeenCascade(), c.Get().Teardown.Cascade
	if seen == "" && recorded == "" {
		return nil
	}
	if seen != "" && seen != recorded && recorded != CascadeOrphan {
		c.SetCascade(seen, "")
	}
	return c.SaveIfPossible(ctx, false)
}

// SetDone updates the record with what stands for the key of a Do step that has finished, or "" if it has not.
func (c *Client) SetDone(step, key string) {
	if c.Get().Done[step] != key {
		c.Update(func(r *Record) { r.Done = withEntry(r.Done, step, key) })
	}
}

// SetTakenOver updates the record with the hash that a step's objects have before their takeover.
func (c *Client) SetTakenOver(step, hash string) {
	c.Update(func(r *Record) { r.TakenOver = withEntry(r.TakenOver, step, hash) })
}

// SetWasReady adds a step to the record's WasReady, or takes it out. It reports whether that is a change.
func (c *Client) SetWasReady(step string, wasReady bool) bool {
	if slices.Contains(c.Get().WasReady, step) == wasReady {
		return false
	}
	c.Update(func(r *Record) { r.WasReady = withName(r.WasReady, step, wasReady) })
	return true
}

// SetStarted takes a step out of the record's Unstarted.
func (c *Client) SetStarted(step string) {
	if slices.Contains(c.Get().Unstarted, step) {
		c.Update(func(r *Record) { r.Unstarted = without(r.Unstarted, step) })
	}
}

// SetSecret updates the record with the digest of a Secret, or "" if it needs none.
func (c *Client) SetSecret(secret client.ObjectKey, digest string) {
	if c.Get().Secrets[secret.String()] != digest {
		c.Update(func(r *Record) { r.Secrets = withEntry(r.Secrets, secret.String(), digest) })
	}
}

// withEntry leaves the entry out if its value is empty.
func withEntry(entries map[string]string, key, value string) map[string]string {
	entries = union(entries, map[string]string{key: value})
	if value == "" {
		delete(entries, key)
	}
	return entries
}

// FinishTeardownOf updates the record with the end of a step's part in teardown.
func (c *Client) FinishTeardownOf(step string, end TeardownEnd) {
	if slices.Contains(c.Get().Teardown.Finished, step) {
		return
	}
	c.Update(func(r *Record) {
		r.Teardown.UID, r.Teardown.Finished = c.owner.UID, append(r.Teardown.Finished, step)
		if end.IsGivenUp {
			r.Teardown.GivenUp = append(r.Teardown.GivenUp, step)
		}
		if end.IsRetained {
			r.Teardown.Retained = append(r.Teardown.Retained, step)
		}
	})
}

// Confirm guards against a new leader's cache, which may still show an owner that the last leader has changed or
// torn down. It makes no request once this process has seen the API server agree with the cache.
func (c *Client) Confirm(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.confirmLocked(ctx, c.memory.isConfirmed)
}

// ConfirmVersion is like Confirm, but also vouches for the owner's status.
func (c *Client) ConfirmVersion(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.confirmLocked(ctx, c.memory.isVersionConfirmed)
	if err == nil && !c.memory.isVersionConfirmed {
		c.isStale = true
		return ErrStaleOwner
	}
	return err
}

// ConfirmNow asks the API server in any case.
func (c *Client) ConfirmNow(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	const wasConfirmed = false
	return c.confirmLocked(ctx, wasConfirmed)
}

// ConfirmDeletion sees to it that nothing is deleted for an outdated spec, and that what has been done
// so far is recorded: it may not be possible to do it again afterwards.
func (c *Client) ConfirmDeletion(ctx context.Context) error {
	if err := c.SaveIfPossible(ctx, false); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	wasConfirmed := c.isFresh || c.memory.isConfirmed && c.object.GetDeletionTimestamp() != nil
	return c.confirmLocked(ctx, wasConfirmed)
}

// confirmLocked reads the owner, unless an earlier confirmation will do. None will once a request of this
// pass has shown that the owner has changed.
func (c *Client) confirmLocked(ctx context.Context, wasConfirmed bool) error {
	switch {
	case c.isStale:
		return ErrStaleOwner
	case wasConfirmed || c.patcher == nil:
		return nil
	}
	live, err := c.owner.Read(ctx, c.kube)
	if err != nil {
		return err
	}
	if live != nil {
		c.memory.NoteCascade(live)
	}
	if live == nil || !c.agreesWithLocked(live) {
		c.isStale = true
		return ErrStaleOwner
	}
	c.memory.isConfirmed, c.isFresh = true, true
	c.memory.isVersionConfirmed = !kube.Older(c.patcher.Version(), live.GetResourceVersion())
	return nil
}

func (c *Client) agreesWithLocked(live client.Object) bool {
	sameSpec := live.GetGeneration() == c.object.GetGeneration()
	sameDeletion := (live.GetDeletionTimestamp() == nil) == (c.object.GetDeletionTimestamp() == nil)
	sameRecord := live.GetAnnotations()[c.workflow.annotation()] == c.memory.annotation
	sameFinalizer := c.workflow.HasFinalizer(live.GetFinalizers()) == c.workflow.HasFinalizer(c.finalizers)
	return sameSpec && sameDeletion && sameRecord && sameFinalizer
}

// IsStale reports whether a request of this pass has shown that the owner has changed.
func (c *Client) IsStale() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isStale
}

// SetStale makes the pass void, as if one had.
func (c *Client) SetStale() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isStale = true
}

// Save stores the record.
func (c *Client) Save(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.saveLocked(ctx, false)
}

// SaveIfPossible stores the record, and the workflow's finalizer if that is asked for. If the owner has no room for
// the record it goes on without, so that only the steps that need it fail.
func (c *Client) SaveIfPossible(ctx context.Context, withFinalizer bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.saveLocked(ctx, withFinalizer)
	if errors.Is(err, errRefused) {
		c.refusal = err
		return nil
	}
	return err
}

// Refusal returns why SaveIfPossible has gone on without the record, or nil.
func (c *Client) Refusal() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refusal
}

func (c *Client) saveLocked(ctx context.Context, withFinalizer bool) error {
	finalizers, annotation := c.wantedFinalizersLocked(withFinalizer), c.memory.annotation
	if c.memory.mayDiffer {
		annotation = c.Get().encode()
	}
	err := c.patchLocked(ctx, finalizers, annotation)
	isRefused := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
	if isRefused && annotation != c.memory.annotation {
		if again := c.patchLocked(ctx, finalizers, c.memory.annotation); again != nil {
			return again
		}
		return fmt.Errorf("%w: make room in the owner's annotations, or let the operator write them: %s",
			errRefused, err.Error())
	}
	c.memory.mayDiffer = c.memory.mayDiffer && err != nil
	return err
}

// wantedFinalizersLocked also exchanges any former finalizer for the workflow's, unless the owner is being
// deleted: none can be added then.
func (c *Client) wantedFinalizersLocked(withFinalizer bool) []string {
	w, finalizers := c.workflow, c.finalizers
	if c.object.GetDeletionTimestamp() != nil {
		return finalizers
	}
	if slices.ContainsFunc(finalizers, w.isFormerFinalizer) {
		finalizers, withFinalizer = slices.DeleteFunc(slices.Clone(finalizers), w.isFormerFinalizer), true
	}
	if withFinalizer && !slices.Contains(finalizers, w.Finalizer) {
		finalizers = append(slices.Clone(finalizers), w.Finalizer)
	}
	return finalizers
}

// RemoveFinalizer lets the owner go. If that fails it saves the record, so that no work is done again.
func (c *Client) RemoveFinalizer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(c.finalizers), c.workflow.isOwnFinalizer)
	err := c.patchLocked(ctx, others, c.memory.annotation)
	if err != nil && !c.isStale {
		_ = c.saveLocked(ctx, false) // The first error is the one to report.
	}
	return err
}

// patchLocked stores the finalizers and the annotation, if either has changed.
func (c *Client) patchLocked(ctx context.Context, finalizers []string, annotation string) error {
	if c.patcher == nil || slices.Equal(finalizers, c.finalizers) && annotation == c.memory.annotation {
		return nil
	}
	changes := map[string]any{}
	if !slices.Equal(finalizers, c.finalizers) {
		changes["finalizers"] = finalizers
	}
	if annotation != c.memory.annotation {
		changes["annotations"] = map[string]string{c.workflow.annotation(): annotation}
	}
	err := c.patcher.PatchOwner(ctx, func(ctx context.Context, version string) (client.Object, error) {
		changes["resourceVersion"] = version
		encoded, _ := json.Marshal(map[string]any{"metadata": changes}) // Strings always encode.
		// The copy takes the reply, so that the caller's unsaved edits stay.
		reply, patch := c.object.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, encoded)
		if err := c.kube.PatchOwner(ctx, reply, patch, client.FieldOwner(c.workflow.Name)); err != nil {
			return nil, err
		}
		return reply, nil
	})
	isLettingGo := len(finalizers) < len(c.finalizers) && c.object.GetDeletionTimestamp() != nil
	switch {
	case apierrors.IsNotFound(err) && isLettingGo:
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		c.isStale = true
		return ErrStaleOwner
	case err != nil:
		return fmt.Errorf("saving the finalizer and annotation on %s, which needs the patch verb: %w", c.owner, err)
	}
	c.finalizers, c.memory.annotation, c.hasWritten = finalizers, annotation, true
	c.memory.isConfirmed, c.memory.isVersionConfirmed, c.isFresh = true, true, true
	return nil
}

// CopySavedToOwner puts what was saved on the caller's owner. No step may be running.
func (c *Client) CopySavedToOwner() {
	if !c.hasWritten {
		return
	}
	c.hasWritten = false
	if c.memory.annotation != "" {
		saved := labels.Set{c.workflow.annotation(): c.memory.annotation}
		c.object.SetAnnotations(labels.Merge(c.object.GetAnnotations(), saved))
	}
	c.object.SetFinalizers(c.finalizers)
}
