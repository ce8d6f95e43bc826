package plugintest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"trimtab.dev/sdk/plugin"
)

// This is not apimachinery's, since a requirement of the SDK would raise the Go version of each project.
type selector []requirement

type requirement struct {
	Key, Operator string
	Values        []string
}

const word = `[-\w./]`

var (
	// A comma in parentheses does not end a term.
	firstTerm = regexp.MustCompile(`^(?:\([^)]*\)|[^,])*`)
	forms     = map[string]*regexp.Regexp{
		"Exists":       regexp.MustCompile(`^(` + word + `+)$`),
		"DoesNotExist": regexp.MustCompile(`^!\s*(` + word + `+)$`),
		"In":           regexp.MustCompile(`^(` + word + `+)(?:\s*==?\s*(` + word + `*)|\s+in\s*\(([-\w./,\s]*)\))$`),
		"NotIn":        regexp.MustCompile(`^(` + word + `+)(?:\s*!=\s*(` + word + `*)|\s+notin\s*\(([-\w./,\s]*)\))$`),
	}
)

func parseSelector(text string) (parsed selector, _ error) {
	if strings.HasPrefix(text, "{") {
		return parseObjectForm(text)
	}
	for more := strings.TrimSpace(text) != ""; more; {
		term := firstTerm.FindString(text)
		text, more = strings.CutPrefix(text[len(term):], ",")
		one, err := parseTerm(strings.TrimSpace(term))
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, one)
	}
	return parsed, nil
}

func parseTerm(term string) (requirement, error) {
	for operator, form := range forms {
		if parts := form.FindStringSubmatch(term); parts != nil {
			values := strings.Split(strings.Join(parts[2:], ""), ",")
			for at, value := range values {
				values[at] = strings.TrimSpace(value)
			}
			return requirement{parts[1], operator, values}, nil
		}
	}
	return requirement{}, fmt.Errorf("`%s` is not a label requirement", term)
}

func parseObjectForm(text string) (selector, error) {
	var form struct {
		MatchLabels      map[string]string
		MatchExpressions selector
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&form); err != nil {
		return nil, fmt.Errorf("it is no label selector: %w", err)
	}
	parsed := form.MatchExpressions
	for _, one := range parsed {
		if forms[one.Operator] == nil || strings.HasSuffix(one.Operator, "In") != (len(one.Values) > 0) {
			return nil, fmt.Errorf("%s on `%s` cannot have the values %q", one.Operator, one.Key, one.Values)
		}
	}
	for key, value := range form.MatchLabels {
		parsed = append(parsed, requirement{key, "In", []string{value}})
	}
	return parsed, nil
}

func (s selector) matches(object plugin.Object) bool {
	return !slices.ContainsFunc(s, func(one requirement) bool {
		value, exists := object.At("metadata", "labels", one.Key).(string)
		isListed := exists && slices.Contains(one.Values, value)
		return !map[string]bool{"In": isListed, "NotIn": !isListed, "Exists": exists, "DoesNotExist": !exists}[one.Operator]
	})
}
