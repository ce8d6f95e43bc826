package main

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"trimtab.dev/sdk/plugin/plugintest"
)

var start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func certificate(ca string, hours time.Duration, names ...string) Certificate {
	spec := CertificateSpec{DNSNames: names, Duration: metav1.Duration{Duration: hours * time.Hour}, CASecretName: ca}
	return Certificate{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: spec}
}

func newAuthority(t *testing.T, name string, usage x509.KeyUsage) corev1.Secret {
	public, private, _ := ed25519.GenerateKey(nil)
	own := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: start.AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: usage,
	}
	crt, err := x509.CreateCertificate(rand.Reader, own, own, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	data := map[string][]byte{"tls.crt": inPEM("CERTIFICATE", crt), "tls.key": inPEM("PRIVATE KEY", key)}
	return corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
}

func TestACertificateIsIssuedAgainOnlyWhenItMustBe(t *testing.T) {
	authorities := []any{newAuthority(t, "ca", x509.KeyUsageCertSign), newAuthority(t, "other", x509.KeyUsageCertSign)}
	first := plugintest.Scene{Parent: certificate("ca", 90, "a.example", "b.example"), References: authorities, Now: start}
	stored := plugintest.Output[corev1.Secret](t, plugintest.Reconcile(t, first, reconcile), "shop")

	for name, row := range map[string]struct {
		parent           Certificate
		passed, requeued time.Duration
		isNew            bool
		reason           string
	}{
		"at rest":           {certificate("ca", 90, "b.example", "a.example"), 59, 1, false, "Issued"},
		"due":               {certificate("ca", 90, "a.example", "b.example"), 60, 30, true, "Issued"},
		"expired":           {certificate("ca", 90, "a.example", "b.example"), 90, 60, true, "Expired"},
		"other names":       {certificate("ca", 90, "a.example"), 0, 60, true, "NotIssued"},
		"another duration":  {certificate("ca", 30, "a.example", "b.example"), 0, 20, true, "Issued"},
		"another authority": {certificate("other", 90, "a.example", "b.example"), 0, 60, true, "Issued"},
		"no authority":      {certificate("", 90, "a.example", "b.example"), 0, 60, true, "Issued"},
	} {
		t.Run(name, func(t *testing.T) {
			now := start.Add(row.passed * time.Hour)
			scene := plugintest.Scene{Parent: row.parent, Dependents: []any{stored}, References: authorities, Now: now}
			result := plugintest.Reconcile(t, scene, reconcile)

			data := plugintest.Output[corev1.Secret](t, result, "shop").Data
			isNew := !bytes.Equal(data["tls.key"], stored.Data["tls.key"])
			reason := plugintest.Status[CertificateStatus](t, result).Conditions[0].Reason
			if isNew != row.isNew || reason != row.reason || result.RequeueAfter != row.requeued*time.Hour {
				t.Errorf("new: %v, reason: %s, requeue: %v", isNew, reason, result.RequeueAfter)
			}
			pair, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
			if err != nil {
				t.Fatal(err)
			}
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(data["ca.crt"])
			if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "a.example", CurrentTime: now}); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestAnAuthorityThatIsMissingOrUnfitTouchesNothing(t *testing.T) {
	scene := plugintest.Scene{Parent: certificate("ca", 90, "a.example"), Now: start}
	if result := plugintest.Reconcile(t, scene, reconcile); result.Waiting != "Secret/ca does not exist" {
		t.Errorf("%+v", result)
	}
	for reason, ca := range map[string]corev1.Secret{
		"InvalidCA":   {ObjectMeta: metav1.ObjectMeta{Name: "ca"}},
		"CannotIssue": newAuthority(t, "ca", x509.KeyUsageDigitalSignature),
	} {
		scene.References = []any{ca}
		if failure := plugintest.Reconcile(t, scene, reconcile).Failure; failure == nil || failure.Reason != reason {
			t.Errorf("%s: %+v", reason, failure)
		}
	}
}
