package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// scene is one Secret, and what is stored for it.
type scene struct {
	stored []*generated
	live   object
	now    time.Time
}

// render takes the lines of the Secret's stringData, and returns them rendered.
func (s *scene) render(t *testing.T, lines ...string) map[string]any {
	t.Helper()
	var stored []*generated
	text, _ := json.Marshal(s.stored)
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	g := newGenerator(stored, "ns", s.now, func(time.Duration, string) {})
	var lookedUp []object
	old := func(key string) string {
		lookedUp = append(lookedUp, s.live)
		return s.live.text("stringData", key)
	}
	source := "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  " + strings.Join(lines, "\n  ")
	parsed := template.Must(template.New("").Funcs(sprig.TxtFuncMap()).Funcs(g.functions()).Funcs(template.FuncMap{"old": old}).Parse(source))
	for range maxPasses {
		var output strings.Builder
		g.begin()
		if err := parsed.Execute(&output, nil); g.hasRetired {
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		objects, err := parse(output.String())
		if err != nil {
			t.Fatal(err)
		}
		if isSettled, _ := g.settle(objects, lookedUp, func(object) (object, error) { return s.live, nil }); isSettled {
			s.stored, s.live = g.toStore(), objects[0]
			return objects[0]["stringData"].(map[string]any)
		}
	}
	t.Fatal("it does not settle")
	return nil
}

func plain(key string) string { return key + ": {{ randAlphaNum 16 | quote }}" }

func guarded(key, call string) string {
	return fmt.Sprintf(`%s: {{ if old %q }}{{ old %[2]q | quote }}{{ else }}{{ %s | quote }}{{ end }}`, key, key, call)
}

func TestAValueStaysInItsField(t *testing.T) {
	hidden, key := "a: {{ randAlphaNum 16 | b32enc | quote }}", `{{ genPrivateKey "ecdsa" | quote }}`
	both := `"x={{ randAlphaNum 9 }}\ny={{ randAlphaNum 9 }}"`
	for name, versions := range map[string][][]string{
		"a new one comes first":   {{plain("a")}, {plain("b"), plain("a")}},
		"an earlier one goes":     {{plain("b"), plain("a")}, {plain("a")}},
		"it is off for a while":   {{plain("a")}, {plain("b")}, {plain("c"), plain("a")}},
		"another function":        {{plain("a")}, {"a: {{ uuidv4 }}"}},
		"a short one":             {{"a: {{ randNumeric 4 | quote }}"}, {"b: {{ randNumeric 6 | quote }}", "a: {{ randNumeric 4 | quote }}"}},
		"after a guarded one":     {{guarded("b", "randAlphaNum 16"), plain("a")}},
		"unseen, after a guarded": {{guarded("b", "randAlphaNum 16"), hidden}},
		"unseen, after a new one": {{hidden}, {plain("b"), hidden}},
		"a key after a guarded":   {{guarded("b", `genPrivateKey "ecdsa"`), "a: " + key}},
		"two in one field":        {{"a: " + both}, {plain("b"), "a: " + both}},
		"a hash of one":           {{`a: {{ htpasswd "u" (randAlphaNum 9) }}`}},
		"a number":                {{`a: "{{ randInt 0 1000000 }} * * * *"`}},
	} {
		t.Run(name, func(t *testing.T) {
			s := scene{now: time.Now()}
			first := s.render(t, versions[0]...)["a"]
			for _, lines := range versions[1:] {
				s.render(t, lines...)
			}
			last := versions[len(versions)-1]
			now, stored := s.render(t, last...), digest(s.stored)
			if now["a"] != first || now["b"] == first {
				t.Errorf("a was %v, and now there is %v", first, now)
			}
			if again := s.render(t, last...); digest(again) != digest(now) || digest(s.stored) != stored {
				t.Errorf("%v became %v, or what is stored has changed", now, again)
			}
		})
	}
}

func TestALostValueIsTakenFromItsObject(t *testing.T) {
	s := scene{now: time.Now()}
	lines := []string{plain("a"), `url: "db://me:{{ randAlphaNum 12 }}@db"`}
	first := s.render(t, lines...)
	s.stored = nil
	if again := s.render(t, lines...); digest(again) != digest(first) {
		t.Errorf("%v became %v", first, again)
	}
}

func TestACertificateIsMadeAgainForOtherNamesOrNearItsEnd(t *testing.T) {
	lines := func(host string) []string {
		return []string{
			fmt.Sprintf(`{{ $ca := genCA "ca" 100 }}{{ $tls := genSignedCert %q nil nil 10 $ca }}`, host),
			"ca: {{ $ca.Cert | quote }}", "cert: {{ $tls.Cert | quote }}", "key: {{ $tls.Key | quote }}",
		}
	}
	s := scene{now: time.Now()}
	last := s.render(t, lines("a")...)
	for _, step := range []struct {
		name                string
		before              func()
		host                string
		isNewCA, isNewOther bool
	}{
		{"other names", func() {}, "b", false, true},
		{"the store is lost", func() { s.stored = nil }, "b", false, false},
		{"the authority lacks its key", func() {}, "c", true, true},
		{"eight days later", func() { s.now = s.now.AddDate(0, 0, 8) }, "c", false, false},
		{"nine and a half", func() { s.now = s.now.Add(36 * time.Hour) }, "c", false, true},
	} {
		step.before()
		next := s.render(t, lines(step.host)...)
		if (next["ca"] != last["ca"]) != step.isNewCA || (next["cert"] != last["cert"]) != step.isNewOther {
			t.Errorf("%s: a new authority: %v; a new certificate: %v", step.name, next["ca"] != last["ca"], next["cert"] != last["cert"])
		}
		last = next
	}
}
