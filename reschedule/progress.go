package reschedule

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/suffix"
)

// Progress is the state of a wait. It is stored as a suffix of the wait's
// condition message, with only the fields in use:
//
//	1 of 3 replicas ready [since=2026-01-02T15:04:05.000Z attempt=3 next=2026-01-02T15:04:13.000Z]
//
// Times are kept to the millisecond. A suffix may have more fields than these.
type Progress struct {
	// Since is when the wait began. Its deadline counts from here.
	Since time.Time
	// Next is when the next attempt is due, or zero if none is scheduled.
	Next time.Time
	// Attempt counts the checks made so far. Await counts none.
	Attempt int
	// KeyHash is a hash of the wait's Key, or empty if the wait follows its
	// owner's generation. It holds only letters and digits.
	KeyHash string
	// Released is set once the Proceed policy has let the owner carry on.
	Released bool
}

// ProgressOf reads the Progress stored in c. It reports false if the message
// has no suffix or a garbled one. Unknown keys are ignored.
func ProgressOf(c metav1.Condition) (Progress, bool) {
	_, f := suffix.Split(c.Message)
	return Progress{
		Since: f.Since, Next: f.Next, Attempt: f.Attempt, KeyHash: f.KeyHash, Released: f.Released,
	}, !f.Since.IsZero()
}

// TextOf returns c's message without its suffix.
func TextOf(c metav1.Condition) string {
	body, _ := suffix.Split(c.Message)
	return body
}
