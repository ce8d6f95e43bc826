package abi

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestOnlyAnUnexpectedErrorGetsAPlace(t *testing.T) {
	deliberate := Terminal("Refused", "no")
	if read(nil) != nil || read(deliberate) != deliberate {
		t.Error(read(nil), read(deliberate))
	}
	if err := read(io.EOF); !errors.Is(err, io.EOF) || err.Error() != "EOF (author.go:7)" {
		t.Error(err)
	}
	if err := Returned((*Failure)(nil), read); !strings.HasSuffix(err.Error(), "plain nil (author.go:7)") {
		t.Error(err)
	}
}

// As -trimpath names a file of the main module.
//
//line trimtab.dev/sdk/author.go:7
func read(err error) error { return Placed(err) }
