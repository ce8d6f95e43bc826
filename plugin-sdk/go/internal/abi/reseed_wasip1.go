package abi

import (
	"math/rand"
	"sync"
	"unsafe"
)

// Go has no call that seeds the runtime's generator again. Should this layout change, randinit ends the program.
//
//go:linkname globalRand runtime.globalRand
var globalRand struct {
	_      uintptr   // lock
	_      [32]byte  // seed
	_      [38]int64 // state
	isInit bool
}

//go:linkname randinit runtime.randinit
func randinit()

//go:linkname mrandinit runtime.mrandinit
func mrandinit(thread unsafe.Pointer)

//go:linkname acquirem runtime.acquirem
func acquirem() unsafe.Pointer

//go:linkname releasem runtime.releasem
func releasem(thread unsafe.Pointer)

// It stays zero unless that package is linked. An import would link it.
//
//go:linkname kubeRand k8s.io/apimachinery/pkg/util/rand.rng
var kubeRand struct {
	_         sync.Mutex
	generator *rand.Rand
}

// Reseed starts each call, or all that come from one snapshot would draw the same numbers.
func Reseed() {
	globalRand.isInit = false
	randinit()
	thread := acquirem()
	mrandinit(thread)
	releasem(thread)
	if kubeRand.generator != nil {
		kubeRand.generator.Seed(rand.Int63())
	}
}
