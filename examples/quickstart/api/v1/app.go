// Package v1 holds the quickstart's custom resource.
//
// +kubebuilder:object:generate=true
// +groupName=quickstart.kubewait.example
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddToScheme registers App and AppList.
func AddToScheme(s *runtime.Scheme) error {
	gv := schema.GroupVersion{Group: "quickstart.kubewait.example", Version: "v1"}
	s.AddKnownTypes(gv, &App{}, &AppList{})
	metav1.AddToGroupVersion(s, gv)
	return nil
}

// App is an application that needs a few things before it can serve.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AppSpec   `json:"spec"`
	Status AppStatus `json:"status,omitempty"`
}

// AppSpec names objects in the App's namespace that somebody else provides.
type AppSpec struct {
	// Credentials names a Secret with the key "password".
	// +kubebuilder:validation:MinLength=1
	Credentials string `json:"credentials"`

	// Theme names a ConfigMap that the App can do without.
	// +kubebuilder:validation:MinLength=1
	Theme string `json:"theme"`
}

// AppStatus is the observed state of an App.
type AppStatus struct {
	// Conditions has an entry for each wait.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// AppList is a list of Apps.
//
// +kubebuilder:object:root=true
type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []App `json:"items"`
}
