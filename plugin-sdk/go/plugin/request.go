// The module's own version stays older, for handlers. This line allows a generic alias.
//go:build go1.24

package plugin

import "trimtab.dev/sdk/plugin/host"

// Request is what an admission hook gets: a write that the API server is about to make.
type Request[Parent any] = host.Request[Parent]
