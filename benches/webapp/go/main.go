// The webapp plugin, for the time of a call.
package main

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"trimtab.dev/sdk/plugin"
)

func init() { plugin.Reconcile(reconcile) }

func main() {}

type webApp struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Image        string `json:"image"`
		Replicas     *int32 `json:"replicas"`
		Port         int32  `json:"port"`
		ConfigMapRef string `json:"configMapRef"`
	} `json:"spec"`
}

func reconcile(cx *plugin.Context, app *webApp) (plugin.Objects, error) {
	labels := map[string]string{"app.kubernetes.io/name": app.Name}
	container := corev1.Container{Name: "app", Image: app.Spec.Image, Ports: []corev1.ContainerPort{{ContainerPort: app.Spec.Port}}}
	pod := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
	if name := app.Spec.ConfigMapRef; name != "" {
		found, err := plugin.References[corev1.ConfigMap](cx)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, plugin.Wait("ConfigMap/" + name + " does not exist")
		}
		data, err := json.Marshal([]any{found[0].Data, found[0].BinaryData})
		if err != nil {
			return nil, err
		}
		digest := sha256.Sum256(data)
		pod.Annotations = map[string]string{"examples.trimtab.dev/config": hex.EncodeToString(digest[:])}
		source := corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		container.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &source}}
	}
	pod.Spec.Containers = []corev1.Container{container}
	cx.SetStatus(plugin.Object{"url": "http://" + app.Name + "." + app.Namespace})

	metadata := metav1.ObjectMeta{Name: app.Name, Labels: labels}
	return plugin.Objects{
		&appsv1.Deployment{ObjectMeta: metadata, Spec: appsv1.DeploymentSpec{
			Replicas: app.Spec.Replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: pod,
		}},
		&corev1.Service{ObjectMeta: metadata, Spec: corev1.ServiceSpec{
			Selector: labels,
			Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(app.Spec.Port)}},
		}},
	}, nil
}
