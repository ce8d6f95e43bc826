package abi

// The eight words after the form are those of its case, and then zeros.
//
//go:wasmimport trimtab:plugin/requests@1.0.0 query
func query(cx Context, endpoint, target string, form Form, a, b, c, d, e, f, g, h uint32, into *result)

//go:wasmimport trimtab:plugin/requests@1.0.0 act
func act(cx Context, endpoint, target string, form Form, a, b, c, d, e, f, g, h uint32, into *result)

func (m Message) words() (w [8]uint32) {
	switch m.Form {
	case HTTP:
		w[0], w[1] = lend(m.Verb)
		w[2], w[3] = lend(m.Path)
		w[4], w[5] = lendPairs(m.Headers)
		w[6], w[7] = lendBytes(m.Body)
	case Write:
		w[0], w[1] = lendBytes(m.Body)
	case Run:
		w[0], w[1] = lend(m.Verb)
		w[2], w[3] = lendBytes(m.Body)
	}
	return w
}

func (cx Context) Request(endpoint, target string, message Message, isAction bool) (Answer, error) {
	send, w := query, message.words()
	if isAction {
		send = act
	}
	send(cx, valid(endpoint), valid(target), message.Form, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], &returned)
	if returned.isSet(0) {
		return Answer{}, returned.failure()
	}
	switch uint8(returned[1]) {
	case 0:
		return returned.response(2), nil
	case 1:
		return Answer{Body: returned.bytes(2)}, nil
	}
	return Answer{Code: int(int32(returned[2])), Body: returned.bytes(3), Stderr: returned.bytes(5)}, nil
}
