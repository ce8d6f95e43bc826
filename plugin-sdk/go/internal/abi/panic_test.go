package abi

import (
	"runtime"
	"testing"
)

func TestOnlyTheAuthorsFilesAreNamedAndWithoutTheirMachine(t *testing.T) {
	for _, row := range [][3]string{
		{"example.com/shop/api.Check", "example.com/shop/api/check.go", "api/check.go"},
		{"main.reconcile", "/home/someone/shop/main.go", "main.go"},
		{"example.com/shopping.Sum", "example.com/shopping@v1.0.0/sum.go", ""},
		{"runtime.gopanic", "runtime/panic.go", ""},
	} {
		file, isOwn := authorsFile(runtime.Frame{Function: row[0], File: row[1]}, "example.com/shop")
		if isOwn != (row[2] != "") || (isOwn && file != row[2]) {
			t.Errorf("%v: %s, %v", row, file, isOwn)
		}
	}
}
