package external

import (
	"errors"
	"fmt"
	"testing"

	"trimtab.dev/sdk/plugin/object"
)

type answering struct {
	Resource[object.Object]
	observed *Observed[object.Object]
	err      error
}

func (a answering) Observe(*Session, Target[object.Object]) (*Observed[object.Object], error) {
	return a.observed, a.err
}

func TestOnlyErrNotFoundMeansThatThereIsNoResource(t *testing.T) {
	for name, row := range map[string]struct {
		resource      answering
		exists, fails bool
	}{
		"found":         {answering{observed: &Observed[object.Object]{Spec: object.Object{}}}, true, false},
		"not found":     {answering{err: fmt.Errorf("404: %w", ErrNotFound)}, false, false},
		"nil":           {answering{}, false, true},
		"no spec":       {answering{observed: &Observed[object.Object]{}}, false, true},
		"another error": {answering{err: errors.New("down")}, false, true},
	} {
		_, exists, err := typed[object.Object]{row.resource}.observe(nil, `{}`)
		if exists != row.exists || (err != nil) != row.fails {
			t.Errorf("%s: %v, %v", name, exists, err)
		}
	}
}
