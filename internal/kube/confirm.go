package kube

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubewait/kubewait/internal/watch"
)

// This file has the ways to check an ObjectRead that came from memory. Each reads the
// object again, from the API server.

// Confirm makes a request of its own.
func (o *ObjectRead) Confirm(ctx context.Context) error { return o.confirm(ctx, unshared) }

// ConfirmNoLongerMet may share the request of another owner that the same event has woken.
func (o *ObjectRead) ConfirmNoLongerMet(ctx context.Context) error {
	if last := o.registration.Last; last.Met {
		return o.confirm(ctx, last.Tick)
	}
	// Another process found it met, perhaps later than any read here.
	return o.confirm(ctx, unshared)
}

// WasUnmet reports whether the owner's last read, in this process, was not met either.
func (o *ObjectRead) WasUnmet() bool { return wasUnmet(o.registration.Last) }

func wasUnmet(last watch.LastRead) bool { return last.Confirmed != "" && !last.Met }

// IsDoubtful reports whether a cache that is limited, or has lost its access, could have
// given this answer, and the API server has not been asked about that yet.
func (o *ObjectRead) IsDoubtful() bool {
	confirmed, obj := o.registration.Last.Confirmed, o.Object()
	switch {
	case !o.FromMemory || o.bypassesCache || o.source.trust.mayNotGet.Load():
		return false
	case confirmed == "", o.source.trust.isLongSilent():
		return true
	}
	return obj != nil && o.source.looksStripped(obj) && confirmed != obj.GetResourceVersion()
}

// InheritConfirmation is for an unmet verdict that an earlier process has confirmed. It
// reports whether that will do, and then stops doubting the cache for this owner.
func (o *ObjectRead) InheritConfirmation() bool {
	obj := o.Object()
	if o.registration.Last.Confirmed != "" || obj != nil && o.source.looksStripped(obj) || !o.source.trust.mayInherit() {
		return false
	}
	o.registration.Remember(func(last *watch.LastRead) { last.Confirmed = confirmedEarlier })
	return true
}

// IsUnconfirmedEmptySecret reports whether a cache's transform may have removed the data
// that this verdict rests on.
func (o *ObjectRead) IsUnconfirmedEmptySecret() bool {
	obj := o.Object()
	if !o.FromMemory || o.bypassesCache || obj == nil || o.source.trust.mayNotGet.Load() {
		return false
	}
	return o.source.isEmptySecret(obj) && o.registration.Last.Confirmed != obj.GetResourceVersion()
}

// ConfirmIfPossible is for a mere doubt. It keeps the cache's answer if the request
// fails, unless that shows the cache to be cut off from the kind.
func (o *ObjectRead) ConfirmIfPossible(ctx context.Context) error {
	var after uint64
	if o.Object() == nil { // A cache that is limited would not show that the object has come since.
		after = o.registration.ChangedAt
	}
	err := o.confirm(ctx, after)
	if apierrors.IsForbidden(err) {
		_, refusal := o.Reader.Client.findAccess(ctx, o.source.gvk, scope{namespace: o.Key.Namespace, name: o.Key.Name})
		if apierrors.IsForbidden(refusal) {
			return forbidden(o.source.gvk, watchVerbs, refusal)
		}
		o.source.trust.mayNotGet.Store(refusal == nil)
	}
	if meta.IsNoMatchError(err) || isNotServed(err) {
		return err
	}
	return nil
}

func (o *ObjectRead) confirm(ctx context.Context, after uint64) error {
	if o.bypassesCache {
		return o.keepFromServer(ctx, after)
	}
	cached, err := o.fromCache(ctx, Blank(o.Into))
	if err != nil {
		return err
	}
	return o.compareWithServer(ctx, cached, after)
}
