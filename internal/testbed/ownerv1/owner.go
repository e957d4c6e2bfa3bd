// Package ownerv1 holds the custom resource that the test suites reconcile. It
// is written as kubebuilder scaffolds one, with no methods beyond deep copies.
//
// +kubebuilder:object:generate=true
// +groupName=testbed.kubewait.example
// +versionName=v1
package ownerv1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of Owner.
var GroupVersion = schema.GroupVersion{Group: "testbed.kubewait.example", Version: "v1"}

// AddToScheme registers Owner and OwnerList.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &Owner{}, &OwnerList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// Owner is an object that waits. Each test gives the fields its own meaning.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Owner struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   OwnerSpec   `json:"spec,omitempty"`
	Status OwnerStatus `json:"status,omitempty"`
}

// OwnerSpec is the desired state of an Owner.
type OwnerSpec struct {
	Target string            `json:"target,omitempty"`
	Value  string            `json:"value,omitempty"`
	Count  int               `json:"count,omitempty"`
	Data   map[string]string `json:"data,omitempty"`

	Suspend bool `json:"suspend,omitempty"`
}

// OwnerStatus is the observed state of an Owner.
type OwnerStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	Revision            string `json:"revision,omitempty"`
	RolledOutGeneration int64  `json:"rolledOutGeneration,omitempty"`
	Note                string `json:"note,omitempty"`
}

// OwnerList is a list of Owners.
//
// +kubebuilder:object:root=true
type OwnerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Owner `json:"items"`
}
