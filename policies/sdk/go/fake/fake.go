// Package fake runs a policy natively, for unit tests. A test tells it what happens, and reads what the policy decided.
package fake

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"cugate"
)

// GPU is the UUID that the policy is given.
const GPU = "GPU-fake"

// Host has one policy, a clock that only Advance moves, and no watchdog.
type Host struct {
	Policy  cugate.Policy // For the hooks that no method here calls.
	MPS     bool          // The answer of UnderMPS.
	Log     []string
	Metrics map[string]float64
	Moves   []string // What it asked about residency, such as "manage" and "evict 2".

	now        time.Duration
	lastID     uint32
	timers     []timer
	jobModes   map[cugate.JobID]cugate.Mode
	queueModes map[cugate.QueueID]cugate.Mode
	queues     map[cugate.QueueID]cugate.JobID
	pending    map[cugate.QueueID]cugate.Backlog
	tenants    map[cugate.JobID]string
	otherGPUs  map[cugate.JobID][]string
	held       []cugate.Launch
	launchName string
}

type timer struct {
	token uint32
	due   time.Duration
}

// New configures the policy with settings such as "slice=5ms". The error is its rejection of them.
func New(definition cugate.Definition, settings ...string) (*Host, error) {
	h := &Host{
		Metrics:    map[string]float64{},
		jobModes:   map[cugate.JobID]cugate.Mode{},
		queueModes: map[cugate.QueueID]cugate.Mode{},
		queues:     map[cugate.QueueID]cugate.JobID{},
		pending:    map[cugate.QueueID]cugate.Backlog{},
		tenants:    map[cugate.JobID]string{},
		otherGPUs:  map[cugate.JobID][]string{},
	}
	setup, err := setup(definition, settings)
	if err == nil {
		h.Policy, err = definition.Configure(host{h}, setup)
	}
	return h, err
}

// Start is New for settings that must be accepted.
func Start(t testing.TB, definition cugate.Definition, settings ...string) *Host {
	t.Helper()
	h, err := New(definition, settings...)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// Join adds an idle job of no tenant, and gives it an id. Its one client and one queue have the same number.
func (h *Host) Join(job cugate.Job) cugate.JobID { return h.JoinAs("", job) }

// JoinAs is Join for a job of a tenant.
func (h *Host) JoinAs(tenant string, job cugate.Job) cugate.JobID {
	h.lastID++
	job.ID, job.Weight = cugate.JobID(h.lastID), cmp.Or(job.Weight, 100)
	h.tenants[job.ID], h.queues[Queue(job.ID)] = tenant, job.ID
	h.Policy.JobJoined(job)
	h.Policy.ClientJoined(cugate.Client{ID: cugate.ClientID(job.ID), Job: job.ID, Name: job.Name})
	h.Policy.QueueOpened(cugate.Queue{ID: Queue(job.ID), Client: cugate.ClientID(job.ID), Job: job.ID})
	return job.ID
}

// Queue is the queue of a job.
func Queue(job cugate.JobID) cugate.QueueID { return cugate.QueueID(job) }

// Leave removes a job that is idle.
func (h *Host) Leave(job cugate.JobID) {
	h.Policy.QueueClosed(job, Queue(job))
	h.Policy.ClientLeft(job, cugate.ClientID(job))
	h.Policy.JobLeft(job)
	delete(h.tenants, job)
	delete(h.otherGPUs, job)
}

// Busy gives an idle job work.
func (h *Host) Busy(job cugate.JobID) {
	h.Policy.QueueBusy(job, Queue(job))
	h.Policy.JobBusy(job)
}

// Idle ends the work of a busy job.
func (h *Host) Idle(job cugate.JobID) {
	delete(h.pending, Queue(job))
	h.Policy.QueueIdle(job, Queue(job))
	h.Policy.JobIdle(job)
}

// Launch asks the policy about a launch of a busy job, and gives it an id.
func (h *Host) Launch(job cugate.JobID, name string, launch cugate.Launch) cugate.LaunchID {
	h.lastID++
	launch.ID, launch.Job, launch.Queue = cugate.LaunchID(h.lastID), job, Queue(job)
	h.held, h.launchName = append(h.held, launch), name
	if h.Policy.Launch(launch) == cugate.Run {
		host{h}.Release(launch.ID)
	}
	h.launchName = ""
	return launch.ID
}

// Complete reports that a busy job has used this much GPU time.
func (h *Host) Complete(job cugate.JobID, gpuTime time.Duration) {
	h.Policy.Completed(cugate.Work{Job: job, Queue: Queue(job), Launches: 1, GPUTime: gpuTime})
}

// SetPending says how much work a busy job has.
func (h *Host) SetPending(job cugate.JobID, backlog cugate.Backlog) {
	h.pending[Queue(job)] = backlog
	h.Policy.PendingChanged(job, Queue(job), backlog)
}

// SetOtherGPUs says where else a job runs.
func (h *Host) SetOtherGPUs(job cugate.JobID, gpus ...string) {
	h.otherGPUs[job] = slices.Sorted(slices.Values(gpus))
	h.Policy.GPUsChanged(job)
}

// BeginRequest begins a request that arrives now and is due within this time, or with zero has no deadline.
func (h *Host) BeginRequest(job cugate.JobID, name string, within time.Duration) cugate.RequestID {
	h.lastID++
	request := cugate.Request{ID: cugate.RequestID(h.lastID), Job: job, Name: name, Arrival: h.now}
	if request.Client = cugate.ClientID(job); within != 0 {
		request.Deadline, request.HasDeadline = h.now+within, true
	}
	h.Policy.RequestBegan(request)
	return request.ID
}

// EndRequest ends it.
func (h *Host) EndRequest(job cugate.JobID, request cugate.RequestID) {
	h.Policy.RequestEnded(job, request)
}

// Advance moves the clock, and calls each timer at its time.
func (h *Host) Advance(by time.Duration) {
	end := h.now + by
	for len(h.timers) > 0 {
		next := slices.MinFunc(h.timers, func(a, b timer) int { return cmp.Compare(a.due, b.due) })
		if next.due > end {
			break
		}
		h.now = next.due
		host{h}.CancelTimer(next.token)
		h.Policy.Timer(next.token)
	}
	h.now = end
}

// Mode is the mode of a job.
func (h *Host) Mode(job cugate.JobID) cugate.Mode { return h.jobModes[job] }

// QueueMode is the mode of a queue: its own, or else its job's.
func (h *Host) QueueMode(queue cugate.QueueID) cugate.Mode {
	if mode, own := h.queueModes[queue]; own {
		return mode
	}
	return h.Mode(h.queues[queue])
}

// IsHeld says whether a launch still waits.
func (h *Host) IsHeld(launch cugate.LaunchID) bool {
	return slices.ContainsFunc(h.held, func(held cugate.Launch) bool { return held.ID == launch })
}
