package main

import (
	"crypto/x509"
	"encoding/pem"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// Each function whose result differs from call to call, with whether its arguments must be the same for a stored result
// to fit. A password stays when a chart asks for a longer one, but a certificate for other names is made again.
var generators = map[string]bool{
	"randAlphaNum": false, "randAlpha": false, "randAscii": false, "randNumeric": false, "randBytes": false,
	"uuidv4": false, "randInt": true, "shuffle": true, "bcrypt": true, "htpasswd": true, "encryptAES": true,
	"genPrivateKey": true, "genCA": true, "genCAWithKey": true, "genSelfSignedCert": true,
	"genSelfSignedCertWithKey": true, "genSignedCert": true, "genSignedCertWithKey": true,
}

// generated is one result of such a function. It is stored, so every later version must read this form.
type generated struct {
	Function string `json:"function"`
	// A digest. It is empty for a value that was found in an object, until its first use.
	Arguments string `json:"arguments"`
	File      string `json:"file"`
	// The text or the number; or a certificate and its key.
	Parts  []string `json:"parts"`
	Places []place  `json:"places,omitempty"`
	// By the digest of a form that the templates make of it, what was found in its place.
	Kept map[string]string `json:"kept,omitempty"`
	// An authority that was found without its key, so that it can sign nothing new.
	IsKeyless bool `json:"isKeyless,omitempty"`
}

func (g *generated) isDamaged() bool {
	return g == nil || len(g.Parts) == 0 || (g.isCertificate() && len(g.Parts) < 2)
}

func (g *generated) isCertificate() bool {
	return strings.HasPrefix(g.Function, "gen") && g.Function != "genPrivateKey"
}

func (g *generated) fits(function, arguments string) bool {
	if !generators[function] {
		return !generators[g.Function]
	}
	return g.Function == function && (g.Arguments == arguments || g.Arguments == "")
}

func (g *generated) isDue(now time.Time) bool {
	renewal, expires := g.renewal()
	return expires && !renewal.After(now)
}

// renewal is when nine tenths of a certificate's lifetime are over.
func (g *generated) renewal() (time.Time, bool) {
	if !g.isCertificate() {
		return time.Time{}, false
	}
	block, _ := pem.Decode([]byte(g.Parts[0]))
	if block == nil {
		return time.Time{}, false
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return time.Time{}, false
	}
	lifetime := certificate.NotAfter.Sub(certificate.NotBefore)
	// One that is made to be expired would be renewed for ever.
	return certificate.NotAfter.Add(-lifetime / 10), lifetime > time.Hour
}

func toParts(result reflect.Value) []string {
	switch result.Kind() {
	case reflect.Int:
		return []string{strconv.FormatInt(result.Int(), 10)}
	case reflect.Struct:
		return []string{result.FieldByName("Cert").String(), result.FieldByName("Key").String()}
	}
	return []string{result.String()}
}

func fromParts(parts []string, wanted reflect.Type) reflect.Value {
	result := reflect.New(wanted).Elem()
	switch result.Kind() {
	case reflect.Int:
		number, _ := strconv.ParseInt(parts[0], 10, 64)
		result.SetInt(number)
	case reflect.Struct:
		result.FieldByName("Cert").SetString(parts[0])
		result.FieldByName("Key").SetString(parts[1])
	default:
		result.SetString(parts[0])
	}
	return result
}
