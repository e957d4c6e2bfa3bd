// Package v1 holds the tutorial's custom resource.
//
// +kubebuilder:object:generate=true
// +groupName=tutorial.kubewait.example
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddToScheme registers Site and SiteList.
func AddToScheme(s *runtime.Scheme) error {
	gv := schema.GroupVersion{Group: "tutorial.kubewait.example", Version: "v1"}
	s.AddKnownTypes(gv, &Site{}, &SiteList{})
	metav1.AddToGroupVersion(s, gv)
	return nil
}

// Site serves the pages of a ConfigMap.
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
	// Content names a ConfigMap that somebody else creates.
	// +kubebuilder:validation:MinLength=1
	Content string `json:"content"`
}

// SiteStatus is the observed state of a Site.
type SiteStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// SiteList is a list of Sites.
//
// +kubebuilder:object:root=true
type SiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Site `json:"items"`
}
