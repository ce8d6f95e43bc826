package main

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"slices"
	"time"
)

func hasNames(leaf *x509.Certificate, spec CertificateSpec) bool {
	return leaf != nil && slices.Equal(leaf.DNSNames, slices.Sorted(slices.Values(spec.DNSNames)))
}

// renewalTime is in whole seconds, so that a requeue does not come just before it.
func renewalTime(leaf *x509.Certificate) time.Time {
	return leaf.NotAfter.Add(leaf.NotBefore.Sub(leaf.NotAfter) / 3).Truncate(time.Second)
}

func checkSigner(leaf *x509.Certificate, ca *tls.Certificate) error {
	if ca == nil {
		return leaf.CheckSignature(leaf.SignatureAlgorithm, leaf.RawTBSCertificate, leaf.Signature)
	}
	return leaf.CheckSignatureFrom(ca.Leaf)
}

func issue(spec CertificateSpec, ca *tls.Certificate, now time.Time) (crt, key []byte, leaf *x509.Certificate, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, nil, err
	}
	names := slices.Sorted(slices.Values(spec.DNSNames))
	wanted := &x509.Certificate{
		Subject:     pkix.Name{CommonName: names[0][:min(64, len(names[0]))]},
		DNSNames:    names,
		NotBefore:   now,
		NotAfter:    now.Add(spec.Duration.Truncate(time.Second)),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	signer := cmp.Or(ca, &tls.Certificate{Leaf: wanted, PrivateKey: private})
	crt, signErr := x509.CreateCertificate(rand.Reader, wanted, signer.Leaf, private.Public(), signer.PrivateKey)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if leaf, err = x509.ParseCertificate(crt); err != nil || keyErr != nil {
		return nil, nil, nil, errors.Join(signErr, keyErr, err)
	}
	// One that fails this check would be issued again in each call.
	return inPEM("CERTIFICATE", crt), inPEM("PRIVATE KEY", key), leaf, checkSigner(leaf, ca)
}

func inPEM(label string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der})
}
