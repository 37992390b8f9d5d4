package cugate

// The component's exports, each with the signature that the canonical ABI gives it: records are taken field by field,
// and a result of more than one number is the address of one in the arena.

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
)

var policy Policy

// finish ends a hook. The host keeps only the last lines before a fault, so it makes a panic's report short.
func finish() {
	used = reserved
	if cause := recover(); cause != nil {
		host{}.Logf("panic: %.500s", fmt.Sprint(cause))
		callers := make([]uintptr, 10)
		frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
		for frame, more := frames.Next(); more; frame, more = frames.Next() {
			host{}.Logf("  %.70s at %.60s:%d", frame.Function, frame.File, frame.Line)
		}
		runtime.Breakpoint()
	}
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#describe
func describe() uint32 {
	defer finish()
	if exported.New == nil {
		panic("there is no policy; call cugate.Export in an `init` function, with a Definition that has New")
	}
	var settings [][3]span
	for _, setting := range exported.Settings {
		settings = append(settings, [3]span{lendText(setting.Key), lendText(setting.Fallback), lendText(setting.About)})
	}
	version := span{address: exported.StateVersion}
	return lend(lendText(exported.Name), lendText(exported.About), lend(settings...), version).address
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#configure
func configure(settings, count uint32, name string, multiprocessors, threads, blocks, registers, shared uint32,
	memory uint64, placement uint32, maxHold uint64) uint32 {
	defer finish()
	device := Device{strings.Clone(name), multiprocessors, threads, blocks, registers, shared, memory}
	setup := Setup{pairs(span{settings, count}), device, Placement(placement), duration(maxHold), nil}
	var err error
	if policy, err = exported.Configure(host{}, setup); err != nil {
		reason := lendText(err.Error())
		return lend(1, reason.address, reason.length).address
	}
	return lend[uint32](0, 0, 0).address
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#job-joined
func jobJoined(id JobID, name string, user uint32, priority int32, weight, labels, count uint32) {
	defer finish()
	policy.JobJoined(Job{id, strings.Clone(name), user, priority, weight, pairs(span{labels, count})})
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#job-changed
func jobChanged(id JobID, name string, user uint32, priority int32, weight, labels, count uint32) {
	defer finish()
	policy.JobChanged(Job{id, strings.Clone(name), user, priority, weight, pairs(span{labels, count})})
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#job-left
func jobLeft(job JobID) {
	defer finish()
	policy.JobLeft(job)
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#client-joined
func clientJoined(id ClientID, job JobID, name string) {
	defer finish()
	policy.ClientJoined(Client{id, job, strings.Clone(name)})
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#client-left
func clientLeft(job JobID, client ClientID) {
	defer finish()
	policy.ClientLeft(job, client)
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#queue-opened
func queueOpened(id QueueID, client ClientID, job JobID, thread uint32, priority int32) {
	defer finish()
	policy.QueueOpened(Queue{id, client, job, thread, priority})
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#queue-closed
func queueClosed(job JobID, queue QueueID) {
	defer finish()
	policy.QueueClosed(job, queue)
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#job-busy
func jobBusy(job JobID) {
	defer finish()
	policy.JobBusy(job)
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#job-idle
func jobIdle(job JobID) {
	defer finish()
	policy.JobIdle(job)
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#queue-busy
func queueBusy(job JobID, queue QueueID) {
	defer finish()
	policy.QueueBusy(job, queue)
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#queue-idle
func queueIdle(job JobID, queue QueueID) {
	defer finish()
	policy.QueueIdle(job, queue)
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#queue-waits
func queueWaits(job JobID, queue, other QueueID) {
	defer finish()
	policy.QueueWaits(job, queue, other)
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#synchronized
func synchronized(job JobID, client ClientID, thread uint32) {
	defer finish()
	policy.Synchronized(job, client, thread)
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#launch
func launch(id LaunchID, job JobID, queue QueueID,
	thread, kind, hash, gx, gy, gz, bx, by, bz, shared, registers uint32, size, estimate uint64) uint32 {
	defer finish()
	return uint32(policy.Launch(Launch{id, job, queue, thread, LaunchKind(kind), hash,
		Dim3{gx, gy, gz}, Dim3{bx, by, bz}, shared, registers, size, duration(estimate)}))
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#launch-started
func launchStarted(id LaunchID, job JobID, queue QueueID,
	thread, kind, hash, gx, gy, gz, bx, by, bz, shared, registers uint32, size, estimate uint64) {
	defer finish()
	policy.LaunchStarted(Launch{id, job, queue, thread, LaunchKind(kind), hash,
		Dim3{gx, gy, gz}, Dim3{bx, by, bz}, shared, registers, size, duration(estimate)})
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#completed
func completed(job JobID, queue QueueID, launches uint32, time uint64, through LaunchID) {
	defer finish()
	policy.Completed(Work{job, queue, launches, duration(time), through})
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#timer
func timer(token uint32) {
	defer finish()
	policy.Timer(token)
}

//go:wasmexport cugate:scheduler/hooks@0.1.0#hint
func hint(job JobID, key, value string) {
	defer finish()
	policy.Hint(job, strings.Clone(key), strings.Clone(value))
}

//go:wasmexport cugate:scheduler/state@0.1.0#save
func save() uint32 {
	defer finish()
	saved := policy.Save()
	if len(saved) > MaxState {
		panic("the saved state is larger than cugate.MaxState")
	}
	return lend(lend(saved...)).address
}

//go:wasmexport cugate:scheduler/state@0.1.0#restore
func restore(version, saved, size uint32) {
	defer finish()
	policy.Restore(version, bytes.Clone(items[byte](span{saved, size})))
}

//go:wasmexport cugate:scheduler/memory@0.1.0#memory-changed
func memoryChanged(job JobID, size uint64) {
	defer finish()
	policy.MemoryChanged(job, size)
}

//go:wasmexport cugate:scheduler/memory@0.1.0#allow-allocation
func allowAllocation(job JobID, size uint64) bool {
	defer finish()
	return policy.AllowAllocation(job, size)
}

//go:wasmexport cugate:scheduler/residency-hooks@0.1.0#card-changed
func cardChanged(free uint64) {
	defer finish()
	policy.CardChanged(free)
}

//go:wasmexport cugate:scheduler/residency-hooks@0.1.0#residency-changed
func residencyChanged(job JobID, onCard, offCard, fixed uint64) {
	defer finish()
	policy.ResidencyChanged(job, onCard, offCard, fixed)
}

//go:wasmexport cugate:scheduler/residency-hooks@0.1.0#room-wanted
func roomWanted(job JobID, size uint64) {
	defer finish()
	policy.RoomWanted(job, size)
}

//go:wasmexport cugate:scheduler/residency-hooks@0.1.0#move-began
func moveBegan(job JobID, out bool) {
	defer finish()
	policy.MoveBegan(job, out)
}

//go:wasmexport cugate:scheduler/residency-hooks@0.1.0#move-ended
func moveEnded(job JobID, done bool, took uint64) {
	defer finish()
	policy.MoveEnded(job, done, duration(took))
}

//go:wasmexport cugate:scheduler/request-hooks@0.1.0#request-began
func requestBegan(id RequestID, job JobID, client ClientID, thread uint32, name string,
	arrival uint64, isDue bool, deadline uint64) {
	defer finish()
	policy.RequestBegan(
		Request{id, job, client, thread, strings.Clone(name), duration(arrival), duration(deadline), isDue})
}

//go:wasmexport cugate:scheduler/request-hooks@0.1.0#request-ended
func requestEnded(job JobID, request RequestID) {
	defer finish()
	policy.RequestEnded(job, request)
}

//go:wasmexport cugate:scheduler/pending-hooks@0.1.0#pending-changed
func pendingChanged(job JobID, queue QueueID, launches uint32, time uint64) {
	defer finish()
	policy.PendingChanged(job, queue, Backlog{launches, duration(time)})
}

//go:wasmexport cugate:scheduler/gpu-hooks@0.1.0#gpus-changed
func gpusChanged(job JobID) {
	defer finish()
	policy.GPUsChanged(job)
}
