package main

import (
	"crypto/rand"
	"encoding/base64"
	"reflect"
	"slices"
	"strings"
	"text/template"
)

// The functions that leave nothing of a text by which it could be found again.
var transformations = []string{
	"adler32sum", "sha1sum", "sha256sum", "sha512sum", "b32enc", "b64enc", "b64dec", "derivePassword",
	"upper", "lower", "title", "untitle", "swapcase", "snakecase", "camelcase", "kebabcase", "nospace",
	"trunc", "substr", "abbrev", "replace", "trimAll", "trimPrefix", "trimSuffix",
	"regexFind", "regexReplaceAll", "regexReplaceAllLiteral", "mustRegexFind", "mustRegexReplaceAll", "mustRegexReplaceAllLiteral",
}

// probeFor is long enough to be found, and plain enough for any place in YAML. It costs nothing, unlike a key.
func probeFor(value *generated, arguments []reflect.Value) []string {
	length := 2 * shortest
	if len(arguments) == 1 && arguments[0].Kind() == reflect.Int {
		length = max(length, int(arguments[0].Int()))
	}
	letters := sprigFunctions["randAlpha"].(func(int) string)
	switch {
	case value.isCertificate():
		return []string{letters(length), letters(length)}
	case value.Function == "randNumeric":
		return []string{"1" + sprigFunctions["randNumeric"].(func(int) string)(length-2)}
	case value.Function == "randBytes":
		bytes := make([]byte, length)
		rand.Read(bytes)
		return []string{base64.StdEncoding.EncodeToString(bytes)}
	case value.Function == "uuidv4":
		return []string{sprigFunctions["uuidv4"].(func() string)()}
	}
	return []string{letters(length)}
}

// followers note what the templates make of each generated value.
func (g *generator) followers() template.FuncMap {
	functions := template.FuncMap{}
	for _, name := range transformations {
		functions[name] = inPlaceOf(name, func(original reflect.Value, arguments []reflect.Value) []string {
			result := callOriginal(original, arguments)
			if source := g.sourceOf(arguments); source != nil && result[0] != "" {
				if kept, isKept := source.value.Kept[digest(result[0])]; isKept {
					result[0] = kept
				}
				if !slices.Contains(source.forms, result[0]) {
					source.forms = append(source.forms, result[0])
				}
			}
			return result
		})
	}
	functions["buildCustomCert"] = inPlaceOf("buildCustomCert", func(original reflect.Value, arguments []reflect.Value) []string {
		if g.probed != nil || g.sourceOf(arguments) == nil {
			return callOriginal(original, arguments)
		}
		// It would refuse a probe.
		decode := sprigFunctions["b64dec"].(func(string) string)
		return []string{decode(arguments[0].String()), decode(arguments[1].String())}
	})
	return functions
}

// sourceOf is the call whose value is in the arguments. A whole file, as for a checksum, is no form of a value in it.
func (g *generator) sourceOf(arguments []reflect.Value) *call {
	for _, argument := range arguments {
		if argument.Kind() != reflect.String {
			continue
		}
		text := argument.String()
		isIn := func(form string) bool {
			return text == form || (len(form) >= shortest && strings.Contains(text, form) && !strings.Contains(strings.TrimSpace(text), "\n"))
		}
		for _, one := range g.calls {
			if one.function != "randInt" && slices.ContainsFunc(one.forms, isIn) {
				return one
			}
		}
	}
	return nil
}

// mask hides every form of every value of the pass.
func (g *generator) mask() *strings.Replacer {
	var forms, pairs []string
	for _, one := range g.calls {
		forms = append(forms, one.forms...)
	}
	slices.SortFunc(forms, func(one, other string) int { return len(other) - len(one) })
	for _, form := range forms {
		if len(form) >= shortest/2 {
			pairs = append(pairs, form, "*")
		}
	}
	return strings.NewReplacer(pairs...)
}
