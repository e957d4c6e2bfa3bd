package testbed

import (
	"os"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// ChooseQueue selects controller-runtime's legacy work queue if KUBEWAIT_LEGACY_QUEUE is 1.
func ChooseQueue(opts *manager.Options) {
	if os.Getenv("KUBEWAIT_LEGACY_QUEUE") == "1" {
		opts.Controller.UsePriorityQueue = new(false)
	}
}

// Workers returns the options of a controller with n workers. Before controller-runtime
// v0.25 they select the legacy queue. At shutdown, the priority queue there may be handing
// an item to a worker that has just left, and then keeps a lock that a busy worker needs.
func Workers(n int) controller.Options {
	options := controller.Options{MaxConcurrentReconciles: n}
	// A test binary does not list its modules, so look for a field that came with v0.25.
	_, hasFix := reflect.TypeFor[client.CreateOptions]().FieldByName("DisableReadYourWritesConsistency")
	if n > 1 && !hasFix {
		options.UsePriorityQueue = new(false)
	}
	return options
}
