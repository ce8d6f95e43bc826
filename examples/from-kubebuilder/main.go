package main

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"trimtab.dev/sdk/plugin"

	webv1 "example.com/website/api/v1"
)

func init() { plugin.Reconcile(reconcile) }

func main() {}

func reconcile(cx *plugin.Context, site *webv1.Website) (plugin.Objects, error) {
	pages, err := plugin.Get[corev1.ConfigMap](cx, site.Namespace, site.Spec.Pages)
	if err != nil {
		return nil, err
	}
	if pages == nil {
		return nil, plugin.Wait("ConfigMap/" + site.Spec.Pages + " does not exist")
	}

	live, err := plugin.Get[appsv1.Deployment](cx, site.Namespace, site.Name)
	if err != nil {
		return nil, err
	}
	var status webv1.WebsiteStatus
	if live != nil {
		status.ReadyReplicas = live.Status.ReadyReplicas
	}
	cx.SetStatus(status)

	return plugin.Objects{deploymentFor(site), serviceFor(site)}, nil
}
