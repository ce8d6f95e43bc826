package main

import (
	"cmp"
	"slices"
	"strings"
)

// assign finds, from where each probe went, the stored values that may be its call's.
func (g *generator) assign(texts []text, namespace string, earlier func(object) (object, error)) error {
	type pair struct {
		call  *call
		value *generated
		score int
	}
	var pairs []pair
	mask, probed := g.mask(), map[site]*call{}
	for _, one := range g.calls {
		if one.function == "randInt" {
			continue
		}
		probed[one.site], one.places = one, placesOf(one.forms, texts, mask)
		for _, value := range g.stored {
			if score := likeness(one.places, value.Places); score > 0 && value.fits(one.function, value.Arguments) {
				pairs = append(pairs, pair{one, value, score})
			}
		}
	}
	// Each value goes to its likeliest call. A call may have several certificates, made for other arguments.
	slices.SortStableFunc(pairs, func(one, other pair) int { return other.score - one.score })
	isTaken := map[*generated]bool{}
	for _, isFirst := range []bool{true, false} {
		for _, pair := range pairs {
			if !isTaken[pair.value] && (len(pair.call.candidates) == 0 || (!isFirst && generators[pair.call.function])) {
				pair.call.candidates, isTaken[pair.value] = append(pair.call.candidates, pair.value), true
			}
		}
	}
	for _, one := range g.calls {
		if len(one.candidates) > 0 || one.function == "randInt" {
			continue
		}
		found, err := g.recover(one, texts, namespace, earlier)
		if err != nil {
			return err
		}
		if found != nil {
			g.stored, one.candidates = append(g.stored, found), []*generated{found}
			continue
		}
		// Values that show in no field go by their order. One that shows for the first time takes what those leave.
		one.candidates = g.unplaced(one.site)
		for _, other := range g.calls {
			if len(one.places) > 0 && len(other.places) == 0 && other.function == one.function {
				one.candidates = one.candidates[min(1, len(one.candidates)):]
			}
		}
	}
	g.probed = probed
	return nil
}

// unplaced are the stored values of a function that have shown in no field, those of the same file first.
func (g *generator) unplaced(at site) (values []*generated) {
	for _, isSameFile := range []bool{true, false} {
		for _, value := range g.stored {
			if len(value.Places) == 0 && value.Function == at.function && (value.File == at.file) == isSameFile {
				values = append(values, value)
			}
		}
	}
	return values
}

// recover takes a value from the object that has one already: after a takeover, or if the release's Secret was lost.
func (g *generator) recover(one *call, texts []text, namespace string, earlier func(object) (object, error)) (*generated, error) {
	// Then a new one is meant to take the place of the old. A hash is made again, since its input may have changed.
	isSuccessor := slices.ContainsFunc(slices.Concat(g.stored, g.retired), func(value *generated) bool {
		return likeness(one.places, value.Places) > 0 && generators[value.Function]
	})
	isPEM := strings.HasPrefix(one.function, "gen")
	if isSuccessor || len(one.places) == 0 || (generators[one.function] && !isPEM && one.function != "shuffle") {
		return nil, nil
	}
	found := &generated{Function: one.function, File: one.file, Parts: slices.Clone(one.value.Parts), Places: one.places}
	for index, form := range one.forms {
		isPart := index < len(found.Parts)
		if isPEM && !isPart {
			break
		}
		old, err := earlierValue(form, isPEM, texts, namespace, earlier)
		// The field may have held a placeholder until now.
		if isPEM && !strings.Contains(old, "-----BEGIN ") {
			old = ""
		}
		switch {
		case err != nil:
			return nil, err
		case isPEM:
			// A certificate is of no use with another key, but an authority's is often thrown away.
			if old == "" && (index == 0 || len(placesOf([]string{form}, texts, g.mask())) > 0) {
				return nil, nil
			}
			found.Parts[index], found.IsKeyless = cmp.Or(old, form), old == ""
		case old != "" && isPart:
			found.Parts[index] = old
			return found, nil
		case old != "":
			// What was cut or hashed cannot be undone, so the probe stays, and this form of it is replaced.
			found.Kept = map[string]string{digest(form): old}
			return found, nil
		}
	}
	if !isPEM || found.isDue(g.now) {
		return nil, nil
	}
	return found, nil
}
