// Package v1 holds the fleet example's custom resource.
//
// +kubebuilder:object:generate=true
// +groupName=fleet.kubewait.example
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddToScheme registers Site and SiteList.
func AddToScheme(s *runtime.Scheme) error {
	gv := schema.GroupVersion{Group: "fleet.kubewait.example", Version: "v1"}
	s.AddKnownTypes(gv, &Site{}, &SiteList{})
	metav1.AddToGroupVersion(s, gv)
	return nil
}

// Site is one of many servers that all run the version in the ConfigMap "release".
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   SiteSpec   `json:"spec"`
	Status SiteStatus `json:"status,omitempty"`
}

// SiteSpec is the desired state of a Site.
type SiteSpec struct {
	// Region is where the Site runs.
	// +kubebuilder:validation:MinLength=1
	Region string `json:"region"`
}

// SiteStatus is the observed state of a Site.
type SiteStatus struct {
	// Conditions has an entry for each wait.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Version is the version that was last rolled out.
	Version string `json:"version,omitempty"`
	// RolledOutGeneration is the Site's generation at that time.
	RolledOutGeneration int64 `json:"rolledOutGeneration,omitempty"`
}

// SiteList is a list of Sites.
//
// +kubebuilder:object:root=true
type SiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Site `json:"items"`
}
