package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"math"
	"path"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// turnAnnotation is the Lease's annotation that has the holder, as JSON. With the Lease's spec it is a stored
// format: fields may be added, never changed.
const turnAnnotation = "kubewait/turn"

// holder says whose turn it is or last was, and for which revision.
type holder struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	Revision   digest    `json:"revision"`
}

func newHolder(kind schema.GroupVersionKind, id ownerID, revision digest) holder {
	return holder{
		APIVersion: kind.GroupVersion().String(),
		Kind:       kind.Kind,
		Namespace:  id.Namespace,
		Name:       id.Name,
		UID:        id.uid,
		Revision:   revision,
	}
}

func (h holder) ownerID() ownerID {
	return ownerID{client.ObjectKey{Namespace: h.Namespace, Name: h.Name}, h.UID}
}

// identity is the value of the Lease's holderIdentity.
func (h holder) identity() string {
	return path.Join(h.Namespace, h.Name)
}

// digest is a hash that is stored in place of a revision, which may be long or derived from a Secret.
type digest string

// noRevision marks a turn that a pause ended. No revision has this digest, so the
// holder does not count as having rolled one out.
const noRevision digest = "none"

func digestOf(revision string) digest {
	sum := sha256.Sum256([]byte(revision))
	return digest(hex.EncodeToString(sum[:8]))
}

// turn is the latest turn, as the Lease records it.
type turn struct {
	// holder is zero if the Lease was written by something else.
	holder holder
	// acquiredAt is by the clock of the manager that took the turn.
	acquiredAt time.Time
	held       bool
}

// readTurn returns the turn that a Lease records. found is false if the Lease is nil or has never been held.
func readTurn(lease *coordinationv1.Lease) (t turn, found bool) {
	if lease == nil {
		return turn{}, false
	}
	identity := ptr.Deref(lease.Spec.HolderIdentity, "")
	t.held = identity != ""
	// A gate never renews. Counting renewals keeps it from stealing a Lease
	// that it was pointed at by mistake, such as that of a leader election.
	for _, at := range []*metav1.MicroTime{lease.Spec.AcquireTime, lease.Spec.RenewTime} {
		if at != nil && at.After(t.acquiredAt) {
			t.acquiredAt = at.Time
		}
	}
	var annotated holder
	isReadable := json.Unmarshal([]byte(lease.Annotations[turnAnnotation]), &annotated) == nil
	heldByAnother := t.held && identity != annotated.identity()
	if isReadable && !heldByAnother {
		t.holder = annotated
	}
	return t, t.held || !t.acquiredAt.IsZero()
}

// writeTo records the turn in lease. It leaves the fields that are not the gate's as they are.
func (t turn) writeTo(lease *coordinationv1.Lease, maxHold time.Duration) error {
	encoded, err := json.Marshal(t.holder)
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, turnAnnotation, string(encoded))
	lease.Spec.HolderIdentity = nil
	if t.held {
		lease.Spec.HolderIdentity = new(t.holder.identity())
	}
	lease.Spec.AcquireTime = new(metav1.NewMicroTime(t.acquiredAt))
	lease.Spec.RenewTime = nil
	lease.Spec.LeaseDurationSeconds = new(int32(min(math.Ceil(maxHold.Seconds()), math.MaxInt32)))
	return nil
}

func (t turn) isHeldBy(id ownerID) bool { return t.held && t.holder.ownerID() == id }

// isSameTurn reports whether both record one turn, whether or not it has ended since.
func (t turn) isSameTurn(other turn) bool {
	return t.holder.ownerID() == other.holder.ownerID() && t.acquiredAt.Equal(other.acquiredAt)
}
