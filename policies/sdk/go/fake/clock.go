package fake

// Time passes.

import (
	"math"
	"slices"
	"time"

	"cugate"
)

// Now is the time that the policy is told.
func (h *Host) Now() time.Duration { return h.now }

// Advance moves the clock, and calls each timer at its time.
func (h *Host) Advance(by time.Duration) {
	end := h.now + by
	for token, due := h.firstTimer(); due <= end; token, due = h.firstTimer() {
		h.pass(due - h.now)
		delete(h.timers, token)
		h.Policy.Timer(token)
		h.Settle()
	}
	h.pass(end - h.now)
}

// Run is Advance, while the busy queues that may run share the GPU equally. Each reports a launch every millisecond
// and at every timer, and none runs out of work.
func (h *Host) Run(length time.Duration) {
	for end := h.now + length; h.now < end; h.Advance(0) {
		_, due := h.firstTimer()
		step, running := min(due-h.now, end-h.now, time.Millisecond), those(h.queues, h.runs)
		h.pass(step)
		for _, queue := range running {
			h.Complete(queue.ID, 1, step/time.Duration(len(running)))
		}
	}
}

// GPUTime is what a job has had so far.
func (h *Host) GPUTime(job cugate.JobID) time.Duration { return h.job(job).gpuTime }

// LongestWait is the longest that a job has had work of which none could run.
func (h *Host) LongestWait(job cugate.JobID) time.Duration { return h.job(job).longestWait }

// Timers is how many are set.
func (h *Host) Timers() int { return len(h.timers) }

func (h *Host) runs(it *queue) bool {
	return it.isBusy && h.QueueMode(it.ID) != cugate.Closed && !h.holds(it.ID)
}

func (h *Host) firstTimer() (token uint32, due time.Duration) {
	due = math.MaxInt64
	for other, at := range h.timers {
		if at < due || at == due && other < token {
			token, due = other, at
		}
	}
	return token, due
}

func (h *Host) pass(length time.Duration) {
	h.now += length
	for _, job := range h.jobs {
		if busy := h.busyQueues(job.id); len(busy) > 0 && !slices.ContainsFunc(busy, h.runs) {
			job.wait += length
		} else {
			job.wait = 0
		}
		job.longestWait = max(job.longestWait, job.wait)
	}
}
