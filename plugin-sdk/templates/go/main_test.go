package main

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"trimtab.dev/sdk/plugin/plugintest"
)

func TestItGreets(t *testing.T) {
	parent := MyPlugin{ObjectMeta: metav1.ObjectMeta{Name: "sample"}, Spec: MyPluginSpec{Who: "you"}}

	result := plugintest.Reconcile(t, plugintest.Scene{Parent: parent}, reconcile)

	if got := plugintest.Output[corev1.ConfigMap](t, result, "sample").Data["greeting"]; got != "Hello, you!" {
		t.Errorf("the greeting is %q", got)
	}
}
