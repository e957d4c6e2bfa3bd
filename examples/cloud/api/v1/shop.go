// Package v1 holds the cloud example's custom resource.
//
// +kubebuilder:object:generate=true
// +groupName=cloud.kubewait.example
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddToScheme registers Shop and ShopList.
func AddToScheme(s *runtime.Scheme) error {
	gv := schema.GroupVersion{Group: "cloud.kubewait.example", Version: "v1"}
	s.AddKnownTypes(gv, &Shop{}, &ShopList{})
	metav1.AddToGroupVersion(s, gv)
	return nil
}

// Shop has a bucket and a database in a cloud.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Shop struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ShopSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	Status ShopStatus `json:"status,omitempty"`
}

// ShopSpec is the desired state of a Shop.
type ShopSpec struct {
	// Credentials names a Secret in the Shop's namespace with the key "token".
	// +kubebuilder:validation:MinLength=1
	Credentials string `json:"credentials"`

	// Size is that of the database, in gigabytes.
	// +kubebuilder:validation:Minimum=1
	Size int `json:"size"`

	// KeepDatabase leaves the database in the cloud when the Shop is deleted.
	KeepDatabase bool `json:"keepDatabase,omitempty"`
}

// ShopStatus is the observed state of a Shop.
type ShopStatus struct {
	// ObservedGeneration is the generation that the conditions describe.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions has an entry for each step, and Ready.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// +optional
	Bucket Handle `json:"bucket,omitzero"`
	// +optional
	Database Handle `json:"database,omitzero"`
}

// Handle is what the cloud has said of a resource.
type Handle struct {
	ID string `json:"id,omitempty"`
	// Operation is the creation or deletion that is under way, if any.
	Operation string `json:"operation,omitempty"`
}

// ShopList is a list of Shops.
//
// +kubebuilder:object:root=true
type ShopList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Shop `json:"items"`
}
