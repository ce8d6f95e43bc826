// A Helm operator of the Operator SDK's design: on each reconcile it loads the chart, and installs it, upgrades the release
// if a dry run differs from it, or else repairs drift.
package main

import (
	"context"
	"log"
	"os"
	"reflect"
	goruntime "runtime"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

type reconciler struct {
	client.Client
	helm *helm
}

func newParent() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "examples.trimtab.dev/v1", "kind": "Shop"}}
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	parent := newParent()
	if err := r.Get(ctx, request.NamespacedName, parent); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	manifest, err := r.helm.sync(parent)
	if err != nil {
		return ctrl.Result{}, err
	}
	if controllerutil.AddFinalizer(parent, "examples.trimtab.dev/uninstall") {
		if err := r.Update(ctx, parent); err != nil {
			return ctrl.Result{}, err
		}
	}
	status := map[string]any{"observedGeneration": parent.GetGeneration(), "manifest": manifest}
	if !reflect.DeepEqual(parent.Object["status"], status) {
		parent.Object["status"] = status
		err = r.Status().Update(ctx, parent)
	}
	return ctrl.Result{RequeueAfter: time.Minute}, err
}

func run() error {
	ctrl.SetLogger(zap.New())
	config := ctrl.GetConfigOrDie()
	config.QPS = -1
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics: metrics.Options{BindAddress: "0"},
		Client:  client.Options{Cache: &client.CacheOptions{Unstructured: true}},
	})
	if err != nil {
		return err
	}
	helm, err := newHelm(config, manager.GetRESTMapper(), os.Args[1])
	if err != nil {
		return err
	}
	notCreated := builder.WithPredicates(predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }})
	operator := ctrl.NewControllerManagedBy(manager).For(newParent())
	for _, kind := range []client.Object{&appsv1.Deployment{}, &corev1.ConfigMap{}, &corev1.Service{}, &corev1.ServiceAccount{}} {
		operator = operator.Owns(kind, notCreated)
	}
	options := controller.Options{MaxConcurrentReconciles: goruntime.NumCPU()}
	if err := operator.WithOptions(options).Complete(reconciler{manager.GetClient(), helm}); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
