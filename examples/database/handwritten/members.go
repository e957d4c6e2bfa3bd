package handwritten

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/store"
)

// specHash is the annotation that tells whether applying a member would change it.
const specHash = "database.kubewait.example/spec-hash"

// rollMembers changes a ready member only while all are ready and have caught up. One that
// is not ready is changed without waiting, so that a fix can reach it.
func (r *reconciler) rollMembers(ctx context.Context, db *v1.Database) (*wait, error) {
	var waiting *wait
	var nextLive, nextDesired *appsv1.StatefulSet
	db.Status.ReadyMembers = 0
	for _, desired := range store.Members(db) {
		spec, err := json.Marshal(desired.Spec)
		if err != nil {
			return nil, err
		}
		desired.Annotations = map[string]string{specHash: fmt.Sprintf("%x", sha256.Sum256(spec))}
		live := &appsv1.StatefulSet{}
		if err := r.uncached.Get(ctx, client.ObjectKeyFromObject(desired), live); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		db.Status.ReadyMembers += live.Status.ReadyReplicas

		if !isReady(live) {
			waiting = &wait{reason: "Waiting", message: desired.Name + " is not ready"}
		} else if live.Annotations[specHash] != desired.Annotations[specHash] {
			if nextLive == nil {
				nextLive, nextDesired = live, desired
			}
			continue
		}
		if err := r.writeMember(ctx, db, live, desired); err != nil {
			return nil, err
		}
	}
	if waiting != nil || nextLive == nil {
		return waiting, nil
	}
	if ok, err := r.Admin.CaughtUp(ctx, db); err != nil || !ok {
		return &wait{reason: "Waiting", message: "a member is catching up", retryAfter: r.Retry}, err
	}
	return &wait{reason: "Waiting", message: nextLive.Name + " is being changed"}, r.writeMember(ctx, db, nextLive, nextDesired)
}

func isReady(member *appsv1.StatefulSet) bool {
	status := member.Status
	isCurrent := status.ObservedGeneration == member.Generation && status.UpdatedReplicas == 1
	return member.DeletionTimestamp == nil && isCurrent && status.ReadyReplicas == 1
}

// writeMember takes an empty live for a member that is missing.
func (r *reconciler) writeMember(ctx context.Context, db *v1.Database, live, desired *appsv1.StatefulSet) error {
	if live.DeletionTimestamp != nil {
		return nil
	}
	// A volume template cannot change, so a new size replaces the StatefulSet around its running Pod.
	templates := live.Spec.VolumeClaimTemplates
	if len(templates) > 0 && !equality.Semantic.DeepEqual(templates[0].Spec.Resources, desired.Spec.VolumeClaimTemplates[0].Spec.Resources) {
		return r.Delete(ctx, live, client.PropagationPolicy(metav1.DeletePropagationOrphan), client.Preconditions{UID: &live.UID})
	}
	return r.apply(ctx, db, desired)
}
