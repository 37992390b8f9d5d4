package cugate

import (
	"math"
	"strings"
	"time"
	"unsafe"
)

// The arena holds the strings and lists that cross to or from the host, for the length of one hook. It is apart from
// Go's heap because nothing may call the host while the host allocates, and the collector reads the clock.
var (
	arena [(MaxState + 1<<20) / 8]uint64
	used  uint32
	// What the WASI adapter took for good while the runtime started.
	reserved uint32
)

func init() { reserved = used }

// A stack check would be a chance for the collector to run, hence nosplit. Strings are UTF-8 on both sides, so the
// host never resizes a block.
//
//go:wasmexport cabi_realloc
//go:nosplit
func allocate(_, _, _, size uint32) uint32 {
	if size > uint32(unsafe.Sizeof(arena))-used {
		return math.MaxUint32 &^ 7 // The host refuses this address.
	}
	address := uint32(uintptr(unsafe.Pointer(&arena))) + used
	used += (size + 7) &^ 7
	return address
}

// span is a string or a list in the host's layout. Go's own has pointers of 64 bits.
type span struct{ address, length uint32 }

func items[T any](s span) []T { return unsafe.Slice((*T)(unsafe.Add(nil, s.address)), s.length) }

func (s span) text() string { return string(items[byte](s)) }

func pairs(s span) map[string]string {
	all := make(map[string]string, s.length)
	for _, pair := range items[[2]span](s) {
		all[pair[0].text()] = pair[1].text()
	}
	return all
}

// lend copies values that hold no Go pointer into the arena.
func lend[T any](values ...T) span {
	var one T
	s := span{allocate(0, 0, 0, uint32(len(values))*uint32(unsafe.Sizeof(one))), uint32(len(values))}
	copy(items[T](s), values)
	return s
}

// The host traps on a string that is not UTF-8, and Go's may hold any bytes.
func valid(text string) string { return strings.ToValidUTF8(text, "\ufffd") }

func lendText(text string) span { return lend([]byte(valid(text))...) }

func duration(nanos uint64) time.Duration { return time.Duration(min(nanos, math.MaxInt64)) }
