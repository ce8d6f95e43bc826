package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// scene is one Secret, and what is stored for it.
type scene struct {
	name   string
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
	g := newGenerator(stored, s.now, func(time.Duration, string) {})
	old := template.FuncMap{"old": func(key string) string { return s.live.text("stringData", key) }}
	source := "apiVersion: v1\nkind: Secret\nmetadata: {name: " + cmp.Or(s.name, "s") + "}\nstringData:\n  " + strings.Join(lines, "\n  ")
	parsed := template.Must(template.New("").Funcs(sprig.TxtFuncMap()).Funcs(g.functions()).Funcs(old).Parse(source))
	var objects []object
	pass := func() (_ []object, err error) {
		var output strings.Builder
		if err = parsed.Execute(&output, nil); err == nil {
			objects, err = parse(output.String())
		}
		return objects, err
	}
	if err := g.run("ns", pass, func(object) (object, error) { return s.live, nil }); err != nil {
		t.Fatal(err)
	}
	s.stored, s.live = g.toStore(), objects[0]
	return objects[0]["stringData"].(map[string]any)
}

func plain(key string) string { return key + ": {{ randAlphaNum 16 | quote }}" }

func guarded(key, call string) string {
	return fmt.Sprintf(`%s: {{ if old %q }}{{ old %[2]q | quote }}{{ else }}{{ %s | quote }}{{ end }}`, key, key, call)
}

func TestAValueStaysInItsField(t *testing.T) {
	hidden, key := `a: {{ randAlphaNum 16 | printf "%x" | quote }}`, `{{ genPrivateKey "ecdsa" | quote }}`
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

func TestAValueStaysInAnObjectWithAGeneratedName(t *testing.T) {
	s := scene{now: time.Now(), name: "job-{{ randAlphaNum 5 | lower }}"}
	s.render(t, plain("a"))
	first := digest(s.live, s.stored)
	if s.render(t, plain("a")); digest(s.live, s.stored) != first {
		t.Errorf("it became %v", s.live)
	}
}

// Keys come, go and move. Each keeps the first value that it had, and no two ever share one.
func TestAnyOrderOfAnyKeys(t *testing.T) {
	calls := []string{
		"randAlphaNum 16", "randAlphaNum 16", "randAlphaNum 22", "randAscii 9 | b64enc", `uuidv4 | replace "-" ""`,
		"randAlphaNum 32 | trunc 12", "randAlpha 9 | sha256sum | trunc 32 | upper", "randBytes 16", "randNumeric 12", `genPrivateKey "ecdsa"`,
	}
	for seed := range uint64(20) {
		random, s, first := rand.New(rand.NewPCG(seed, 0)), scene{now: time.Now()}, map[string]any{}
		for range 8 {
			var lines []string
			for _, number := range random.Perm(3 * len(calls))[:1+random.IntN(12)] {
				key, call := fmt.Sprint("k", number), calls[number%len(calls)]
				if lines = append(lines, fmt.Sprintf("%s: {{ %s | quote }}", key, call)); number%3 == 0 {
					lines[len(lines)-1] = guarded(key, call)
				}
			}
			now := s.render(t, lines...)
			for key, value := range now {
				for other, known := range first {
					if (other == key) != (known == value) {
						t.Fatalf("seed %d: %s is %v, and %s was %v", seed, key, value, other, known)
					}
				}
			}
			maps.Copy(first, now)
		}
	}
}

func TestALostValueIsTakenFromItsObject(t *testing.T) {
	s := scene{now: time.Now()}
	lines := []string{plain("a"), `url: "db://me:{{ randAlphaNum 12 }}@db"`, `cut: {{ randAlphaNum 32 | sha256sum | trunc 12 | quote }}`, `id: {{ uuidv4 | replace "-" "" | quote }}`}
	first := s.render(t, lines...)
	s.stored = nil
	for range 2 {
		if again := s.render(t, lines...); digest(again) != digest(first) {
			t.Errorf("%v became %v", first, again)
		}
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
