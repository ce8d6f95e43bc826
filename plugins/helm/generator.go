package main

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

const (
	enterFile = "_enter"
	leaveFile = "_leave"
	maxPasses = 8
	maxCalls  = 1000
	// Values that the chart does not ask for now are kept, for a rollback or a part that is turned on again.
	maxUnusedBytes = 256 << 10
)

// generator answers the functions that make passwords, keys and certificates, so that their results stay.
//
// A value belongs to the fields in which it ends up, whatever else changes in the templates. Only a render shows those,
// so a first pass hands out stored values in their order. If one ends up in the wrong place, another pass follows.
type generator struct {
	namespace string
	now       time.Time
	stored    []*generated
	// Values that are due for renewal, and whose fields must not give them back.
	retired    []*generated
	hasRetired bool
	// What the last pass has found to be right for each call. It is nil in the first.
	assigned map[site]*generated

	files []frame
	calls []*call
	// Limits the time for a step, or with 0 does not.
	watchdog func(limit time.Duration, doing string)
}

// frame counts the calls in a file. One that is included for a checksum starts over, and so gets the same values.
type frame struct {
	name   string
	counts map[string]int
}

type site struct {
	file, function string
	number         int
}

type call struct {
	site
	arguments string
	value     *generated
	places    []place
	// The chart has looked its value up, so some of those places may not be the call's doing.
	isEchoed bool
}

func newGenerator(stored []*generated, namespace string, now time.Time, watchdog func(time.Duration, string)) *generator {
	g := &generator{namespace: namespace, now: now, watchdog: watchdog}
	for _, value := range stored {
		if renewal, expires := value.renewal(); expires && !renewal.After(now) {
			g.retired = append(g.retired, value)
		} else {
			g.stored = append(g.stored, value)
		}
	}
	return g
}

func (g *generator) begin() {
	g.files, g.calls, g.hasRetired = []frame{{"the chart", map[string]int{}}}, nil, false
}

func (g *generator) file() string { return g.files[len(g.files)-1].name }

func (g *generator) watch() { g.watchdog(stepLimit, "rendering "+g.file()+", which may loop") }

func (g *generator) functions() template.FuncMap {
	functions, originals := template.FuncMap{}, sprig.GenericFuncMap()
	functions[enterFile] = func(name string) string {
		// A loop may include another file.
		if g.files = append(g.files, frame{name, map[string]int{}}); len(g.files) == 2 {
			g.watch()
		}
		return ""
	}
	functions[leaveFile] = func() string {
		g.files = g.files[:max(1, len(g.files)-1)]
		return ""
	}
	for name := range generators {
		original := reflect.ValueOf(originals[name])
		signature := original.Type()
		functions[name] = reflect.MakeFunc(signature, func(arguments []reflect.Value) []reflect.Value {
			results := []reflect.Value{fromParts(g.answer(name, original, arguments).Parts, signature.Out(0))}
			if signature.NumOut() == 2 {
				results = append(results, reflect.Zero(signature.Out(1)))
			}
			return results
		}).Interface()
	}
	return functions
}

// answer panics with an error, which the template engine reports with its line.
func (g *generator) answer(function string, original reflect.Value, arguments []reflect.Value) *generated {
	counts, given := g.files[len(g.files)-1].counts, make([]any, len(arguments))
	counts[function]++
	for index, argument := range arguments {
		given[index] = argument.Interface()
	}
	next := &call{site: site{g.file(), function, counts[function]}, arguments: digest(given...)}
	for _, earlier := range g.calls {
		if earlier.site == next.site && earlier.arguments == next.arguments {
			return earlier.value
		}
	}
	if len(g.calls) == maxCalls {
		panic(fmt.Errorf("the chart generates more than %d values", maxCalls))
	}
	if next.value = g.guess(next); next.value == nil {
		g.retireKeyless(arguments)
		g.watchdog(0, "")
		results := original.Call(arguments)
		g.watch()
		if len(results) == 2 && !results[1].IsNil() {
			panic(results[1].Interface())
		}
		next.value = &generated{Function: function, Arguments: next.arguments, File: next.file, Parts: toParts(results[0])}
	}
	next.value.Arguments = cmp.Or(next.value.Arguments, next.arguments)
	g.calls = append(g.calls, next)
	return next.value
}

// guess spares the making of a key wherever a stored one may turn out to be right.
func (g *generator) guess(next *call) *generated {
	isFree := func(value *generated) bool {
		return value.fits(next.function, next.arguments) &&
			!slices.ContainsFunc(g.calls, func(earlier *call) bool { return earlier.value == value })
	}
	value, isAssigned := g.assigned[next.site]
	if isAssigned && (value == nil || isFree(value)) {
		return value
	}
	var best *generated
	for _, value := range g.stored {
		if value.Function == next.function && isFree(value) && (best == nil || (best.File != next.file && value.File == next.file)) {
			best = value
		}
	}
	return best
}

func (g *generator) retireKeyless(arguments []reflect.Value) {
	for _, argument := range arguments {
		for index, value := range g.stored {
			if value.IsKeyless && argument.Kind() == reflect.Struct && toParts(argument)[0] == value.Parts[0] {
				g.stored, g.retired = slices.Delete(g.stored, index, index+1), append(g.retired, value)
				g.assigned, g.hasRetired = nil, true
				panic(fmt.Errorf("the authority has no key"))
			}
		}
	}
}

