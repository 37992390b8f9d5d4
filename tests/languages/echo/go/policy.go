// The twin of ../c/policy.c. It also makes garbage, so that the collector runs amid every kind of call.
package main

import (
	"encoding/binary"
	"runtime"
	"time"

	. "cugate"
)

type echo struct {
	Hooks
	host          Host
	sum, launches uint64
	held          map[QueueID]LaunchID
	garbage       [2000]map[string][]byte
}

func (e *echo) mix(values ...uint64) {
	for _, value := range values {
		e.sum = (e.sum*31 + value%1000003) % 1000003
	}
}

func u[T ~uint8 | ~int32 | ~uint32 | ~int64 | ~uint64](value T) uint64 { return uint64(value) }

func hash(text string) (value uint64) {
	for _, letter := range []byte(text) {
		value = (value*31 + u(letter)) % 1000003
	}
	return value
}

func start(host Host, it *Setup) (Policy, error) {
	e, gpu := &echo{host: host, held: map[QueueID]LaunchID{}}, it.Device
	e.mix(hash(gpu.Name), u(gpu.Multiprocessors), u(gpu.ThreadsPerMultiprocessor), u(gpu.BlocksPerMultiprocessor),
		u(gpu.RegistersPerMultiprocessor), u(gpu.SharedMemoryPerMultiprocessor), gpu.Memory, u(it.Placement),
		u(it.MaxHold), hash(host.GPU()))
	return e, nil
}

func (e *echo) JobJoined(job Job) {
	e.JobChanged(job)
	e.host.SetJobMode(job.ID, Ask)
}

func (e *echo) JobChanged(it Job) {
	e.mix(1, u(it.ID), hash(it.Name), u(it.User), u(it.Priority+1000), u(it.Weight), hash(it.Labels["limit"]))
	e.mix(hash(e.host.Tenant(it.ID)))
}

func (e *echo) JobLeft(job JobID)                          { e.mix(2, u(job)) }
func (e *echo) ClientJoined(it Client)                     { e.mix(3, u(it.ID), u(it.Job), hash(it.Name)) }
func (e *echo) ClientLeft(job JobID, client ClientID)      { e.mix(4, u(job), u(client)) }
func (e *echo) QueueClosed(job JobID, queue QueueID)       { e.mix(6, u(job), u(queue)) }
func (e *echo) QueueBusy(job JobID, queue QueueID)         { e.mix(7, u(job), u(queue), u(e.host.Now())) }
func (e *echo) QueueWaits(job JobID, queue, other QueueID) { e.mix(8, u(job), u(queue), u(other)) }
func (e *echo) Hint(job JobID, key, value string)          { e.mix(u(job), hash(key), hash(value)) }
func (e *echo) MemoryChanged(job JobID, bytes uint64)      { e.mix(10, u(job), bytes) }
func (e *echo) Timer(queue uint32)                         { e.host.Release(e.held[QueueID(queue)]) }
func (e *echo) Save() []byte                               { return binary.LittleEndian.AppendUint64(nil, e.launches) }

func (e *echo) QueueOpened(it Queue) {
	e.mix(5, u(it.ID), u(it.Client), u(it.Job), u(it.Thread), u(it.CUDAPriority+1000))
}

func (e *echo) QueueIdle(job JobID, queue QueueID) {
	e.host.CancelTimer(uint32(queue))
	if e.sum%4 > 0 {
		e.host.ResetQueueMode(queue)
	} else {
		e.host.SetQueueMode(queue, Gated)
	}
	e.host.SetMetric("sum", float64(e.sum))
}

func (e *echo) Synchronized(job JobID, client ClientID, thread uint32) {
	e.mix(9, u(job), u(client), u(thread))
}

func (e *echo) Completed(it Work) {
	e.mix(u(it.Job), u(it.Queue), u(it.Launches), u(it.GPUTime), u(it.Through))
}

func (e *echo) AllowAllocation(job JobID, bytes uint64) bool {
	e.mix(11, u(job), bytes)
	return true
}

func (e *echo) RequestBegan(it Request) {
	if !it.HasDeadline {
		it.Deadline = 1
	}
	e.mix(12, u(it.ID), u(it.Job), u(it.Client), u(it.Thread), hash(it.Name), u(it.Arrival), u(it.Deadline))
}

func (e *echo) RequestEnded(job JobID, request RequestID) { e.mix(13, u(job), u(request)) }

func (e *echo) PendingChanged(job JobID, queue QueueID, it Backlog) {
	e.mix(14, u(job), u(queue))
	for _, backlog := range []Backlog{it, e.host.QueuePending(queue), e.host.JobPending(job)} {
		e.mix(u(backlog.Launches), u(backlog.Time))
	}
}

func (e *echo) GPUsChanged(job JobID) {
	for _, gpu := range e.host.OtherGPUs(job) {
		e.mix(15, u(job), hash(gpu))
	}
}

func (e *echo) LaunchStarted(it Launch) {
	e.mix(u(it.ID), u(it.Job), u(it.Queue), u(it.Thread), u(it.Kind), u(it.NameHash), u(it.Grid.X), u(it.Grid.Y),
		u(it.Grid.Z), u(it.Block.X), u(it.Block.Y), u(it.Block.Z), u(it.SharedMemory), u(it.Registers), it.Bytes,
		u(it.Estimate), hash(e.host.LaunchName()))
}

func (e *echo) Launch(launch Launch) Verdict {
	e.launches++
	e.garbage[e.launches%2000] = map[string][]byte{e.host.LaunchName(): make([]byte, 1000), "more": make([]byte, 9000)}
	e.garbage[e.launches%2000]["more"] = nil
	if e.launches%40_000 == 0 {
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		e.host.Logf("%d collections in %d MiB", memory.NumGC, memory.Sys>>20)
	}
	e.LaunchStarted(launch)
	if e.sum%8 > 0 {
		return Run
	}
	e.held[launch.Queue] = launch.ID
	e.host.SetTimer(uint32(launch.Queue), time.Duration(e.sum))
	return Hold
}

func (e *echo) Restore(version uint32, saved []byte) {
	e.launches = binary.LittleEndian.Uint64(saved)
	e.host.Logf("Go takes over after %d launches, in %d bytes of version %d", e.launches, len(saved), version)
}

func init() { Export(Definition{Name: "echo", StateVersion: 7, New: start}) }

func main() {}
