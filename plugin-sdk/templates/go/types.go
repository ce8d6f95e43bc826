// The parent's type. `trimtab plugin build` makes crd.yaml from it and its markers.
//
// +groupName=example.com
// +versionName=v1
package main

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +kubebuilder:object:root=true
// +kubebuilder:resource:path=myplugins
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Synced,type=string,JSONPath=`.status.conditions[?(@.type=="Synced")].reason`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
type MyPlugin struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   MyPluginSpec   `json:"spec"`
	Status MyPluginStatus `json:"status,omitempty"`
}

type MyPluginSpec struct {
	// Whom to greet.
	Who string `json:"who"`
}

type MyPluginStatus struct {
	Greeting string `json:"greeting,omitempty"`
}
