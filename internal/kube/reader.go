package kube

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// Reader reads for one owner, and has it woken by the next change to what it read.
// This declares its shape: the implementation follows.
type Reader interface {
	// Get shows nothing older than the resourceVersion that obj comes in with, and
	// takes client.UnsafeDisableDeepCopy. It does not confirm an absence unless obj has
	// a resourceVersion. It serves WithoutCache kinds too.
	client.Reader
	// GetVerdict is Get followed by judge, which is given nil for an absent object. Only
	// an event that changes the verdict's State wakes the owner; a changed Message does
	// so within 30 s. judge must be pure, as it also runs outside the reconcile. The
	// name tells the owner's verdict-only reads of one object apart.
	GetVerdict(ctx context.Context, name string, key client.ObjectKey, obj client.Object, judge func(client.Object) condition.Verdict, opts ...client.GetOption) (condition.Verdict, error)
}
