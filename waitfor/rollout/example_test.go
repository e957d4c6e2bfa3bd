package rollout_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waitfor/rollout"
)

func Example() {
	ctx := context.Background()
	east := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "east", UID: "1", Generation: 1}}
	west := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "west", UID: "2", Generation: 1}}
	waiter := waitfor.NewForClient(fake.NewClientBuilder().WithObjects(east, west).Build(), "shop",
		waitfor.WithStore(waitfor.StoreMemory))

	gate, err := rollout.New(waiter, rollout.Config{
		Lease:    client.ObjectKey{Namespace: "operators", Name: "shop-rollout"},
		Cooldown: time.Minute,
	})
	if err != nil {
		log.Fatal(err)
	}

	have := rollout.Applied{Revision: "v1", Generation: 1} // from each owner's status
	for _, owner := range []client.Object{east, west} {
		out := waiter.Until(ctx, owner, waitfor.Wait{Name: "RolloutTurn", For: gate.Turn(owner, have, "v2")})
		if !out.Proceed() {
			fmt.Println(owner.GetName(), "waits for the cooldown")
			continue
		}
		fmt.Println(owner.GetName(), "rolls out")
		if err := gate.Done(ctx, owner); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// east rolls out
	// west waits for the cooldown
}
