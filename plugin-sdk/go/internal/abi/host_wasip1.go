package abi

// Context is the handle of the host's context.
type Context uint32

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.object
func object(cx Context, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.cause
func cause(cx Context, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.managed
func managed(cx Context, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.config
func config(cx Context, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.asset
func asset(cx Context, name string, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.keeps-dependents
func keepsDependents(cx Context) bool

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.server-version
func serverVersion(cx Context, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.api-versions
func apiVersions(cx Context, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.kinds
func kinds(cx Context, apiVersion string, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.dependents
func dependents(cx Context, apiVersion, kind string, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.references
func references(cx Context, apiVersion, kind string, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.get
func get(cx Context, apiVersion, kind string, hasNamespace bool, namespace, name string, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.find
func find(cx Context, apiVersion, kind string, hasNamespace bool, namespace, selector string, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.set-parent
func setParent(cx Context, fields string)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.set-status-on-success
func setStatusOnSuccess(cx Context, status string)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.remove-annotation-on-success
func removeAnnotationOnSuccess(cx Context, key string)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.set-gauge
func setGauge(cx Context, name string, labels, count uint32, value float64)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.write-errors
func writeErrors(cx Context, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.event
func event(cx Context, warning bool, reason, message string)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.requeue-after
func requeueAfter(cx Context, milliseconds uint64)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.watchdog
func watchdog(cx Context, milliseconds uint64, doing string)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.log
func log(cx Context, level uint32, message string)

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.now
func now(cx Context) uint64

//go:wasmimport trimtab:plugin/host@1.0.0 [method]context.random
func random(cx Context, bytes uint32, into *result)

//go:wasmimport trimtab:plugin/host@1.0.0 [resource-drop]context
func dropContext(cx Context)

func (cx Context) Object() string {
	object(cx, &returned)
	return returned.text(0)
}

func (cx Context) Cause() string {
	cause(cx, &returned)
	return returned.text(0)
}

func (cx Context) Managed() string {
	managed(cx, &returned)
	return returned.text(0)
}

func (cx Context) Config() string {
	config(cx, &returned)
	return returned.text(0)
}

func (cx Context) Asset(name string) ([]byte, bool) {
	asset(cx, valid(name), &returned)
	return returned.optionalBytes()
}

func (cx Context) KeepsDependents() bool { return keepsDependents(cx) }

func (cx Context) ServerVersion() (string, error) {
	serverVersion(cx, &returned)
	if returned.isSet(0) {
		return "", returned.readError()
	}
	return returned.text(1), nil
}

func (cx Context) APIVersions() ([]string, error) {
	apiVersions(cx, &returned)
	return returned.texts()
}

func (cx Context) Kinds(apiVersion string) ([]string, error) {
	kinds(cx, apiVersion, &returned)
	return returned.texts()
}

func (cx Context) Dependents(apiVersion, kind string) ([]string, error) {
	dependents(cx, apiVersion, kind, &returned)
	return returned.texts()
}

func (cx Context) References(apiVersion, kind string) ([]string, error) {
	references(cx, apiVersion, kind, &returned)
	return returned.texts()
}

func (cx Context) Get(apiVersion, kind, namespace, name string) ([]string, error) {
	get(cx, apiVersion, kind, namespace != "", valid(namespace), valid(name), &returned)
	switch {
	case returned.isSet(0):
		return nil, returned.readError()
	case returned.isSet(1):
		return []string{returned.text(2)}, nil
	}
	return nil, nil
}

func (cx Context) Find(apiVersion, kind, namespace, selector string) ([]string, error) {
	find(cx, apiVersion, kind, namespace != "", valid(namespace), valid(selector), &returned)
	return returned.texts()
}

func (cx Context) SetParent(fields string) { setParent(cx, fields) }

func (cx Context) SetStatusOnSuccess(status string) { setStatusOnSuccess(cx, status) }

func (cx Context) RemoveAnnotationOnSuccess(key string) { removeAnnotationOnSuccess(cx, valid(key)) }

func (cx Context) SetGauge(name string, labels [][2]string, value float64) {
	address, count := lendPairs(labels)
	setGauge(cx, valid(name), address, count, value)
}

func (cx Context) WriteErrors() string {
	writeErrors(cx, &returned)
	return returned.text(0)
}

func (cx Context) Event(warning bool, reason, message string) {
	event(cx, warning, valid(reason), valid(message))
}

func (cx Context) RequeueAfter(milliseconds uint64) { requeueAfter(cx, milliseconds) }

func (cx Context) Watchdog(milliseconds uint64, doing string) {
	watchdog(cx, milliseconds, valid(doing))
}

func (cx Context) Log(level uint32, message string) { log(cx, level, valid(message)) }

func (cx Context) Now() uint64 { return now(cx) }

func (cx Context) Random(bytes uint32) []byte {
	random(cx, bytes, &returned)
	return returned.bytes(0)
}

func (cx Context) drop() { dropContext(cx) }
