package main

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/kube"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// helm has the clients that all releases share. Those of the benchmark are in one namespace.
type helm struct {
	config    *rest.Config
	mapper    meta.RESTMapper
	discovery discovery.CachedDiscoveryInterface
	clients   kubernetes.Interface
	kube      *kube.Client
	chart     string
}

func (h *helm) ToRESTConfig() (*rest.Config, error)    { return rest.CopyConfig(h.config), nil }
func (h *helm) ToRESTMapper() (meta.RESTMapper, error) { return h.mapper, nil }
func (h *helm) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return h.discovery, nil
}

func (h *helm) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
}

func newHelm(config *rest.Config, mapper meta.RESTMapper, chart string) (*helm, error) {
	clients, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	h := &helm{config: config, mapper: mapper, discovery: memory.NewMemCacheClient(clients.Discovery()), clients: clients, chart: chart}
	h.kube = kube.New(h)
	h.kube.Namespace = metav1.NamespaceDefault
	return h, nil
}

// owning gives each object the parent as its owner.
type owning struct {
	*kube.Client
	parent *unstructured.Unstructured
}

// Build leaves validation to the server. Helm's own reads the OpenAPI documents each time, which would dwarf all else.
func (o owning) Build(manifest io.Reader, _ bool) (kube.ResourceList, error) {
	objects, err := o.Client.Build(manifest, false)
	for _, info := range objects {
		owner := metav1.NewControllerRef(o.parent, o.parent.GroupVersionKind())
		info.Object.(*unstructured.Unstructured).SetOwnerReferences([]metav1.OwnerReference{*owner})
	}
	return objects, err
}

// sync returns the manifest of the release.
func (h *helm) sync(parent *unstructured.Unstructured) (string, error) {
	chart, err := loader.LoadDir(h.chart)
	if err != nil {
		return "", err
	}
	name, namespace, config := parent.GetName(), parent.GetNamespace(), action.NewConfiguration()
	config.RESTClientGetter, config.KubeClient = h, owning{h.kube, parent}
	config.Releases = storage.Init(driver.NewSecrets(h.clients.CoreV1().Secrets(namespace)))
	values, _ := parent.Object["spec"].(map[string]any)
	upgrade := func(strategy action.DryRunStrategy) (string, error) {
		upgrade := action.NewUpgrade(config)
		upgrade.Namespace, upgrade.DryRunStrategy, upgrade.WaitStrategy = namespace, strategy, kube.HookOnlyStrategy
		return manifestOf(upgrade.Run(name, chart, values))
	}

	deployed, err := manifestOf(config.Releases.Deployed(name))
	if errors.Is(err, driver.ErrNoDeployedReleases) {
		install := action.NewInstall(config)
		install.ReleaseName, install.Namespace, install.WaitStrategy = name, namespace, kube.HookOnlyStrategy
		// As Helm 3 does, on which the Operator SDK is built.
		install.ServerSideApply = false
		return manifestOf(install.Run(chart, values))
	}
	if err != nil {
		return "", err
	}
	candidate, err := upgrade(action.DryRunClient)
	if err != nil {
		return "", err
	}
	if candidate != deployed {
		return upgrade(action.DryRunNone)
	}
	objects, err := config.KubeClient.Build(strings.NewReader(deployed), false)
	if err != nil {
		return "", err
	}
	return deployed, objects.Visit(repair)
}

func manifestOf(found any, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return found.(*release.Release).Manifest, nil
}

func repair(wanted *resource.Info, _ error) error {
	client := resource.NewHelper(wanted.Client, wanted.Mapping)
	live, err := client.Get(wanted.Namespace, wanted.Name)
	if apierrors.IsNotFound(err) {
		_, err = client.Create(wanted.Namespace, true, wanted.Object)
		return err
	}
	wantedJSON, wantedErr := json.Marshal(wanted.Object)
	liveJSON, liveErr := json.Marshal(live)
	schema, schemaErr := strategicpatch.NewPatchMetaFromStruct(kube.AsVersioned(wanted))
	if err := errors.Join(err, wantedErr, liveErr, schemaErr); err != nil {
		return err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(wantedJSON, wantedJSON, liveJSON, schema, true)
	if err == nil && string(patch) != "{}" {
		_, err = client.Patch(wanted.Namespace, wanted.Name, types.StrategicMergePatchType, patch, nil)
	}
	return err
}
