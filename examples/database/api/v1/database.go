// Package v1 holds the database example's custom resource.
//
// +kubebuilder:object:generate=true
// +groupName=database.kubewait.example
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddToScheme registers Database and DatabaseList.
func AddToScheme(s *runtime.Scheme) error {
	gv := schema.GroupVersion{Group: "database.kubewait.example", Version: "v1"}
	s.AddKnownTypes(gv, &Database{}, &DatabaseList{})
	metav1.AddToGroupVersion(s, gv)
	return nil
}

// Database is a replicated store with three members.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z][-a-z0-9]{0,39}$')",message="the name is part of host names: start it with a letter, and use at most 40 letters, digits or '-'"
type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec DatabaseSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	Status DatabaseStatus `json:"status,omitempty"`
}

// DatabaseSpec is the desired state of a Database.
type DatabaseSpec struct {
	// Image runs the members and the last backup.
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image"`

	// StorageGiB is the size of each member's volume.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:XValidation:rule="self >= oldSelf",message="a volume cannot shrink: keep the size, or raise it"
	StorageGiB int32 `json:"storageGiB"`

	// TLS gives the members a self-signed certificate.
	TLS bool `json:"tls,omitempty"`

	// Suspend stops the operator from changing or deleting anything of this Database.
	Suspend bool `json:"suspend,omitempty"`
}

// DatabaseStatus is the observed state of a Database.
type DatabaseStatus struct {
	// ObservedGeneration is the generation that the conditions describe. It starts at -1,
	// so that Flux and Helm do not take a new Database with no conditions for a ready one.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// ReadyMembers counts the members whose Pod is ready.
	ReadyMembers int32 `json:"readyMembers,omitempty"`

	// Conditions has an entry for each step, and Ready.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// DatabaseList is a list of Databases.
//
// +kubebuilder:object:root=true
type DatabaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Database `json:"items"`
}
