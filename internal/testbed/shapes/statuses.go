package shapes

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Word is a named string type, as these APIs have for types, reasons and severities.
type Word string

// CertificateStatus has a list that is keyed by type.
type CertificateStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []CertificateCondition `json:"conditions,omitempty"`
}

// CertificateCondition has a pointer for its time, and an observedGeneration.
type CertificateCondition struct {
	Type Word `json:"type"`
	// +kubebuilder:validation:Enum=True;False;Unknown
	Status             Word         `json:"status"`
	LastTransitionTime *metav1.Time `json:"lastTransitionTime,omitempty"`
	Reason             string       `json:"reason,omitempty"`
	Message            string       `json:"message,omitempty"`
	ObservedGeneration int64        `json:"observedGeneration,omitempty"`
}

// MachineStatus has an observedGeneration, though its conditions do not.
type MachineStatus struct {
	ObservedGeneration int64             `json:"observedGeneration,omitempty"`
	Conditions         MachineConditions `json:"conditions,omitempty"`
}

// MachineConditions is a named list.
type MachineConditions []MachineCondition

// MachineCondition has a severity.
type MachineCondition struct {
	Type               Word                   `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	Severity           Word                   `json:"severity,omitempty"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
}

// GetConditions has the usual name, but not the usual type.
func (m *Machine) GetConditions() MachineConditions { return m.Status.Conditions }

// SetConditions has the usual name, but not the usual type.
func (m *Machine) SetConditions(c MachineConditions) { m.Status.Conditions = c }

// BucketStatus has its conditions two embedded structs down.
type BucketStatus struct {
	ManagedStatus `json:",inline"`
}

// ManagedStatus is what the kinds of one provider would share.
type ManagedStatus struct {
	StatusWithConditions `json:",inline"`
}

// StatusWithConditions is what the kinds of all providers would share.
type StatusWithConditions struct {
	// +listType=map
	// +listMapKey=type
	Conditions []BucketCondition `json:"conditions,omitempty"`
}

// BucketCondition requires a reason, of a named type.
type BucketCondition struct {
	Type               Word                   `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
	Reason             Word                   `json:"reason"`
	Message            string                 `json:"message,omitempty"`
}

// RouteStatus embeds a common status.
type RouteStatus struct {
	CommonStatus `json:",inline"`
}

// CommonStatus is what all of a project's kinds would share.
type CommonStatus struct {
	ObservedGeneration int64            `json:"observedGeneration,omitempty"`
	Conditions         []RouteCondition `json:"conditions,omitempty"`
}

// RouteCondition has a severity, and wraps its time.
type RouteCondition struct {
	Type     Word                   `json:"type"`
	Status   corev1.ConditionStatus `json:"status"`
	Severity Word                   `json:"severity,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	LastTransitionTime WrappedTime `json:"lastTransitionTime,omitempty"`
	Reason             string      `json:"reason,omitempty"`
	Message            string      `json:"message,omitempty"`
}

// WrappedTime is a time in JSON, and something else in Go.
type WrappedTime struct {
	Time metav1.Time `json:",inline"`
}

// MarshalJSON implements json.Marshaler.
func (w WrappedTime) MarshalJSON() ([]byte, error) { return w.Time.MarshalJSON() }

// UnmarshalJSON implements json.Unmarshaler.
func (w *WrappedTime) UnmarshalJSON(data []byte) error { return w.Time.UnmarshalJSON(data) }

// TableStatus has a list of pointers, and fields that are null while they are unset.
type TableStatus struct {
	// +optional
	ARN *string `json:"arn"`
	// +optional
	Conditions []*TableCondition `json:"conditions"`
}

// TableCondition has pointers for all that is optional.
type TableCondition struct {
	Type               Word                   `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	LastTransitionTime *metav1.Time           `json:"lastTransitionTime,omitempty"`
	Reason             *string                `json:"reason,omitempty"`
	Message            *string                `json:"message,omitempty"`
}

// AgentStatus is nil until it is first written.
type AgentStatus struct {
	Conditions []AgentCondition `json:"conditions,omitempty"`
}

// AgentCondition requires three timestamps, and has no lastTransitionTime.
type AgentCondition struct {
	Type              string      `json:"type"`
	Status            string      `json:"status"`
	LastUpdateTime    metav1.Time `json:"lastUpdateTime"`
	LastHeartbeatTime metav1.Time `json:"lastHeartbeatTime"`
	LastProbeTime     metav1.Time `json:"lastProbeTime"`
	Reason            string      `json:"reason"`
	Message           string      `json:"message"`
}

// PoolStatus has required fields, as every field without omitempty is.
type PoolStatus struct {
	Replicas   int32              `json:"replicas"`
	Phase      string             `json:"phase"`
	Capacity   PoolCapacity       `json:"capacity"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// PoolCapacity has a required field of its own.
type PoolCapacity struct {
	Free int32 `json:"free"`
}
