package main

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"trimtab.dev/sdk/plugin/plugintest"

	webv1 "example.com/website/api/v1"
)

func TestASiteWaitsForItsPages(t *testing.T) {
	site := webv1.Website{ObjectMeta: metav1.ObjectMeta{Name: "docs"}, Spec: webv1.WebsiteSpec{Pages: "pages"}}
	scene := plugintest.Scene{Parent: site}
	if result := plugintest.Reconcile(t, scene, reconcile); result.Waiting == "" {
		t.Fatalf("it does not wait: %+v", result)
	}

	scene.References = []any{corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "pages"}}}
	deployment := plugintest.Output[appsv1.Deployment](t, plugintest.Reconcile(t, scene, reconcile), "docs")
	if got := deployment.Spec.Template.Spec.Volumes[0].ConfigMap.Name; got != "pages" {
		t.Errorf("it mounts %s", got)
	}
}
