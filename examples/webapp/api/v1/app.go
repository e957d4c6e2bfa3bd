// Package v1 holds the web application example's custom resource.
//
// +kubebuilder:object:generate=true
// +groupName=webapp.kubewait.example
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddToScheme registers App and AppList.
func AddToScheme(s *runtime.Scheme) error {
	gv := schema.GroupVersion{Group: "webapp.kubewait.example", Version: "v1"}
	s.AddKnownTypes(gv, &App{}, &AppList{})
	metav1.AddToGroupVersion(s, gv)
	return nil
}

// App is a web application with a database.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AppSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	Status AppStatus `json:"status,omitempty"`
}

// AppSpec is the desired state of an App.
type AppSpec struct {
	// Image serves the application, and migrates its database first.
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image"`

	// Credentials names a Secret in the App's namespace with the key "password".
	// +kubebuilder:validation:MinLength=1
	Credentials string `json:"credentials"`

	// Host is the name under which an Ingress serves the App. Without it there is no Ingress.
	Host string `json:"host,omitempty"`
}

// AppStatus is the observed state of an App.
type AppStatus struct {
	// ObservedGeneration is the generation that the conditions describe. It starts at -1,
	// so that Flux and Helm do not take a new App with no conditions for a ready one.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions has an entry for each step, and Ready.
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
