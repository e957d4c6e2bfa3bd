package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

// A journal is what an operator tells the benchmark. It has room for every owner
// from the start, so that it adds nothing to the heap that is measured.
type journal struct {
	reconciles, evaluations atomic.Int64
	// progress is signalled when a reconcile ends.
	progress chan struct{}

	mu      sync.Mutex
	entries []entry
	// settled counts the entries by their status.
	settled map[metav1.ConditionStatus]int
}

type entry struct {
	// status is as the owner's last reconcile has noted it.
	status metav1.ConditionStatus
	// The times are those of the latest wake.
	sent, checked, proceeded time.Time
}

func newJournal(owners int) *journal {
	return &journal{progress: make(chan struct{}, 1), entries: make([]entry, owners), settled: map[metav1.ConditionStatus]int{}}
}

// reconciling notes a reconcile, and returns what to call at its end.
func (j *journal) reconciling(owner *ownerv1.Owner) (done func()) {
	j.reconciles.Add(1)
	var status metav1.ConditionStatus
	if c := meta.FindStatusCondition(owner.Status.Conditions, waitName); c != nil {
		status = c.Status
	}
	return func() { j.setStatus(owner, status) }
}

// reconciled notes a reconcile of an operator that does not see its own status write.
func (j *journal) reconciled(owner *ownerv1.Owner, proceeded bool) {
	j.reconciles.Add(1)
	if proceeded {
		j.setStatus(owner, metav1.ConditionTrue)
	} else {
		j.setStatus(owner, metav1.ConditionFalse)
	}
}

func (j *journal) setStatus(owner *ownerv1.Owner, status metav1.ConditionStatus) {
	j.edit(numberOf(owner.Name), func(e *entry) {
		if e.status != "" {
			j.settled[e.status]--
		}
		e.status = status
		j.settled[status]++
	})
	select {
	case j.progress <- struct{}{}:
	default:
	}
}

// check is every operator's test of its subject.
func (j *journal) check(flag *corev1.ConfigMap) bool {
	ready := flagReady(flag)
	if ready {
		j.edit(numberOf(flag.Name), func(e *entry) { stampOnce(&e.checked) })
	}
	return ready
}

func (j *journal) proceed(owner *ownerv1.Owner) {
	j.edit(numberOf(owner.Name), func(e *entry) { stampOnce(&e.proceeded) })
}

func (j *journal) sending(i int) {
	j.edit(i, func(e *entry) { *e = entry{status: e.status, sent: time.Now()} })
}

func stampOnce(t *time.Time) {
	if t.IsZero() {
		*t = time.Now()
	}
}

func (j *journal) edit(i int, change func(*entry)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.entries[i])
}

// await returns once the operator has noted so many waiting and met owners.
func (j *journal) await(ctx context.Context, waiting, met int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		j.mu.Lock()
		haveWaiting, haveMet := j.settled[metav1.ConditionFalse], j.settled[metav1.ConditionTrue]
		j.mu.Unlock()
		if haveWaiting == waiting && haveMet == met {
			return nil
		}
		select {
		case <-j.progress:
		case <-ctx.Done():
			return fmt.Errorf("%d owners wait and %d are met, not %d and %d: %w", haveWaiting, haveMet, waiting, met, ctx.Err())
		}
	}
}

// latencies returns the nanoseconds from sending each owner's update to its check, and to its proceeding.
func (j *journal) latencies(owners []int) (checked, proceeded []float64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, i := range owners {
		e := &j.entries[i]
		checked, proceeded = append(checked, float64(e.checked.Sub(e.sent))), append(proceeded, float64(e.proceeded.Sub(e.sent)))
	}
	return checked, proceeded
}

func (j *journal) countMet() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.settled[metav1.ConditionTrue]
}
