package waittest_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waittest"
)

func TestSettlesListsWhatKeepsComing(t *testing.T) {
	t.Parallel()
	again := ctrl.Result{RequeueAfter: 100 * time.Millisecond}
	for name, tt := range map[string]struct {
		reconcile reconcileFunc
		want      string
	}{
		"a timestamp in the status": {
			func(ctx context.Context, c client.Client, owner *ownerv1.Owner) (ctrl.Result, error) {
				time.Sleep(again.RequeueAfter)
				owner.Status.Note = fmt.Sprint("seen at ", time.Now().UnixNano())
				return ctrl.Result{}, c.Status().Update(ctx, owner)
			},
			`\d+ × update owners/status \S+/shop\n    .status.note: "seen at \d+", then "seen at \d+"\n\S`,
		},
		"a write that changes nothing": {
			func(ctx context.Context, c client.Client, owner *ownerv1.Owner) (ctrl.Result, error) {
				return again, c.Update(ctx, owner)
			},
			`\d+ × update owners \S+/shop\n    the last two requests ask for the same`,
		},
		"a random password": {
			func(ctx context.Context, c client.Client, owner *ownerv1.Owner) (ctrl.Result, error) {
				return again, client.IgnoreAlreadyExists(c.Create(ctx, &corev1.Secret{
					ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: "login"},
					StringData: map[string]string{"password": rand.String(16)},
				}))
			},
			`\d+ × create secrets \S+\n    .stringData.password differs\n`,
		},
		"a requeue with no write": {
			func(context.Context, client.Client, *ownerv1.Owner) (ctrl.Result, error) { return again, nil },
			`\d+ × reconcile \S+/shop by controller "owner"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// On a loaded machine a loop can stall for the whole quiet time, so try again then.
			for deadline := time.Now().Add(testbed.Patience); ; {
				output := failureOf(t, func(t testing.TB) {
					op := waittest.Start(t, configOf(tt.reconcile))
					createOwner(t, op)
					op.SetTimeout(1500 * time.Millisecond)
					defer op.SetTimeout(testbed.Patience)
					op.Settles(time.Second)
					t.Errorf("it settled")
				})
				if assert.Regexp(&recordedTest{TB: t}, tt.want, output) || time.Now().After(deadline) {
					assert.Regexp(t, tt.want, output)
					assert.True(t, strings.HasPrefix(output, "waittest: the operator was not quiet for 1s within 1.5s"), output)
					return
				}
			}
		})
	}
}

func TestSettlesWaitsOutWorkThatEnds(t *testing.T) {
	t.Parallel()
	var reconciles atomic.Int64
	op := waittest.Start(t, configOf(func(context.Context, client.Client, *ownerv1.Owner) (ctrl.Result, error) {
		if reconciles.Add(1) < 10 {
			return ctrl.Result{RequeueAfter: 20 * time.Millisecond}, nil
		}
		return ctrl.Result{}, nil
	}))
	createOwner(t, op)
	op.Settles(2 * time.Second)
	assert.EqualValues(t, 10, reconciles.Load())
}

func TestAnOperatorThatNeverReconciledHasNotSettled(t *testing.T) {
	t.Parallel()
	assert.Contains(t, failureOf(t, func(t testing.TB) {
		op := waittest.Start(t, configOf(copyValue))
		op.SetTimeout(300 * time.Millisecond)
		defer op.SetTimeout(testbed.Patience)
		op.Settles(50 * time.Millisecond)
	}), "no reconcile was seen: create an object")
}
