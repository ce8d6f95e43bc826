package main

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"trimtab.dev/sdk/plugin"
)

func init() { plugin.Reconcile(reconcile) }

// The host calls the hooks, and never this.
func main() {}

// reconcile returns all the objects that should exist for one parent.
func reconcile(cx *plugin.Context, parent *MyPlugin) (plugin.Objects, error) {
	greeting := "Hello, " + parent.Spec.Who + "!"
	cx.SetStatus(MyPluginStatus{Greeting: greeting})
	return plugin.Objects{
		&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: parent.Name},
			Data:       map[string]string{"greeting": greeting},
		},
	}, nil
}
