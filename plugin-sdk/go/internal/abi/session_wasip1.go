package abi

// Session is the handle of the host's session.
type Session uint32

//go:wasmimport trimtab:plugin/outbound@1.0.0 [method]session.config
func sessionConfig(session Session, into *result)

//go:wasmimport trimtab:plugin/outbound@1.0.0 [method]session.asset
func sessionAsset(session Session, name string, into *result)

//go:wasmimport trimtab:plugin/outbound@1.0.0 [method]session.send
func sessionSend(session Session, endpoint string, a, b, c, d, e, f, g, h uint32, into *result)

//go:wasmimport trimtab:plugin/outbound@1.0.0 [method]session.log
func sessionLog(session Session, level uint32, message string)

//go:wasmimport trimtab:plugin/outbound@1.0.0 [resource-drop]session
func dropSession(session Session)

func (s Session) Config() string {
	sessionConfig(s, &returned)
	return returned.text(0)
}

func (s Session) Asset(name string) ([]byte, bool) {
	sessionAsset(s, valid(name), &returned)
	return returned.optionalBytes()
}

func (s Session) Send(endpoint string, request Message) (Answer, error) {
	w := request.words()
	sessionSend(s, valid(endpoint), w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], &returned)
	if returned.isSet(0) {
		return Answer{}, returned.failure()
	}
	return returned.response(1), nil
}

func (s Session) Log(level uint32, message string) { sessionLog(s, level, valid(message)) }

func (s Session) drop() { dropSession(s) }
