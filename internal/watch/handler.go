package watch

import (
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Handler adapts changed to an informer. old is nil for a creation and current
// for a deletion. Resyncs are dropped and tombstones unwrapped.
func Handler(changed func(old, current client.Object)) toolscache.ResourceEventHandlerDetailedFuncs {
	report := func(before, after any) {
		if tombstone, ok := before.(toolscache.DeletedFinalStateUnknown); ok {
			before = tombstone.Obj
		}
		old, _ := before.(client.Object)
		current, _ := after.(client.Object)
		isResync := old != nil && current != nil && old.GetResourceVersion() == current.GetResourceVersion()
		if !isResync && (old != nil || current != nil) {
			changed(old, current)
		}
	}
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, _ bool) { report(nil, obj) },
		UpdateFunc: report,
		DeleteFunc: func(obj any) { report(obj, nil) },
	}
}
