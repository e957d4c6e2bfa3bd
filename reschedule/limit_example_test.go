package reschedule_test

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/reschedule"
)

func ExampleLimit() {
	broken := reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{}, errors.New("no such image")
	})

	limited := reschedule.Limit(broken, 3,
		reschedule.OnGiveUp(func(_ context.Context, req reconcile.Request, _ error) {
			fmt.Println("gave up on", req)
		}))

	for range 4 {
		_, err := limited.Reconcile(context.Background(), reconcile.Request{
			NamespacedName: client.ObjectKey{Namespace: "shop", Name: "web"},
		})
		fmt.Println(err)
	}
	// Output:
	// no such image
	// no such image
	// gave up on shop/web
	// terminal error: giving up at failure 3: no such image
	// terminal error: giving up at failure 4: no such image
}
