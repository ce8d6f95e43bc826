package main

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	objects "trimtab.dev/sdk/plugin/object"
)

// These tests of the SDK are here since its own module requires nothing.

func TestEachTypeGetsTheVersionOfItsPackage(t *testing.T) {
	for version, value := range map[schema.GroupVersion]any{
		corev1.SchemeGroupVersion:        corev1.Secret{},
		batchv1.SchemeGroupVersion:       &batchv1.Job{},
		rbacv1.SchemeGroupVersion:        rbacv1.Role{},
		networkingv1.SchemeGroupVersion:  networkingv1.Ingress{},
		flowcontrolv1.SchemeGroupVersion: flowcontrolv1.FlowSchema{},
	} {
		if got, err := objects.From(value); got.Kind().APIVersion != version.String() {
			t.Errorf("%T: %v, %v", value, got, err)
		}
	}
}

func TestZeroValuesClaimNoField(t *testing.T) {
	pod := corev1.PodSpec{
		Containers: []corev1.Container{{Name: "a"}},
		Volumes:    []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
	}
	for _, row := range []struct {
		value  any
		wanted string
	}{
		{
			appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32), Template: corev1.PodTemplateSpec{Spec: pod}}},
			`{"apiVersion":"apps/v1","kind":"Deployment","spec":{"replicas":0,"template":{"spec":{"containers":[{"name":"a"}],"volumes":[{"emptyDir":{},"name":"v"}]}}}}`,
		},
		{
			corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}},
			`{"apiVersion":"v1","kind":"Service","spec":{"ports":[{"port":80}]}}`,
		},
		{
			&rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "a"}},
			`{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"RoleBinding","roleRef":{"kind":"Role","name":"a"}}`,
		},
		{
			networkingv1.NetworkPolicyPeer{PodSelector: &metav1.LabelSelector{}},
			`{"podSelector":{}}`,
		},
		{
			metav1.Condition{Type: "Ready", Status: "True", Reason: "Up"},
			`{"message":"","reason":"Up","status":"True","type":"Ready"}`,
		},
		{
			unstructured.Unstructured{Object: map[string]any{"kind": "A", "spec": map[string]any{}}},
			`{"kind":"A","spec":{}}`,
		},
	} {
		if got, err := objects.Marshal(row.value); string(got) != row.wanted {
			t.Errorf("%s is not %s: %v", got, row.wanted, err)
		}
	}
}