// settle says whether each call of the pass got the right value. `earlier` gives an object as it was before.
func (g *generator) settle(objects, lookedUp []object, earlier func(object) (object, error)) (bool, error) {
	if len(g.calls) == 0 {
		return true, nil
	}
	texts, echoes := textsOf(objects, g.namespace), textsOf(lookedUp, g.namespace)
	for _, one := range g.calls {
		one.places = placesOf(one.value.Parts, texts)
		one.isEchoed = len(placesOf(one.value.Parts, echoes)) > 0
	}
	if g.assigned == nil && g.probe() {
		return false, nil
	}
	right, isSettled := g.match(), true
	g.assigned = map[site]*generated{}
	for _, one := range g.calls {
		value := right[one]
		if value == nil && !slices.Contains(g.stored, one.value) {
			found, err := g.recover(one, texts, earlier)
			if err != nil {
				return false, err
			}
			value = cmp.Or(found, one.value)
		}
		g.assigned[one.site], isSettled = value, isSettled && value == one.value
	}
	for _, one := range g.calls {
		if isSettled && len(one.places) > 0 {
			one.value.Places = one.places
		}
	}
	return isSettled, nil
}

// probe has the next pass try new texts, if a call may have got the value of one that a lookup has made the chart skip.
func (g *generator) probe() (isNeeded bool) {
	assigned := map[site]*generated{}
	for _, one := range g.calls {
		isSkipped := func(value *generated) bool {
			return value.Function == one.function && !slices.ContainsFunc(g.calls, func(other *call) bool { return other.value == value })
		}
		assigned[one.site] = one.value
		if one.isEchoed && !generators[one.function] && slices.ContainsFunc(g.stored, isSkipped) {
			assigned[one.site], isNeeded = nil, true
		}
	}
	if isNeeded {
		g.assigned = assigned
	}
	return isNeeded
}

// match gives each call the stored value that was in its fields. Values that show in no field go by their order in the file.
func (g *generator) match() map[*call]*generated {
	type pair struct {
		call  *call
		value *generated
		score int
	}
	var pairs []pair
	for _, one := range g.calls {
		// A key costs too much for a probe. Where it had not been before, it is the call's doing.
		novel := slices.DeleteFunc(slices.Clone(one.places), func(at place) bool {
			return !one.isEchoed || likeness([]place{at}, one.value.Places) > 0
		})
		for _, value := range g.stored {
			score := 4 * likeness(one.places, value.Places)
			if generators[one.function] {
				score += 4 * likeness(novel, value.Places)
			}
			if len(value.Places) == 0 && value.Function == one.function && (value.File == one.file || len(one.places) == 0) {
				score = 1
				if value.File == one.file && len(one.places) == 0 {
					score = 2
				}
			}
			if score > 0 && value.fits(one.function, one.arguments) {
				pairs = append(pairs, pair{one, value, score})
			}
		}
	}
	slices.SortStableFunc(pairs, func(one, other pair) int { return other.score - one.score })
	right, isTaken := map[*call]*generated{}, map[*generated]bool{}
	for _, pair := range pairs {
		if right[pair.call] == nil && !isTaken[pair.value] {
			right[pair.call], isTaken[pair.value] = pair.value, true
		}
	}
	return right
}

// recover takes a new value from the object that has one already: after a takeover, or if the release's Secret was lost.
func (g *generator) recover(one *call, texts []text, earlier func(object) (object, error)) (*generated, error) {
	// Then the new one is meant to take the place of the old. A hash is made again, since its input may have changed.
	isSuccessor := slices.ContainsFunc(slices.Concat(g.stored, g.retired), func(value *generated) bool {
		return likeness(one.places, value.Places) > 0 && generators[value.Function]
	})
	isHash := generators[one.function] && one.function != "genPrivateKey" && !one.value.isCertificate()
	if isSuccessor || isHash {
		return nil, nil
	}
	found := &generated{Function: one.function, File: one.file, Parts: slices.Clone(one.value.Parts), Places: one.places}
	for index, part := range one.value.Parts {
		old, err := earlierValue(part, texts, g.namespace, earlier)
		if err != nil || (index == 0 && (old == "" || old == part)) {
			return nil, err
		}
		found.Parts[index] = cmp.Or(old, part)
		found.IsKeyless = old == ""
	}
	// A certificate is of no use with another key.
	if found.IsKeyless && len(placesOf(one.value.Parts[1:], texts)) > 0 {
		return nil, nil
	}
	if renewal, expires := found.renewal(); expires && !renewal.After(g.now) {
		return nil, nil
	}
	g.stored = append(g.stored, found)
	return found, nil
}

// toStore keeps the order, since a change costs a write.
func (g *generator) toStore() []*generated {
	var used []*generated
	all := slices.Clone(g.stored)
	for _, one := range g.calls {
		if used = append(used, one.value); !slices.Contains(all, one.value) {
			all = append(all, one.value)
		}
	}
	var kept []*generated
	unusedBytes := 0
	for _, value := range slices.Backward(all) {
		// A password or a key may be all that opens a volume, so only certificates and hashes are dropped.
		if !slices.Contains(used, value) && generators[value.Function] && value.Function != "genPrivateKey" {
			if unusedBytes += len(fmt.Sprint(*value)); unusedBytes > maxUnusedBytes {
				continue
			}
		}
		kept = append(kept, value)
	}
	slices.Reverse(kept)
	return kept
}

func (g *generator) nextRenewal() (next time.Time, isDue bool) {
	for _, one := range g.calls {
		if renewal, expires := one.value.renewal(); expires && (!isDue || renewal.Before(next)) {
			next, isDue = renewal, true
		}
	}
	return next, isDue
}
