package external

import (
	"encoding/json"
	"errors"
	"fmt"

	"trimtab.dev/sdk/internal/hook"
	"trimtab.dev/sdk/plugin/object"
)

// registered has the hooks with objects as JSON.
var registered interface {
	describe() string
	observe(session *Session, target string) (observed string, exists bool, err error)
	create(session *Session, target string) (status string, err error)
	update(session *Session, target, observed string) error
	delete(session *Session, target string) error
}

type typed[Spec any] struct{ Resource[Spec] }

func (t typed[Spec]) describe() string {
	// It has only strings.
	text, _ := object.Marshal(t.Describe())
	return string(text)
}

func (t typed[Spec]) observe(session *Session, text string) (string, bool, error) {
	target, err := hook.ReadParent[Target[Spec]](text)
	if err != nil {
		return "", false, err
	}
	observed, err := t.Observe(session, target)
	switch {
	case errors.Is(err, ErrNotFound):
		return "", false, nil
	case err != nil:
		return "", false, err
	case observed == nil:
		return "", false, errors.New("Observe returned nil and no error; if there is no resource, return external.ErrNotFound")
	}
	fields, err := object.From(observed)
	if err == nil && fields.Map("spec") == nil {
		err = errors.New("Observe returned no spec")
	}
	if err != nil {
		return "", false, err
	}
	encoded, err := json.Marshal(fields)
	return string(encoded), true, err
}

func (t typed[Spec]) create(session *Session, text string) (string, error) {
	target, err := hook.ReadParent[Target[Spec]](text)
	if err != nil {
		return "", err
	}
	status, err := t.Create(session, target)
	if err != nil {
		return "", err
	}
	encoded, err := object.Marshal(status)
	return string(encoded), err
}

func (t typed[Spec]) update(session *Session, text, observedText string) error {
	target, err := hook.ReadParent[Target[Spec]](text)
	if err != nil {
		return err
	}
	var observed Spec
	if err := json.Unmarshal([]byte(observedText), &observed); err != nil {
		return fmt.Errorf("cannot read the observed spec: %w", err)
	}
	return t.Update(session, target, observed)
}

func (t typed[Spec]) delete(session *Session, text string) error {
	target, err := hook.ReadParent[Target[Spec]](text)
	if err != nil {
		return err
	}
	return t.Delete(session, target)
}
