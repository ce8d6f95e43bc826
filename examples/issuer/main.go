package main

import (
	"crypto/tls"
	"crypto/x509"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"trimtab.dev/sdk/plugin"
)

func init() { plugin.Reconcile(reconcile) }

func main() {}

func reconcile(cx *plugin.Context, parent *Certificate) (plugin.Objects, error) {
	stored, err := plugin.Dependents[corev1.Secret](cx)
	if err != nil {
		return nil, err
	}
	var crt, key []byte
	if len(stored) > 0 {
		crt, key = stored[0].Data[corev1.TLSCertKey], stored[0].Data[corev1.TLSPrivateKeyKey]
	}
	// A pair that is damaged has no leaf, and is replaced.
	pair, _ := tls.X509KeyPair(crt, key)
	report(cx, parent.Spec, pair.Leaf)

	ca, caCrt, err := authority(cx, parent.Spec.CASecretName)
	if err != nil {
		return nil, err
	}
	if leaf := pair.Leaf; !hasNames(leaf, parent.Spec) || checkSigner(leaf, ca) != nil || !cx.Now().Before(renewalTime(leaf)) ||
		leaf.NotAfter.Sub(leaf.NotBefore) != parent.Spec.Duration.Truncate(time.Second) {
		if crt, key, pair.Leaf, err = issue(parent.Spec, ca, cx.Now()); err != nil {
			return nil, plugin.Terminal("CannotIssue", err.Error())
		}
	}
	cx.RequeueAfter(renewalTime(pair.Leaf).Sub(cx.Now()))
	if ca == nil {
		caCrt = crt
	}
	return plugin.Objects{&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: parent.Name},
		Type:       corev1.SecretTypeTLS,
		Data:       map[string][]byte{corev1.TLSCertKey: crt, corev1.TLSPrivateKeyKey: key, "ca.crt": caCrt},
	}}, nil
}

// report tells what is stored, and not what may yet fail to be written.
func report(cx *plugin.Context, spec CertificateSpec, leaf *x509.Certificate) {
	var notAfter *metav1.Time
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "NotIssued"}
	if hasNames(leaf, spec) {
		notAfter, ready.Reason = &metav1.Time{Time: leaf.NotAfter}, "Expired"
		if left := leaf.NotAfter.Sub(cx.Now()); left > 0 {
			ready.Status, ready.Reason = metav1.ConditionTrue, "Issued"
			cx.RequeueAfter(left)
		}
	}
	cx.SetStatus(CertificateStatus{NotAfter: notAfter, Conditions: []metav1.Condition{ready}})
}

// authority is nil for a certificate that signs itself.
func authority(cx *plugin.Context, name string) (*tls.Certificate, []byte, error) {
	if name == "" {
		return nil, nil, nil
	}
	secret, err := plugin.Get[corev1.Secret](cx, "", name)
	if err != nil {
		return nil, nil, err
	}
	if secret == nil {
		return nil, nil, plugin.Wait("Secret/" + name + " does not exist")
	}
	ca, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil || !ca.Leaf.IsCA || !cx.Now().Before(ca.Leaf.NotAfter) {
		return nil, nil, plugin.Terminal("InvalidCA", "Secret/"+name+" needs the tls.crt and tls.key of an authority that has not expired")
	}
	return &ca, secret.Data[corev1.TLSCertKey], nil
}
