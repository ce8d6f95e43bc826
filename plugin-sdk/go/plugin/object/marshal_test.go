package object

import (
	"encoding/json"
	"math"
	"reflect"
	"testing"
)

type (
	inner struct {
		Count int `json:"count"`
	}
	optional struct {
		Text string   `json:"text,omitempty"`
		List []string `json:"list,omitempty"`
	}
	// Like unstructured.Unstructured, and at zero like metav1.Time.
	custom struct{ text string }
	loop   struct{ Next *loop }
	Widget struct {
		Size int `json:"size"`
	}
)

func (c *custom) MarshalJSON() ([]byte, error) {
	if c.text == "" {
		return []byte("null"), nil
	}
	return json.Marshal(c.text)
}

func TestMarshalDeclaresOnlyWhatIsSet(t *testing.T) {
	AddKind[Widget]("example.com/v1")
	for wanted, value := range map[string]any{
		`{}`: struct {
			A inner    `json:"a,omitempty"`
			B optional `json:"b,omitempty"`
			C inner    `json:"c,omitzero"`
			D *inner
			E []int
			F custom
			G int `json:"-"`
		}{B: optional{List: []string{}}, G: 1},
		`{"a":{},"b":{},"c":[{}],"d":[],"e":0}`: struct {
			A *optional  `json:"a,omitempty"`
			B optional   `json:"b"`
			C []optional `json:"c,omitempty"`
			D []int      `json:"d"`
			E *int       `json:"e,omitempty"`
		}{&optional{}, optional{}, []optional{{}}, []int{}, new(int)},
		`{"count":0}`: struct {
			inner
			*optional
		}{},
		`{"count":"outer"}`: struct {
			Count string `json:"count"`
			inner
		}{Count: "outer"},
		`{"n":"1"}`: struct {
			N int `json:"n,string"`
		}{1},
		`{"a":null,"b":{},"c":"x","d":"aGk="}`:                     Object{"a": nil, "b": optional{}, "c": custom{"x"}, "d": []byte("hi")},
		`{"apiVersion":"example.com/v1","kind":"Widget","size":1}`: &Widget{1},
		`[{"size":1}]`: []Widget{{1}},
		`null`:         (*Widget)(nil),
	} {
		Prepare(reflect.TypeOf(value))
		if got, err := Marshal(value); string(got) != wanted {
			t.Errorf("%s is not %s: %v", got, wanted, err)
		}
	}
}

func TestWhatJSONCannotHoldIsAnError(t *testing.T) {
	cycle := &loop{}
	cycle.Next = cycle
	for name, value := range map[string]any{"NaN": Object{"a": math.NaN()}, "a cycle": cycle, "nil": nil, "a list": []int{}} {
		if _, err := From(value); err == nil {
			t.Errorf("%s is taken", name)
		}
	}
}

func TestAnObjectLosesNothing(t *testing.T) {
	const text = `{"a":{"big":18446744073709551615,"exact":9007199254740993},"b":null}`
	read, err := From(json.RawMessage(text))
	if exact, _ := read.Int("a", "exact"); err != nil || exact != 9007199254740993 {
		t.Errorf("%d: %v", exact, err)
	}
	if got, _ := Marshal(read); string(got) != text {
		t.Errorf("%s", got)
	}
}
