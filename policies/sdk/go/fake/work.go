package fake

// Work begins, is launched, held and released, and finishes.

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"cugate"
)

// What a launch that has not been measured counts as.
const unknownDuration = 100 * time.Microsecond

type launch struct {
	cugate.Launch
	name   string
	isHeld bool
	isTold bool // Whether it went through the Launch hook.
}

// Busy gives the first queue of a job work.
func (h *Host) Busy(job cugate.JobID) { h.QueueBusy(h.Queue(job)) }

// Idle finishes the work of all its queues.
func (h *Host) Idle(job cugate.JobID) {
	for _, queue := range h.busyQueues(h.job(job).id) {
		h.QueueIdle(queue.ID)
	}
}

// QueueBusy gives a queue work, if it has none. So do Launch, SetPending and Complete.
func (h *Host) QueueBusy(id cugate.QueueID) {
	if queue := h.queue(id); !queue.isBusy {
		queue.isBusy = true
		h.Policy.QueueBusy(queue.Job, id)
		if len(h.busyQueues(queue.Job)) == 1 {
			h.Policy.JobBusy(queue.Job)
		}
		h.Settle()
	}
}

// QueueIdle finishes the work of a queue.
func (h *Host) QueueIdle(id cugate.QueueID) {
	if h.holds(id) {
		panic(fmt.Sprintf("queue %d cannot go idle while it has a held launch", id))
	}
	h.drain(h.queue(id))
}

// Launch adds a launch, which needs no ids. It is pending whether it runs or is held.
func (h *Host) Launch(id cugate.QueueID, name string, it cugate.Launch) cugate.LaunchID {
	h.QueueBusy(id)
	queue := h.queue(id)
	it.ID, it.Job, it.Queue, it.Thread = cugate.LaunchID(h.newID()), queue.Job, id, queue.Thread
	it.NameHash = cmp.Or(it.NameHash, crc32.ChecksumIEEE([]byte(name)))
	added := &launch{Launch: it, name: name, isHeld: true}
	h.launches = append(h.launches, added)
	h.review(added)
	h.SetPending(id, queue.pending.Launches+1, queue.pending.Time+cmp.Or(it.Estimate, unknownDuration))
	return it.ID
}

// SetPending says how much work a queue has.
func (h *Host) SetPending(id cugate.QueueID, launches uint32, estimate time.Duration) {
	h.QueueBusy(id)
	h.tellPending(h.queue(id), cugate.Backlog{Launches: launches, Time: estimate})
	h.Settle()
}

// Complete finishes the oldest launches of a queue, which are pending no longer. The clock does not move.
func (h *Host) Complete(id cugate.QueueID, launches uint32, gpuTime time.Duration) {
	h.QueueBusy(id)
	queue := h.queue(id)
	left := cugate.Backlog{Launches: queue.pending.Launches, Time: max(queue.pending.Time-gpuTime, 0)}
	if left.Launches -= min(left.Launches, launches); left.Time > 0 {
		left.Launches = max(left.Launches, 1)
	}
	h.tellPending(queue, left)
	work := h.finish(queue, launches)
	work.Launches, work.GPUTime = launches, gpuTime
	h.job(queue.Job).gpuTime += gpuTime
	h.Policy.Completed(work)
	h.Settle()
}

// IsHeld says whether a launch still waits.
func (h *Host) IsHeld(id cugate.LaunchID) bool { return h.findHeld(id) != nil }

// Settle applies the releases and modes of a hook that the test has called itself.
func (h *Host) Settle() {
	for again := true; again; again = slices.ContainsFunc(h.launches, h.review) {
		for ; len(h.releases) > 0; h.releases = h.releases[1:] {
			if held := h.findHeld(h.releases[0]); held != nil {
				h.release(held.Queue, held.ID)
			} else {
				h.Ignored++
			}
		}
	}
}

func (h *Host) busyQueues(job cugate.JobID) []*queue {
	return those(h.queues, func(it *queue) bool { return it.Job == job && it.isBusy })
}

func (h *Host) findHeld(id cugate.LaunchID) *launch {
	return first(h.launches, func(it *launch) bool { return it.ID == id && it.isHeld })
}

func (h *Host) holds(queue cugate.QueueID) bool {
	return slices.ContainsFunc(h.launches, func(it *launch) bool { return it.Queue == queue && it.isHeld })
}

// release lets a queue's held launches run, up to `through`. The policy hears of each but that one.
func (h *Host) release(queue cugate.QueueID, through cugate.LaunchID) {
	for _, it := range h.launches {
		if it.Queue == queue && it.isHeld && it.ID <= through {
			if it.isHeld = false; it.isTold && it.ID != through {
				h.launchName = it.name
				h.Policy.LaunchStarted(it.Launch)
				h.launchName = ""
			}
		}
	}
}

// review releases a held launch or puts it to the policy, if its queue's mode calls for that. It says whether it did.
func (h *Host) review(it *launch) bool {
	switch mode := h.QueueMode(it.Queue); {
	case !it.isHeld || mode == cugate.Closed || mode == cugate.Ask && it.isTold:
		return false
	case mode == cugate.Ask:
		it.isTold, h.launchName = true, it.name
		verdict := h.Policy.Launch(it.Launch)
		if h.launchName = ""; verdict == cugate.Run {
			h.release(it.Queue, it.ID)
		}
	default:
		h.release(it.Queue, math.MaxUint64)
	}
	return true
}

func (h *Host) tellPending(queue *queue, pending cugate.Backlog) {
	if queue.pending != pending {
		queue.pending = pending
		h.Policy.PendingChanged(queue.Job, queue.ID, pending)
	}
}

// finish takes away up to so many running launches of a queue.
func (h *Host) finish(queue *queue, most uint32) cugate.Work {
	work := cugate.Work{Job: queue.Job, Queue: queue.ID}
	var left []*launch
	for _, it := range h.launches {
		if it.Queue != queue.ID || it.isHeld || work.Launches == most {
			left = append(left, it)
		} else if work.Launches++; it.isTold {
			work.Through = it.ID
		}
	}
	h.launches = left
	return work
}

// drain lets a queue's held launches run, and makes it idle.
func (h *Host) drain(queue *queue) {
	h.release(queue.ID, math.MaxUint64)
	h.tellPending(queue, cugate.Backlog{})
	if work := h.finish(queue, math.MaxUint32); work.Launches > 0 {
		h.Policy.Completed(work)
	}
	if queue.isBusy {
		queue.isBusy = false
		h.Policy.QueueIdle(queue.Job, queue.ID)
		if len(h.busyQueues(queue.Job)) == 0 {
			h.job(queue.Job).wait = 0
			h.Policy.JobIdle(queue.Job)
		}
	}
	h.Settle()
}
