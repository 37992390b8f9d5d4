package fake

import (
	"fmt"
	"math"
	"slices"
	"time"

	"cugate"
)

// host is the policy's side of a Host.
type host struct{ *Host }

func (h host) SetJobMode(id cugate.JobID, mode cugate.Mode) {
	if job := h.findJob(id); job != nil {
		job.mode = mode
	} else {
		h.Ignored++
	}
}

func (h host) SetQueueMode(id cugate.QueueID, mode cugate.Mode) { h.setQueueMode(id, &mode) }
func (h host) ResetQueueMode(id cugate.QueueID)                 { h.setQueueMode(id, nil) }

func (h host) setQueueMode(id cugate.QueueID, mode *cugate.Mode) {
	if queue := h.findQueue(id); queue != nil {
		queue.mode = mode
	} else {
		h.Ignored++
	}
}

func (h host) Release(launch cugate.LaunchID) { h.releases = append(h.releases, launch) }
func (h host) CancelTimer(token uint32)       { delete(h.timers, token) }
func (h host) LaunchName() string             { return h.launchName }
func (h host) UnderMPS() bool                 { return h.MPS && len(h.jobs) > 0 }
func (h host) GPU() string                    { return GPU }

func (h host) SetTimer(token uint32, delay time.Duration) {
	h.timers[token] = h.now + min(max(delay, time.Microsecond), 365*24*time.Hour)
}

func (h host) Logf(format string, arguments ...any) {
	h.Log = append(h.Log, fmt.Sprintf(format, arguments...))
}

func (h host) SetMetric(name string, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) || len(name) > 128 {
		h.Ignored++
	} else {
		h.Metrics[name] = value
	}
}

func (h host) ManageResidency()            { h.Moves = append(h.Moves, "manage") }
func (h host) EvictJob(job cugate.JobID)   { h.move("evict", job) }
func (h host) RestoreJob(job cugate.JobID) { h.move("restore", job) }
func (h host) RefuseJob(job cugate.JobID)  { h.move("refuse", job) }

func (h host) move(action string, job cugate.JobID) {
	if h.findJob(job) != nil {
		h.Moves = append(h.Moves, fmt.Sprint(action, " ", job))
	} else {
		h.Ignored++
	}
}

func (h host) QueuePending(id cugate.QueueID) cugate.Backlog {
	if queue := h.findQueue(id); queue != nil {
		return queue.pending
	}
	return cugate.Backlog{}
}

func (h host) JobPending(job cugate.JobID) (sum cugate.Backlog) {
	for _, queue := range h.queuesOf(job) {
		sum.Launches += queue.pending.Launches
		sum.Time += queue.pending.Time
	}
	return sum
}

func (h host) OtherGPUs(id cugate.JobID) []string {
	if job := h.findJob(id); job != nil {
		return slices.Clone(job.otherGPUs)
	}
	return nil
}

func (h host) Tenant(id cugate.JobID) string {
	if job := h.findJob(id); job != nil {
		return job.tenant
	}
	return ""
}
