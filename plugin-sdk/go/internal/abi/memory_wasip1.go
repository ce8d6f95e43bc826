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

// reserve spares most calls the growth of the memory, which is a system call. The WASI adapter takes two pages of it.
var reserve [4 * page]byte

var next, end uintptr

// The host calls this before the runtime is up, and at moments when the collector may not read the clock. So the
// memory is from outside the heap. It is never freed, since the instance ends with the call.
//
//go:wasmexport cabi_realloc
func allocate(old, oldSize, alignment, size uint32) uint32 {
	if next == 0 {
		next = uintptr(unsafe.Pointer(&reserve))
		end = next + uintptr(len(reserve))
	}
	start := (next + uintptr(alignment) - 1) &^ (uintptr(alignment) - 1)
	if start+uintptr(size) > end {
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
type result [7]uint32

// Those of imports and of exports. They are not on a stack, which may move during the call.
var returned, replied result

// isSet reads the one byte that tells an error from a result, or some from none.
func (r *result) isSet(at int) bool { return r[at]&0xff != 0 }

func (r *result) bytes(at int) []byte { return bytesAt(r[at], r[at+1]) }

func (r *result) text(at int) string { return textAt(r[at], r[at+1]) }

func textAt(address, length uint32) string {
	return unsafe.String((*byte)(unsafe.Add(nil, address)), length)
}

func (r *result) optionalBytes() ([]byte, bool) {
	if !r.isSet(0) {
		return nil, false
	}
	return r.bytes(1), true
}

func (r *result) readError() error { return &Failure{Reason: r.text(1), Message: r.text(3)} }

func (r *result) failure() error { return &Failure{r.text(1), r.text(3), r.isSet(5)} }

func (r *result) texts() ([]string, error) {
	if r.isSet(0) {
		return nil, r.readError()
	}
	texts := make([]string, r[2])
	for index, words := range unsafe.Slice((*[2]uint32)(unsafe.Add(nil, r[1])), r[2]) {
		texts[index] = textAt(words[0], words[1])
	}
	return texts, nil
}

func (r *result) response(at int) Answer {
	answer := Answer{Code: int(uint16(r[at])), Body: r.bytes(at + 3)}
	for _, words := range unsafe.Slice((*[4]uint32)(unsafe.Add(nil, r[at+1])), r[at+2]) {
		answer.Headers = append(answer.Headers, [2]string{textAt(words[0], words[1]), textAt(words[2], words[3])})
	}
	return answer
}

// The host traps on text that is not UTF-8.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// lent keeps what the host is pointed to off the stacks, and from the collector.
var lent []unsafe.Pointer

func lendAt(start unsafe.Pointer, count int) (address, length uint32) {
	if count == 0 {
		return 0, 0
	}
	lent = append(lent, start)
	return uint32(uintptr(start)), uint32(count)
}

func lend(text string) (address, length uint32) {
	text = valid(text)
	return lendAt(unsafe.Pointer(unsafe.StringData(text)), len(text))
}

func lendBytes(bytes []byte) (address, length uint32) {
	return lendAt(unsafe.Pointer(unsafe.SliceData(bytes)), len(bytes))
}

func lendAll(texts []string) (address, length uint32) {
	words := make([][2]uint32, len(texts))
	for index, text := range texts {
		words[index][0], words[index][1] = lend(text)
	}
	return lendAt(unsafe.Pointer(unsafe.SliceData(words)), len(words))
}

func lendPairs(pairs [][2]string) (address, length uint32) {
	var texts []string
	for _, pair := range pairs {
		texts = append(texts, pair[:]...)
	}
	address, _ = lendAll(texts)
	return address, uint32(len(pairs))
}
