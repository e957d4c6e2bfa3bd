// Package installed follows whether the kinds of a workflow's IfInstalled steps are installed.
package installed

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
)

// Recheck is how often a kind that is not installed is looked for. It has no events.
const Recheck = 5 * time.Second

// A Presence is what discovery says of a kind.
type Presence int

const (
	// Present is that of a kind that is served.
	Present Presence = iota
	// Absent is that of one that is proven not to be installed.
	Absent
	// NotServed is that of one whose CRD the operator may not read.
	NotServed
)

// Kinds polls discovery, which needs no RBAC, once for all owners and for as long as there is one.
// Set its fields before the first use. It is safe for concurrent use.
type Kinds struct {
	Kube  *kube.Client
	Queue *owner.Queue
	// Owners returns those that the workflow has reconciled. They are woken when a kind comes or goes.
	Owners func() []client.ObjectKey

	mu sync.Mutex
	// known is nil while nothing polls.
	known map[schema.GroupVersionKind]Presence
}

// Follow answers from the last poll, unless an absence is to be confirmed, and polls for the kind from
// then on. A version that is not served is an error, since its objects may exist.
func (k *Kinds) Follow(ctx context.Context, gvk schema.GroupVersionKind, confirmAbsence bool) (Presence, error) {
	if last, stands := k.lastAnswer(gvk, confirmAbsence); stands {
		return last, nil
	}
	found, err := k.discover(ctx, gvk)
	if err == nil && k.Kube.Cluster() != nil {
		k.note(gvk, found)
	}
	return found, err
}

// Look is Follow for a plan. It starts no poll, and also finds a kind missing with a client that has no cluster.
func (k *Kinds) Look(ctx context.Context, gvk schema.GroupVersionKind, confirmAbsence bool) (Presence, error) {
	if last, stands := k.lastAnswer(gvk, confirmAbsence); stands {
		return last, nil
	}
	if k.Kube.Cluster() == nil && k.Kube.FindsNoVersion(ctx, gvk) {
		return Absent, nil
	}
	return k.discover(ctx, gvk)
}

func (k *Kinds) lastAnswer(gvk schema.GroupVersionKind, confirmAbsence bool) (last Presence, stands bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	last, isKnown := k.known[gvk]
	return last, isKnown && (last == Present || !confirmAbsence)
}

func (k *Kinds) discover(ctx context.Context, gvk schema.GroupVersionKind) (Presence, error) {
	err := k.Kube.CheckServed(ctx, gvk)
	missing, isMissing := errors.AsType[*kube.NotInstalledError](err)
	switch {
	case !isMissing:
		return Present, err
	case missing.Unproven:
		return NotServed, nil
	}
	return Absent, nil
}

// note keeps an answer of the API server, and wakes every owner if it is news.
func (k *Kinds) note(gvk schema.GroupVersionKind, found Presence) {
	k.mu.Lock()
	if k.known == nil {
		k.known = map[schema.GroupVersionKind]Presence{}
		time.AfterFunc(Recheck, k.poll)
	}
	before, isKnown := k.known[gvk]
	k.known[gvk] = found
	k.mu.Unlock()
	if isKnown && before != found {
		for _, key := range k.Owners() {
			k.Queue.Wake(key, 0)
		}
	}
}

func (k *Kinds) poll() {
	k.mu.Lock()
	followed := slices.Collect(maps.Keys(k.known))
	isNeeded := len(k.Owners()) > 0
	if !isNeeded {
		k.known = nil
	}
	k.mu.Unlock()
	if !isNeeded {
		return
	}
	for _, gvk := range followed {
		if found, err := k.discover(context.Background(), gvk); err == nil { // After an error the last answer stands.
			k.note(gvk, found)
		}
	}
	time.AfterFunc(Recheck, k.poll)
}
