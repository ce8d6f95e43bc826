package host

import (
	"time"

	"trimtab.dev/sdk/plugin/object"
)

// SetParent sets all the fields that the plugin manages on the parent, even if the call then fails. Without a call
// they stay as they are, and an empty map withdraws them. Its error also fails the call.
func (cx *Context) SetParent(fields any) error { return cx.set(cx.calls.SetParent, fields) }

// SetStatus is SetParent with the status as the only field.
func (cx *Context) SetStatus(status any) error { return cx.SetParent(map[string]any{"status": status}) }

// SetStatusOnSuccess sets more fields of the status, which are stored only once every write of the output has worked.
func (cx *Context) SetStatusOnSuccess(status any) error {
	return cx.set(cx.calls.SetStatusOnSuccess, status)
}

func (cx *Context) set(call func(string), value any) error {
	text, err := object.Marshal(value)
	if err != nil {
		return cx.Fail(Terminal("InvalidOutput", "cannot encode the parent's fields: "+err.Error()))
	}
	call(string(text))
	return nil
}

// RemoveAnnotationOnSuccess takes an annotation off the parent once every write has worked, unless it has changed.
func (cx *Context) RemoveAnnotationOnSuccess(key string) { cx.calls.RemoveAnnotationOnSuccess(key) }

// SetGauge sets one that the host exports as trimtab_custom_<name>, until a call for this parent does not set it.
func (cx *Context) SetGauge(name string, labels map[string]string, value float64) {
	var pairs [][2]string
	for key, text := range labels {
		pairs = append(pairs, [2]string{key, text})
	}
	cx.calls.SetGauge(name, pairs, value)
}

// Event records a Normal Event on the parent.
func (cx *Context) Event(reason, message string) { cx.calls.Event(false, reason, message) }

// Warning records a Warning Event on the parent.
func (cx *Context) Warning(reason, message string) { cx.calls.Event(true, reason, message) }

// RequeueAfter asks for another call. The shortest delay wins.
func (cx *Context) RequeueAfter(delay time.Duration) {
	cx.calls.RequeueAfter(uint64(max(0, delay.Milliseconds())))
}

// Watchdog ends the call if it computes for this much longer, and says what it was doing. Zero lifts that.
func (cx *Context) Watchdog(limit time.Duration, doing string) {
	cx.calls.Watchdog(uint64(max(0, limit.Milliseconds())), doing)
}

// Level is that of a line in the host's log.
type Level uint32

// The levels.
const (
	Debug Level = iota
	Info
	Warning
	Error
)

// Log writes a line to the host's log.
func (cx *Context) Log(level Level, message string) { cx.calls.Log(uint32(level), message) }
