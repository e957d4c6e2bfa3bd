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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// turnAnnotation holds a claim as JSON. With the Lease's spec it is a stored
// format: fields may be added, never changed.
const turnAnnotation = "kubewait/turn"

// claim says whose turn it is or last was, and for what.
type claim struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	Revision   digest    `json:"revision"`
}

func (c claim) owner() ownerID {
	return ownerID{client.ObjectKey{Namespace: c.Namespace, Name: c.Name}, c.UID}
}

func (c claim) holderIdentity() string {
	return path.Join(c.Namespace, c.Name)
}

// digest stands for a revision, which may be long or derived from a Secret.
type digest string

func digestOf(revision string) digest {
	sum := sha256.Sum256([]byte(revision))
	return digest(hex.EncodeToString(sum[:8]))
}

// turn is the latest turn, as the Lease records it.
type turn struct {
	claim           // zero if the Lease was written by something else
	stamp time.Time // when it began, by its taker's clock
	held  bool
}

// readTurn returns false for a Lease that has never been held.
func readTurn(lease *coordinationv1.Lease) (turn, bool) {
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	t := turn{held: holder != ""}
	// A gate never renews. Counting renewals keeps it from stealing a Lease
	// that it was pointed at by mistake, such as that of a leader election.
	for _, at := range []*metav1.MicroTime{lease.Spec.AcquireTime, lease.Spec.RenewTime} {
		if at != nil && at.After(t.stamp) {
			t.stamp = at.Time
		}
	}
	var c claim
	if json.Unmarshal([]byte(lease.Annotations[turnAnnotation]), &c) == nil && (!t.held || holder == c.holderIdentity()) {
		t.claim = c
	}
	return t, t.held || !t.stamp.IsZero()
}

// writeTo leaves the fields that are not the gate's as they are.
func (t turn) writeTo(lease *coordinationv1.Lease, maxHold time.Duration) error {
	encoded, err := json.Marshal(t.claim)
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, turnAnnotation, string(encoded))
	lease.Spec.HolderIdentity = nil
	if t.held {
		lease.Spec.HolderIdentity = new(t.holderIdentity())
	}
	lease.Spec.AcquireTime = new(metav1.NewMicroTime(t.stamp))
	lease.Spec.RenewTime = nil
	lease.Spec.LeaseDurationSeconds = new(int32(min(math.Ceil(maxHold.Seconds()), math.MaxInt32)))
	return nil
}

// is reports whether both record the same turn, held or released.
func (t turn) is(other turn) bool {
	return t.owner() == other.owner() && t.stamp.Equal(other.stamp)
}
