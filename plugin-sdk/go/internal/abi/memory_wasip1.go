package abi

import (
	"strings"
	"unsafe"
)

// The linker allows this with -checklinkname=0.
//
//go:linkname sbrk runtime.sbrk
func sbrk(bytes uintptr) unsafe.Pointer

const page = 1 << 16

var next, end uintptr

// The host calls this before the runtime is up, and at moments when the collector may not read the clock. So the
// memory is from outside the heap. It is never freed, since the instance ends with the call.
//
//go:wasmexport cabi_realloc
func allocate(old, oldSize, alignment, size uint32) uint32 {
	start := (next + uintptr(alignment) - 1) &^ (uintptr(alignment) - 1)
	if next == 0 || start+uintptr(size) > end {
		pages := uintptr(size)/page + 1
		start = uintptr(sbrk(pages * page))
		end = start + pages*page
	}
	next = start + uintptr(size)
	copy(bytesAt(uint32(start), size), bytesAt(old, oldSize))
	return uint32(start)
}

func bytesAt(address, length uint32) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), length)
}

// result is where a call leaves what does not fit a number.
type result [6]uint32

// It is not on a stack, which may move during the call.
var returned result

// isSet reads the one byte that tells an error from a result, or some from none.
func (r *result) isSet(at int) bool { return r[at]&0xff != 0 }

func (r *result) text(at int) string { return textAt(r[at], r[at+1]) }

func textAt(address, length uint32) string {
	return unsafe.String((*byte)(unsafe.Add(nil, address)), length)
}

func (r *result) readError() error { return &Failure{Reason: r.text(1), Message: r.text(3)} }

func (r *result) texts() ([]string, error) {
	if r.isSet(0) {
		return nil, r.readError()
	}
	texts := make([]string, r[2])
	for index, pair := range unsafe.Slice((*[2]uint32)(unsafe.Add(nil, r[1])), r[2]) {
		texts[index] = textAt(pair[0], pair[1])
	}
	return texts, nil
}

// The host traps on text that is not UTF-8.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// lent keeps what a reply points to from the collector.
var lent []any

func lend(text string) (address, length uint32) {
	text = valid(text)
	lent = append(lent, text)
	return uint32(uintptr(unsafe.Pointer(unsafe.StringData(text)))), uint32(len(text))
}
