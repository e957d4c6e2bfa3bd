package dependent

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
)

// An owner has the finalizer of its deletion's policy only until the garbage collector has done its part,
// which may be over before the owner is reconciled. So the policy is stored at first sight. If it was
// never seen, the objects' references to the owner are all there is to tell by.

// A cascade is what is known of how an owner was deleted.
type cascade string

const (
	// cascadeDelete is a deletion in the foreground or the background.
	cascadeDelete cascade = "delete"
	cascadeOrphan cascade = "orphan"
	// cascadeUnknown is one that has stripped the references, as both orphaning and the foreground do.
	cascadeUnknown cascade = "unknown"
)

// known returns "" for any other text.
func (c cascade) known() cascade {
	if c == cascadeDelete || c == cascadeOrphan || c == cascadeUnknown {
		return c
	}
	return ""
}

// orphanedBecause is empty unless the deletion leaves everything in place.
func (t teardownRecord) orphanedBecause() string {
	switch t.Cascade {
	case cascadeOrphan:
		return "the owner is deleted with the Orphan policy"
	case cascadeUnknown:
		return t.Stripped + " has lost its owner reference, and a deletion in the foreground cannot be told from one with the Orphan policy afterwards"
	}
	return ""
}

// noteCascade remembers the policy that an owner's finalizers show. Orphaning outweighs the other.
func (m *ownerMemory) noteCascade(owner client.Object) {
	switch finalizers := owner.GetFinalizers(); {
	case owner.GetDeletionTimestamp() == nil:
	case slices.Contains(finalizers, metav1.FinalizerOrphanDependents):
		m.seenCascade.Store(new(cascadeOrphan))
	case slices.Contains(finalizers, metav1.FinalizerDeleteDependents):
		m.seenCascade.CompareAndSwap(nil, new(cascadeDelete))
	}
}

func (p *pass) recordedTeardown() (t teardownRecord) {
	p.owner.read(func(r *record) { t = r.Teardown })
	return t
}

func (p *pass) cascade() cascade { return p.recordedTeardown().Cascade }

func (p *pass) setCascade(c cascade, stripped string) {
	p.owner.update(func(r *record) {
		r.Teardown.UID, r.Teardown.Cascade, r.Teardown.Stripped = p.memory.identity.UID, c, stripped
	})
}

// saveSeenCascade stores what noteCascade has seen, also for an owner that is paused.
func (p *pass) saveSeenCascade(ctx context.Context) error {
	if seen, stored := p.memory.seenCascade.Load(), p.cascade(); seen != nil && *seen != stored && stored != cascadeOrphan {
		p.setCascade(*seen, "")
	}
	if p.cascade() == "" {
		return nil
	}
	return p.owner.saveIfPossible(ctx, false)
}

// learnCascade has the API server confirm every step's objects, once for each deletion of an owner, and tells the
// policy from them unless it was seen. Any step may hold the only sign, so it fails while one cannot be read.
// formers has each holder's objects from the former code.
func (p *pass) learnCascade(ctx context.Context, holders []*holder, formers [][]client.Object) error {
	if err := p.saveSeenCascade(ctx); err != nil || p.memory.isSurveyed {
		return err
	}
	confirmed := map[*inventory.View]error{}
	var unread error
	for _, h := range holders {
		if h.isRead && h.readErr == nil && h.set.View.IsWatched() {
			if _, isDone := confirmed[h.set.View]; !isDone {
				confirmed[h.set.View] = h.set.View.Confirm(ctx)
			}
			if err := confirmed[h.set.View]; err != nil {
				h.noteReadError(err)
			}
		}
		if h.readErr != nil && !h.Retain && h.run != nil && unread == nil {
			unread = fmt.Errorf("cannot tell whether the owner is deleted with the Orphan policy: step %s: %w", h.Name, h.readErr)
		}
	}
	if p.cascade() != "" {
		p.memory.isSurveyed = unread == nil
		return nil
	}
	if unread != nil {
		return unread
	}

	var stripped string
	var isDisproved bool
	for i, h := range holders {
		if !h.isRead {
			continue
		}
		for _, obj := range append(h.set.All(), formers[i]...) {
			// The garbage collector strips all, but may have missed one from the same second.
			isOlder := obj.GetCreationTimestamp().Time.Before(p.shown.GetDeletionTimestamp().Time)
			if isDisproved = isDisproved || isOlder && h.set.Resource(obj).RefersToOwner; h.set.HasLostReference(obj) {
				stripped = h.set.Kind.Describe(client.ObjectKeyFromObject(obj))
			}
		}
	}
	switch p.memory.isSurveyed = true; {
	case stripped != "" && isDisproved: // What disproves it is about to be deleted.
		p.setCascade(cascadeDelete, "")
	case stripped != "":
		p.setCascade(cascadeUnknown, stripped)
	}
	return p.saveSeenCascade(ctx)
}
