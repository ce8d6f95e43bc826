package main

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// Any shorter text may be in a field by chance, so it counts only as the whole of one.
	shortest   = 8
	leadLength = 32
)

// place is where a generated value ends up.
type place struct {
	// The object's id, and the path in it.
	Field string `json:"field"`
	// What comes before the value in its line.
	Lead string `json:"lead,omitempty"`
}

// text is the content of a field. One in base64 has a second text, which is decoded.
type text struct {
	object  object
	field   string
	depth   int
	content string
	folded  string
}

func textsOf(objects []object, namespace string) (texts []text) {
	for _, one := range objects {
		var visit func(field string, value any, depth int)
		visit = func(field string, value any, depth int) {
			switch value := value.(type) {
			case map[string]any:
				for _, key := range slices.Sorted(maps.Keys(value)) {
					visit(field+"."+key, value[key], 0)
				}
			case []any:
				for _, item := range value {
					fields, _ := item.(map[string]any)
					visit(field+"["+object(fields).text("name")+"]", item, 0)
				}
			case string:
				texts = append(texts, text{one, field, depth, value, fold(value)})
				if decoded, err := base64.StdEncoding.DecodeString(value); err == nil && depth < 2 && utf8.Valid(decoded) {
					visit(field, string(decoded), depth+1)
				}
			}
		}
		for _, key := range slices.Sorted(maps.Keys(one)) {
			if key == "stringData" && one.groupKind() == "Secret" {
				// As the server stores it.
				entries, _ := one[key].(map[string]any)
				for _, name := range slices.Sorted(maps.Keys(entries)) {
					visit(one.id(namespace)+" data."+name, entries[name], 1)
				}
			} else {
				visit(one.id(namespace)+" "+key, one[key], 0)
			}
		}
	}
	return texts
}

// fold keeps every position.
func fold(text string) string {
	folded := []byte(text)
	for index, letter := range folded {
		if 'A' <= letter && letter <= 'Z' {
			folded[index] += 'a' - 'A'
		}
	}
	return string(folded)
}

// placesOf also finds a value whose case was changed, and one that was cut, indented, encoded or hashed.
func placesOf(parts []string, texts []text) (places []place) {
	for _, part := range parts {
		traces := tracesOf(part)
		for _, text := range texts {
			for _, trace := range traces {
				at := strings.Index(text.folded, trace)
				if at < 0 || (len(trace) < shortest && text.folded != trace) {
					continue
				}
				found := place{Field: text.field}
				if !strings.Contains(part, "\n") {
					start := max(strings.LastIndexByte(text.content[:at], '\n')+1, at-leadLength)
					found.Lead = strings.ToValidUTF8(strings.TrimSpace(text.content[start:at]), "")
				}
				if !slices.Contains(places, found) {
					places = append(places, found)
				}
			}
		}
	}
	return places
}

func tracesOf(part string) []string {
	if part == "" {
		return nil
	}
	trace := part[:min(len(part), shortest+2)]
	if lines := strings.Split(part, "\n"); len(lines) > 3 {
		// The first lines of PEM are alike in all.
		trace = lines[len(lines)/2]
	} else if strings.Contains(part, "$2a$") {
		trace = part[len(part)-shortest-2:]
	}
	traces := []string{trace, fmt.Sprintf("%x", sha256.Sum256([]byte(part)))[:shortest+2], fmt.Sprintf("%x", sha1.Sum([]byte(part)))[:shortest+2]}
	if encoded := base64.StdEncoding.EncodeToString([]byte(part)); len(part) >= shortest && !strings.Contains(part, "\n") {
		traces = append(traces, encoded[:shortest+2])
	}
	for index := range traces {
		traces[index] = fold(traces[index])
	}
	return traces
}

// earlierValue is what stood in the place of a new value before, or empty if that is not plain.
func earlierValue(value string, texts []text, namespace string, earlier func(object) (object, error)) (string, error) {
	for _, now := range texts {
		before, after, isThere := strings.Cut(now.content, strings.TrimSpace(value))
		isWhole := strings.TrimSpace(before+after) == ""
		if !isThere || (!isWhole && len(value) < shortest) {
			continue
		}
		old, err := earlier(now.object)
		if err != nil {
			return "", err
		}
		for _, then := range textsOf([]object{old}, namespace) {
			if then.field != now.field || then.depth != now.depth {
				continue
			}
			if isWhole {
				return then.content, nil
			}
			lead, rest := before[strings.LastIndexByte(before, '\n')+1:], strings.SplitN(after, "\n", 2)[0]
			var found []string
			for line := range strings.SplitSeq(then.content, "\n") {
				if line, hasLead := strings.CutPrefix(line, lead); hasLead && strings.HasSuffix(line, rest) {
					found = append(found, strings.TrimSuffix(line, rest))
				}
			}
			if len(found) == 1 && !strings.Contains(value, "\n") {
				return found[0], nil
			}
		}
	}
	return "", nil
}
