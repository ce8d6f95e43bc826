// Package scheme gives Helm no default API versions. The plugin asks the host for them.
package scheme

import "fmt"

type empty struct{}

func (empty) PrioritizedVersionsAllGroups() []fmt.Stringer { return nil }

var Scheme empty
