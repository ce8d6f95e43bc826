package main

import (
	"testing"
	"time"
)

func TestTheNextRevision(t *testing.T) {
	old, newChart, newValues := inputs{"1", "a"}, inputs{"2", "a"}, inputs{"1", "b"}
	for name, row := range map[string]struct {
		stored    *release
		wasSynced bool
		wanted    inputs
		event     event
		keepsDone bool
	}{
		"a new parent":             {nil, false, old, install, false},
		"one that stored nothing":  {nil, true, old, upgrade, false},
		"an install with a hook":   {&release{Event: install, Inputs: old, Pending: []string{"pre-install x"}}, true, newValues, install, true},
		"an install never written": {&release{Event: install, Inputs: old}, false, newValues, install, true},
		"one that is written":      {&release{Event: install, Inputs: old, Pending: []string{"post-install x"}}, true, newValues, upgrade, true},
		"after an install":         {&release{Event: install, Inputs: old}, true, newChart, upgrade, false},
		"back to the last chart":   {&release{Event: upgrade, Inputs: newChart, Previous: old}, true, old, rollback, false},
		"back to the last values":  {&release{Event: upgrade, Inputs: newValues, Previous: old}, true, old, upgrade, false},
		"forward after a rollback": {&release{Event: rollback, Inputs: old}, true, newChart, upgrade, false},
		"after a takeover":         {&release{Inputs: old, TakenOverAt: 1}, false, newValues, upgrade, false},
	} {
		if row.stored != nil {
			row.stored.Done = []string{"pre-install y", "pre-upgrade z"}
		}
		got := next(row.stored, row.wanted, row.wasSynced, time.Time{})
		if got.Event != row.event || (len(got.Done) == 1) != row.keepsDone || len(got.Done) > 1 || got.Inputs != row.wanted {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
