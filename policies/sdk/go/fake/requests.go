package fake

// Requests and hints, each of which reaches a policy as the other too.

import (
	"fmt"
	"slices"
	"time"

	"cugate"
)

// Request is one that arrived Waited ago, and is due Deadline after its arrival, or with zero never.
type Request struct {
	Name             string
	Waited, Deadline time.Duration
}

// Begin begins a request of a job.
func (h *Host) Begin(job cugate.JobID, it Request) cugate.RequestID {
	if it.Waited > h.now {
		panic("the request would arrive before time zero; call Advance first")
	}
	request := cugate.Request{Job: job, Client: h.job(job).client, Thread: 1, Name: it.Name, Arrival: h.now - it.Waited}
	if it.Deadline != 0 {
		request.Deadline, request.HasDeadline = request.Arrival+it.Deadline, true
	}
	return h.add(request)
}

// End ends it.
func (h *Host) End(id cugate.RequestID) {
	place := slices.IndexFunc(h.requests, func(it cugate.Request) bool { return it.ID == id })
	if place < 0 {
		panic(fmt.Sprintf("there is no request %d; give an id from Begin, once", id))
	}
	job := h.requests[place].Job
	before := h.summary(job)
	h.requests = slices.Delete(h.requests, place, place+1)
	h.tellAsHints(job, before)
	h.Policy.RequestEnded(job, id)
	h.Settle()
}

// Hint gives a job's hint.
func (h *Host) Hint(id cugate.JobID, key, value string) {
	job := h.job(id)
	h.Policy.Hint(id, key, value)
	if key == "deadline" {
		job.hinted = cugate.Request{}
		if left, err := cugate.ParseDuration(value); err == nil {
			job.hinted = cugate.Request{Deadline: h.now + left, HasDeadline: true}
		}
	} else if key == "request" && (value == "begin" || value == "end") {
		request := job.hinted
		request.Job, request.Arrival, job.hinted = id, h.now, cugate.Request{}
		if h.endRequests(id, 0); value == "begin" {
			h.add(request)
		}
	}
	h.Settle()
}

func (h *Host) add(request cugate.Request) cugate.RequestID {
	before := h.summary(request.Job)
	request.ID = cugate.RequestID(h.newID())
	h.requests = append(h.requests, request)
	h.tellAsHints(request.Job, before)
	h.Policy.RequestBegan(request)
	h.Settle()
	return request.ID
}

// endRequests ends those of a client, or with zero those of bare hints.
func (h *Host) endRequests(job cugate.JobID, client cugate.ClientID) {
	for _, it := range slices.Clone(h.requests) {
		if it.Job == job && it.Client == client {
			h.End(it.ID)
		}
	}
}

// summary is a job's requests taken as one, which is all that hints can say.
type summary struct {
	isOpen   bool
	deadline time.Duration // Zero for none.
}

func (h *Host) summary(job cugate.JobID) (all summary) {
	for _, it := range h.requests {
		if it.Job == job && it.Client != 0 {
			if all.isOpen = true; it.HasDeadline && (all.deadline == 0 || it.Deadline < all.deadline) {
				all.deadline = it.Deadline
			}
		}
	}
	return all
}

func (h *Host) tellAsHints(job cugate.JobID, before summary) {
	after := h.summary(job)
	if after.deadline != 0 && after.deadline != before.deadline {
		h.Policy.Hint(job, "deadline", fmt.Sprintf("%dus", max(after.deadline-h.now, 0).Microseconds()))
	} else if after.isOpen && after.deadline != before.deadline {
		h.Policy.Hint(job, "deadline", "")
	}
	if after.isOpen && !before.isOpen {
		h.Policy.Hint(job, "request", "begin")
	} else if before.isOpen && !after.isOpen {
		h.Policy.Hint(job, "request", "end")
	}
}
