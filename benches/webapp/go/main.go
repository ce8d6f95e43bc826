// The webapp plugin, for the time of a call.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	trimtab "trimtab.dev/sdk"
)

type object = trimtab.Object

type spec struct {
	Image, ConfigMapRef string
	Replicas            *int
	Port                int
}

func reconcile(cx *trimtab.Context, app trimtab.Parent[spec]) ([]object, error) {
	name, spec := app.Metadata.Name, app.Spec
	labels := object{"app.kubernetes.io/name": name}
	container := object{"name": "app", "image": spec.Image, "ports": []object{{"containerPort": spec.Port}}}
	podMetadata := object{"labels": labels}
	if spec.ConfigMapRef != "" {
		found := cx.References("v1", "ConfigMap")
		if len(found) == 0 {
			return nil, fmt.Errorf("ConfigMap/%s does not exist", spec.ConfigMapRef)
		}
		data, err := json.Marshal([]any{found[0]["data"], found[0]["binaryData"]})
		if err != nil {
			return nil, err
		}
		podMetadata["annotations"] = object{"examples.trimtab.dev/config": fmt.Sprintf("%x", sha256.Sum256(data))}
		container["envFrom"] = []object{{"configMapRef": object{"name": spec.ConfigMapRef}}}
	}
	cx.SetStatus(object{"url": "http://" + name + "." + app.Metadata.Namespace})
	metadata := object{"name": name, "labels": labels}
	pod := object{"metadata": podMetadata, "spec": object{"containers": []object{container}}}
	deployment := object{"replicas": spec.Replicas, "selector": object{"matchLabels": labels}, "template": pod}
	service := object{"selector": labels, "ports": []object{{"name": "http", "port": 80, "targetPort": spec.Port}}}
	return []object{
		{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
		{"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
	}, nil
}

func main() {
	trimtab.Run(reconcile)
}
