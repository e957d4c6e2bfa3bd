package waittest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

const pollInterval = 50 * time.Millisecond

// Await checks the subject through c until it is met. If the timeout passes first,
// it ends the test with the last verdict. The subject's objects receive what was read.
//
// It waits on after a Failed verdict or a failed check, since the operator may yet
// repair either. A subject that is built wrongly ends the test without waiting.
func Await(t testing.TB, c client.Client, subject waitfor.Subject, timeout time.Duration) {
	t.Helper()
	if timeout <= 0 {
		t.Fatalf("waittest: the timeout is %v: pass a positive one, such as time.Minute", timeout)
	}
	wait := waitfor.Wait{Name: "Awaited", For: subject}
	if err := wait.Validate(); err != nil {
		t.Fatalf("waittest: %v", err)
	}
	ctx, cancel := context.WithTimeout(logr.NewContext(context.Background(), logr.Discard()), timeout)
	defer cancel()

	lastVerdict := "no check finished"
	for ctx.Err() == nil {
		outcome := checkOnce(ctx, c, wait)
		if outcome.Met() {
			return
		}
		state, decided := outcome.Condition(wait.Name)
		_, err := outcome.Result()
		verdictIsFailed := errors.Is(err, waitfor.ErrFailed)
		switch {
		case errors.Is(err, reconcile.TerminalError(nil)) && !verdictIsFailed:
			t.Fatalf("waittest: %v", err)
		case ctx.Err() != nil:
			// A check that the timeout cut short says less than the one before it.
		case decided:
			lastVerdict = state.Reason + ": " + reschedule.TextOf(state)
		case err != nil:
			lastVerdict = err.Error()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
	}
	t.Fatalf("waittest: not met after %v: %s", timeout, lastVerdict)
}

// checkOnce judges the subject with a waiter that has no past, for an owner that
// exists only in memory.
func checkOnce(ctx context.Context, c client.Client, wait waitfor.Wait) waitfor.Outcome {
	owner := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "waittest"}}
	owner.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	return waitfor.NewForClient(c, "waittest", waitfor.WithStore(waitfor.StoreMemory)).Until(ctx, owner, wait)
}

// Await is [Await] with the operator's test, client and timeout.
func (o *Operator) Await(subject waitfor.Subject) {
	o.t.Helper()
	Await(o.t, o.Client, subject, o.config.Timeout)
}
