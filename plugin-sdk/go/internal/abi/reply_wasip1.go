package abi

import "unsafe"

//go:wasmexport trimtab:plugin/reconciler@1.0.0#reconcile
func reconcile(cx Context) unsafe.Pointer {
	return answer(cx, Reconcile(cx), 1)
}

// CallFinalize is for the package that exports finalize.
func CallFinalize(cx Context) unsafe.Pointer {
	return answer(cx, Finalize(cx), 2)
}

// answer lays out the reply. An outcome starts at the given word, which for finalize is after the tag of its progress.
func answer(cx Context, reply Reply, at int) unsafe.Pointer {
	drop(cx)
	returned = result{}
	switch {
	case reply.Failure != nil:
		returned[0] = 1
		returned[1], returned[2] = lend(reply.Failure.Reason)
		returned[3], returned[4] = lend(reply.Failure.Message)
		if reply.Failure.Terminal {
			returned[5] = 1
		}
	case reply.Done:
	case reply.Wait != nil:
		returned[1], returned[at] = 1, 1
		returned[at+1], returned[at+2] = lend(*reply.Wait)
	default:
		pairs := make([][2]uint32, len(reply.Objects), len(reply.Objects)+1)
		for index, object := range reply.Objects {
			pairs[index][0], pairs[index][1] = lend(object)
		}
		lent = append(lent, pairs)
		returned[1], returned[at] = 1, 0
		returned[at+1], returned[at+2] = uint32(uintptr(unsafe.Pointer(unsafe.SliceData(pairs)))), uint32(len(pairs))
	}
	return unsafe.Pointer(&returned)
}
