package cugate

import (
	"fmt"
	"time"
	"unsafe"
)

// host is the real Host. Each import has the signature that the component model's canonical ABI gives its function.
type host struct{}

func (host) Now() time.Duration                         { return duration(now()) }
func (host) SetJobMode(job JobID, mode Mode)            { setJobMode(job, uint32(mode)) }
func (host) SetQueueMode(queue QueueID, mode Mode)      { setQueueMode(queue, true, uint32(mode)) }
func (host) ResetQueueMode(queue QueueID)               { setQueueMode(queue, false, 0) }
func (host) Release(launch LaunchID)                    { release(launch) }
func (host) SetTimer(token uint32, delay time.Duration) { setTimer(token, max(delay, 0)) }
func (host) CancelTimer(token uint32)                   { cancelTimer(token) }
func (host) LaunchName() string                         { launchName(answer); return answeredText() }
func (host) Logf(format string, arguments ...any)       { log(valid(fmt.Sprintf(format, arguments...))) }
func (host) SetMetric(name string, value float64)       { setMetric(valid(name), value) }
func (host) UnderMPS() bool                             { return underMPS() }
func (host) ManageResidency()                           { manage() }
func (host) EvictJob(job JobID)                         { evict(job) }
func (host) RestoreJob(job JobID)                       { bringBack(job) }
func (host) RefuseJob(job JobID)                        { refuse(job) }
func (host) QueuePending(queue QueueID) Backlog {
	queuePending(queue, answer)
	return answeredBacklog()
}
func (host) JobPending(job JobID) Backlog { jobPending(job, answer); return answeredBacklog() }
func (host) GPU() string                  { currentGPU(answer); return answeredText() }
func (host) Tenant(job JobID) string      { tenant(job, answer); return answeredText() }

func (host) OtherGPUs(job JobID) (all []string) {
	otherGPUs(job, answer)
	for _, gpu := range items[span](*(*span)(answer)) {
		all = append(all, gpu.text())
	}
	used = reserved
	return all
}

// answer is where the host puts a result of more than one number.
var answer = unsafe.Pointer(new([2]uint64))

// A hook has copied its arguments by now, so the arena is free again.
func answeredText() string {
	used = reserved
	return (*span)(answer).text()
}

func answeredBacklog() Backlog {
	return Backlog{*(*uint32)(answer), duration((*[2]uint64)(answer)[1])}
}

//go:wasmimport cugate:scheduler/host@0.1.0 now
func now() uint64

//go:wasmimport cugate:scheduler/host@0.1.0 set-job-mode
func setJobMode(job JobID, mode uint32)

//go:wasmimport cugate:scheduler/host@0.1.0 set-queue-mode
func setQueueMode(queue QueueID, isSome bool, mode uint32)

//go:wasmimport cugate:scheduler/host@0.1.0 release
func release(launch LaunchID)

//go:wasmimport cugate:scheduler/host@0.1.0 set-timer
func setTimer(token uint32, delay time.Duration)

//go:wasmimport cugate:scheduler/host@0.1.0 cancel-timer
func cancelTimer(token uint32)

//go:wasmimport cugate:scheduler/host@0.1.0 launch-name
func launchName(answer unsafe.Pointer)

//go:wasmimport cugate:scheduler/host@0.1.0 log
func log(message string)

//go:wasmimport cugate:scheduler/host@0.1.0 set-metric
func setMetric(name string, value float64)

//go:wasmimport cugate:scheduler/sharing@0.1.0 under-mps
func underMPS() bool

//go:wasmimport cugate:scheduler/residency@0.1.0 manage
func manage()

//go:wasmimport cugate:scheduler/residency@0.1.0 evict
func evict(job JobID)

//go:wasmimport cugate:scheduler/residency@0.1.0 restore
func bringBack(job JobID)

//go:wasmimport cugate:scheduler/residency@0.1.0 refuse
func refuse(job JobID)

//go:wasmimport cugate:scheduler/pending@0.1.0 of-queue
func queuePending(queue QueueID, answer unsafe.Pointer)

//go:wasmimport cugate:scheduler/pending@0.1.0 of-job
func jobPending(job JobID, answer unsafe.Pointer)

//go:wasmimport cugate:scheduler/gpus@0.1.0 current
func currentGPU(answer unsafe.Pointer)

//go:wasmimport cugate:scheduler/gpus@0.1.0 others
func otherGPUs(job JobID, answer unsafe.Pointer)

//go:wasmimport cugate:scheduler/tenants@0.1.0 of-job
func tenant(job JobID, answer unsafe.Pointer)
