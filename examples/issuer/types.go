// The parent's type. `trimtab plugin build` makes crd.yaml from it and its markers.
//
// +groupName=examples.trimtab.dev
// +versionName=v1
package main

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Certificate keeps a key and a certificate in the Secret of its name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Synced,type=string,JSONPath=`.status.conditions[?(@.type=="Synced")].reason`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Expires,type=string,JSONPath=`.status.notAfter`
type Certificate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   CertificateSpec   `json:"spec"`
	Status CertificateStatus `json:"status,omitempty"`
}

type CertificateSpec struct {
	// The names that it is for.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:items:Pattern=`^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	// +listType=set
	DNSNames []string `json:"dnsNames"`
	// How long it is valid. It is renewed after two thirds of that.
	// +kubebuilder:default="2160h"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('10s')",message="must be at least 10s"
	Duration metav1.Duration `json:"duration,omitempty"`
	// A Secret with the authority's tls.crt and tls.key. Without one, the certificate signs itself.
	CASecretName string `json:"caSecretName,omitempty"`
}

type CertificateStatus struct {
	// When the certificate in the Secret expires.
	NotAfter *metav1.Time `json:"notAfter,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
