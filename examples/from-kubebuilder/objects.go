package main

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	webv1 "example.com/website/api/v1"
)

func labelsFor(site *webv1.Website) map[string]string {
	return map[string]string{"examples.trimtab.dev/website": site.Name}
}

func deploymentFor(site *webv1.Website) *appsv1.Deployment {
	pages := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: site.Spec.Pages}}
	pod := corev1.PodSpec{
		Containers: []corev1.Container{{
			Name:         "web",
			Image:        "nginx:1.29",
			VolumeMounts: []corev1.VolumeMount{{Name: "pages", MountPath: "/usr/share/nginx/html"}},
		}},
		Volumes: []corev1.Volume{{Name: "pages", VolumeSource: corev1.VolumeSource{ConfigMap: pages}}},
	}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: site.Name, Namespace: site.Namespace},
		Spec: appsv1.DeploymentSpec{
			Replicas: site.Spec.Replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labelsFor(site)},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labelsFor(site)}, Spec: pod},
		},
	}
}

func serviceFor(site *webv1.Website) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: site.Name, Namespace: site.Namespace},
		Spec:       corev1.ServiceSpec{Selector: labelsFor(site), Ports: []corev1.ServicePort{{Port: 80}}},
	}
}
