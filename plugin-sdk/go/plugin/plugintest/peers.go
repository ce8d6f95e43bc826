package plugintest

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"trimtab.dev/sdk/internal/abi"
	"trimtab.dev/sdk/plugin"
)

func (f *fake) Send(endpoint string, request abi.Message) (abi.Answer, error) {
	return f.Request(endpoint, "", request, false)
}

func (f *fake) Request(endpoint, target string, message abi.Message, isAction bool) (abi.Answer, error) {
	place := strings.TrimSpace(endpoint + " " + target)
	if isAction {
		what := map[abi.Form]string{abi.HTTP: message.Verb + " " + message.Path, abi.Write: "write", abi.Run: "run " + message.Verb}
		action := fmt.Sprintf("%s: %s %s", place, what[message.Form], message.Body)
		f.result.Actions = append(f.result.Actions, strings.TrimSpace(action))
	}
	answer, err := f.answer(endpoint, target, message)
	if err != nil {
		return abi.Answer{}, &plugin.Failure{Reason: "Unreachable", Message: fmt.Sprintf("%s: %v", place, err)}
	}
	return answer, nil
}

func (f *fake) answer(endpoint, target string, message abi.Message) (abi.Answer, error) {
	connection := [2]string{endpoint, target}
	switch {
	case message.Form == abi.HTTP && f.scene.Service != nil:
		if target == "" {
			target = endpoint
		}
		return serve(f.scene.Service, target, message)
	case message.Form == abi.Write && f.scene.Listener != nil:
		reply, err := f.scene.Listener(target, message.Body)
		f.unread[connection] = append(f.unread[connection], reply...)
		return abi.Answer{}, err
	case message.Form == abi.Read:
		defer delete(f.unread, connection)
		return abi.Answer{Body: f.unread[connection]}, nil
	case message.Form == abi.Run && f.scene.Commands != nil:
		exit := f.scene.Commands(target, message.Verb, message.Body)
		return abi.Answer{Code: exit.Code, Body: exit.Stdout, Stderr: exit.Stderr}, nil
	}
	return abi.Answer{}, errors.New("nothing in the scene answers")
}

func serve(service http.Handler, host string, message abi.Message) (abi.Answer, error) {
	request, err := http.NewRequest(message.Verb, message.Path, bytes.NewReader(message.Body))
	if err != nil {
		return abi.Answer{}, err
	}
	request.Host = host
	for _, header := range message.Headers {
		request.Header.Add(header[0], header[1])
	}
	recorder := httptest.NewRecorder()
	service.ServeHTTP(recorder, request)
	answer := abi.Answer{Code: recorder.Code, Body: recorder.Body.Bytes()}
	for name, values := range recorder.Header() {
		for _, value := range values {
			answer.Headers = append(answer.Headers, [2]string{strings.ToLower(name), value})
		}
	}
	return answer, nil
}
