package host

import "trimtab.dev/sdk/internal/abi"

// Failure is an error with a Reason, which becomes that of the Event, a Message, and whether it is Terminal. Reads and
// requests fail with one. Any other error has the reason PluginError, and is retried.
type Failure = abi.Failure

// Terminal is an error that is not retried until the parent, something that was read, or the Reconciler changes.
func Terminal(reason, message string) error { return abi.Terminal(reason, message) }
