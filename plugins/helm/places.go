package main

import (
	"encoding/base64"
	"encoding/json"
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

func (p place) isInSameField(other place) bool { return p.Field == other.Field }

// likeness is high if both are in the same fields, and highest if also after the same text there.
func likeness(some, others []place) (score int) {
	for _, one := range some {
		if slices.Contains(others, one) {
			score += 3
		} else if slices.ContainsFunc(others, one.isInSameField) {
			score++
		}
	}
	return score
}

// text is the content of a field. One in base64 has a second text, which is decoded.
type text struct {
	object  object
	field   string
	depth   int
	content string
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
			case json.Number:
				visit(field, string(value), depth)
			case string:
				texts = append(texts, text{one, field, depth, value})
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

// placesOf masks the other values in a place, since they differ from pass to pass. One may be in an object's name.
func placesOf(forms []string, texts []text, mask *strings.Replacer) (places []place) {
	for _, text := range texts {
		for _, form := range forms {
			// The start is enough, since `printf` and `slice` may cut it.
			before, _, isThere := strings.Cut(text.content, form[:min(len(form), shortest)])
			if !isThere || (len(form) < shortest && text.content != form) {
				continue
			}
			lead := strings.TrimSpace(mask.Replace(before[strings.LastIndexByte(before, '\n')+1:]))
			found := place{mask.Replace(text.field), strings.ToValidUTF8(lead[max(0, len(lead)-leadLength):], "")}
			if !slices.ContainsFunc(places, found.isInSameField) {
				places = append(places, found)
			}
		}
	}
	return places
}

// earlierValue is what stood in the place of a probe before, or empty if that is not plain.
func earlierValue(value string, isLong bool, texts []text, namespace string, earlier func(object) (object, error)) (string, error) {
	for _, now := range texts {
		before, after, isThere := strings.Cut(now.content, value)
		isWhole := strings.TrimSpace(before+after) == ""
		if !isThere || (!isWhole && (isLong || len(value) < shortest)) {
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
			if len(found) == 1 {
				return found[0], nil
			}
		}
	}
	return "", nil
}
