package kube

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// StartNoInformer keeps a request from starting an informer on its kind, as it does
// when the client has read-your-writes consistency. That feature came with
// controller-runtime v0.25, so the option is set by name, where it exists.
type StartNoInformer struct{}

// ApplyToCreate implements client.CreateOption.
func (StartNoInformer) ApplyToCreate(o *client.CreateOptions) { disableConsistency(o) }

// ApplyToUpdate implements client.UpdateOption.
func (StartNoInformer) ApplyToUpdate(o *client.UpdateOptions) { disableConsistency(o) }

// ApplyToPatch implements client.PatchOption.
func (StartNoInformer) ApplyToPatch(o *client.PatchOptions) { disableConsistency(o) }

// ApplyToApply implements client.ApplyOption.
func (StartNoInformer) ApplyToApply(o *client.ApplyOptions) { disableConsistency(o) }

// ApplyToDelete implements client.DeleteOption.
func (StartNoInformer) ApplyToDelete(o *client.DeleteOptions) { disableConsistency(o) }

// ApplyToList implements client.ListOption.
func (StartNoInformer) ApplyToList(o *client.ListOptions) { disableConsistency(o) }

// disableConsistency turns read-your-writes consistency off, if this controller-runtime has the option.
func disableConsistency[Options any](options *Options) {
	if field := reflect.ValueOf(options).Elem().FieldByName("DisableReadYourWritesConsistency"); field.IsValid() {
		field.SetBool(true)
	}
}
