// The Bundle operator in controller-runtime.
package main

import (
	"context"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

var ours = labels.Set{"app.kubernetes.io/managed-by": "bench"}

const owner = client.FieldOwner("bench")

type reconciler struct{ client.Client }

// A Bundle's spec has no schema, so it is unstructured.
func newBundle() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "examples.trimtab.dev/v1", "kind": "Bundle"}}
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	bundle := newBundle()
	if err := r.Get(ctx, request.NamespacedName, bundle); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	objects, _, err := unstructured.NestedSlice(bundle.Object, "spec", "objects")
	if err != nil {
		return ctrl.Result{}, err
	}
	for _, fields := range objects {
		object := &unstructured.Unstructured{Object: fields.(map[string]any)}
		object.SetNamespace(request.Namespace)
		object.SetLabels(labels.Merge(object.GetLabels(), ours))
		if err := ctrl.SetControllerReference(bundle, object, r.Scheme()); err != nil {
			return ctrl.Result{}, err
		}
		if err := r.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), owner, client.ForceOwnership); err != nil {
			return ctrl.Result{}, err
		}
	}
	if count, _, _ := unstructured.NestedInt64(bundle.Object, "status", "objects"); count == int64(len(objects)) {
		return ctrl.Result{}, nil
	}
	patch := client.MergeFrom(bundle.DeepCopy())
	bundle.Object["status"] = map[string]any{"objects": int64(len(objects))}
	return ctrl.Result{}, r.Status().Patch(ctx, bundle, patch, owner)
}

func run() error {
	ctrl.SetLogger(zap.New())
	config := ctrl.GetConfigOrDie()
	config.QPS = -1
	owned := cache.ByObject{Label: ours.AsSelector()}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics: metrics.Options{BindAddress: "0"},
		Client:  client.Options{Cache: &client.CacheOptions{Unstructured: true}},
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject:         map[client.Object]cache.ByObject{&appsv1.Deployment{}: owned, &corev1.ConfigMap{}: owned},
		},
	})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).
		For(newBundle(), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 16}).
		Complete(reconciler{manager.GetClient()})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
