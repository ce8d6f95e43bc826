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
	maxCalls  = 1000
	// Values that the chart does not ask for now are kept, for a rollback or a part that is turned on again.
	maxUnusedBytes = 256 << 10
)

var sprigFunctions = sprig.GenericFuncMap()

// generator answers the functions that make passwords, keys and certificates, so that their results stay.
//
// A value belongs to the fields in which it ends up, whatever else changes in the templates. Only a render shows those.
// So a first pass answers each call with a probe, and the second with the value that was where that probe went.
type generator struct {
	now    time.Time
	stored []*generated
	// Values that are due for renewal, and whose fields must not give them back.
	retired []*generated
	// The pass has failed for an authority that is now retired, and is to be repeated.
	hasRetired bool
	// What the first pass has found out for each call. It is nil during that.
	probed map[site]*call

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
	// The parts of the value, and what the templates have made of them.
	forms  []string
	places []place
	// The stored values that may be its own, the likeliest first.
	candidates []*generated
}

func newGenerator(stored []*generated, now time.Time, watchdog func(time.Duration, string)) *generator {
	g := &generator{now: now, watchdog: watchdog}
	for _, value := range stored {
		if value.isDue(now) {
			g.retired = append(g.retired, value)
		} else {
			g.stored = append(g.stored, value)
		}
	}
	return g
}

// run makes the passes. `render` gives the objects of one, and `earlier` an object as it was before.
func (g *generator) run(namespace string, render func() ([]object, error), earlier func(object) (object, error)) error {
	for {
		g.files, g.calls, g.hasRetired = []frame{{"the chart", map[string]int{}}}, nil, false
		objects, err := render()
		switch {
		case g.hasRetired:
		case err != nil || g.probed != nil || len(g.calls) == 0:
			return err
		default:
			if err := g.assign(textsOf(objects, namespace), namespace, earlier); err != nil {
				return err
			}
		}
	}
}

func (g *generator) file() string { return g.files[len(g.files)-1].name }

func (g *generator) watch() { g.watchdog(stepLimit, "rendering "+g.file()+", which may loop") }

func (g *generator) functions() template.FuncMap {
	functions := g.followers()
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
		functions[name] = inPlaceOf(name, func(original reflect.Value, arguments []reflect.Value) []string {
			return g.answer(name, original, arguments).Parts
		})
	}
	return functions
}

// inPlaceOf makes a function of the same type as sprig's. `answer` panics with an error, which the engine reports.
func inPlaceOf(name string, answer func(original reflect.Value, arguments []reflect.Value) []string) any {
	original := reflect.ValueOf(sprigFunctions[name])
	signature := original.Type()
	return reflect.MakeFunc(signature, func(arguments []reflect.Value) []reflect.Value {
		results := []reflect.Value{fromParts(answer(original, arguments), signature.Out(0))}
		if signature.NumOut() == 2 {
			results = append(results, reflect.Zero(signature.Out(1)))
		}
		return results
	}).Interface()
}

func callOriginal(original reflect.Value, arguments []reflect.Value) []string {
	results := original.Call(arguments)
	if len(results) == 2 && !results[1].IsNil() {
		panic(results[1].Interface())
	}
	return toParts(results[0])
}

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
	fresh := &generated{Function: function, Arguments: next.arguments, File: next.file}
	if probed := g.probed[next.site]; probed != nil {
		next.candidates, next.places = probed.candidates, probed.places
	}
	// A number may steer the template, so it gets no probe, and goes by its order.
	if function == "randInt" {
		next.candidates = g.unplaced(next.site)
	}
	if g.probed == nil && function != "randInt" {
		next.value, fresh.Parts = fresh, probeFor(fresh, arguments)
	} else if next.value = g.choose(next); next.value == nil {
		g.retireKeyless(arguments)
		g.watchdog(0, "")
		next.value, fresh.Parts = fresh, callOriginal(original, arguments)
		g.watch()
		g.stored = append(g.stored, fresh)
	}
	next.value.Arguments, next.forms = cmp.Or(next.value.Arguments, next.arguments), slices.Clone(next.value.Parts)
	g.calls = append(g.calls, next)
	return next.value
}

func (g *generator) choose(next *call) *generated {
	for _, value := range next.candidates {
		isTaken := slices.ContainsFunc(g.calls, func(earlier *call) bool { return earlier.value == value })
		if !isTaken && value.fits(next.function, next.arguments) && !slices.Contains(g.retired, value) {
			return value
		}
	}
	return nil
}

func (g *generator) retireKeyless(arguments []reflect.Value) {
	for _, argument := range arguments {
		for index, value := range g.stored {
			if value.IsKeyless && argument.Kind() == reflect.Struct && toParts(argument)[0] == value.Parts[0] {
				g.stored, g.retired, g.hasRetired = slices.Delete(g.stored, index, index+1), append(g.retired, value), true
				panic(fmt.Errorf("the authority has no key"))
			}
		}
	}
}

// toStore changes as little as it can, since each change costs a write.
func (g *generator) toStore() (kept []*generated) {
	isUsed := map[*generated]bool{}
	for _, one := range g.calls {
		isUsed[one.value] = true
		if len(one.places) > 0 && !slices.EqualFunc(one.places, one.value.Places, place.isInSameField) {
			one.value.Places = one.places
		}
	}
	unusedBytes := 0
	for _, value := range slices.Backward(g.stored) {
		// A password or a key may be all that opens a volume, so only certificates and hashes are dropped.
		if !isUsed[value] && generators[value.Function] && value.Function != "genPrivateKey" {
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
