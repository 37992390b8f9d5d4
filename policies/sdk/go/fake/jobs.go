package fake

// Jobs and queues come, change and go.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"cugate"
)

type job struct {
	id                         cugate.JobID
	client                     cugate.ClientID
	tenant                     string
	otherGPUs                  []string
	mode                       cugate.Mode
	gpuTime, wait, longestWait time.Duration
	hinted                     cugate.Request // Has the deadline of the next request that a hint begins.
}

type queue struct {
	cugate.Queue
	mode    *cugate.Mode
	isBusy  bool
	pending cugate.Backlog
}

func those[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(it T) bool { return !wanted(it) })
}

func first[T any](all []*T, wanted func(*T) bool) *T {
	if place := slices.IndexFunc(all, wanted); place >= 0 {
		return all[place]
	}
	return nil
}

func (h *Host) findJob(id cugate.JobID) *job {
	return first(h.jobs, func(it *job) bool { return it.id == id })
}

func (h *Host) findQueue(id cugate.QueueID) *queue {
	return first(h.queues, func(it *queue) bool { return it.ID == id })
}

func (h *Host) job(id cugate.JobID) *job {
	if job := h.findJob(id); job != nil {
		return job
	}
	panic(fmt.Sprintf("there is no job %d; give an id from Join", id))
}

func (h *Host) queue(id cugate.QueueID) *queue {
	if queue := h.findQueue(id); queue != nil {
		return queue
	}
	panic(fmt.Sprintf("there is no queue %d; Queue gives that of a job", id))
}

func (h *Host) queuesOf(job cugate.JobID) []*queue {
	return those(h.queues, func(it *queue) bool { return it.Job == job })
}

// Join adds a job of no tenant, with one client and one idle queue. It needs no id, and its weight is 100 if left out.
func (h *Host) Join(it cugate.Job) cugate.JobID { return h.JoinAs("", it) }

// JoinAs is Join for a job of a tenant.
func (h *Host) JoinAs(tenant string, it cugate.Job) cugate.JobID {
	it.ID, it.Weight = cugate.JobID(h.newID()), cmp.Or(it.Weight, 100)
	client := cugate.Client{ID: cugate.ClientID(h.newID()), Job: it.ID, Name: it.Name}
	h.jobs = append(h.jobs, &job{id: it.ID, client: client.ID, tenant: tenant})
	h.Policy.JobJoined(it)
	h.Policy.ClientJoined(client)
	h.OpenQueue(it.ID, 0)
	return it.ID
}

// Change gives a job another tenant, name, priority, weight or labels.
func (h *Host) Change(job cugate.JobID, tenant string, to cugate.Job) {
	to.ID, to.Weight, h.job(job).tenant = job, cmp.Or(to.Weight, 100), tenant
	h.Policy.JobChanged(to)
	h.Settle()
}

// Leave closes a job's queues, ends its requests, and removes it.
func (h *Host) Leave(id cugate.JobID) {
	client := h.job(id).client
	for _, queue := range h.queuesOf(id) {
		h.CloseQueue(queue.ID)
	}
	h.endRequests(id, client)
	h.Policy.ClientLeft(id, client)
	h.endRequests(id, 0)
	h.Policy.JobLeft(id)
	h.jobs = those(h.jobs, func(it *job) bool { return it.id != id })
	h.Settle()
}

// SetOtherGPUs says where else a job runs.
func (h *Host) SetOtherGPUs(job cugate.JobID, gpus ...string) {
	h.job(job).otherGPUs = slices.Sorted(slices.Values(gpus))
	h.Policy.GPUsChanged(job)
	h.Settle()
}

// Queue is the first queue of a job.
func (h *Host) Queue(job cugate.JobID) cugate.QueueID {
	if queues := h.queuesOf(h.job(job).id); len(queues) > 0 {
		return queues[0].ID
	}
	panic(fmt.Sprintf("job %d has closed all its queues; call OpenQueue", job))
}

// OpenQueue gives a job one more.
func (h *Host) OpenQueue(job cugate.JobID, cudaPriority int32) cugate.QueueID {
	opened := cugate.Queue{Client: h.job(job).client, Job: job, Thread: 1, CUDAPriority: cudaPriority}
	opened.ID = cugate.QueueID(h.newID())
	h.queues = append(h.queues, &queue{Queue: opened})
	h.Policy.QueueOpened(opened)
	h.Settle()
	return opened.ID
}

// CloseQueue lets a queue's work finish, and removes it.
func (h *Host) CloseQueue(id cugate.QueueID) {
	h.drain(h.queue(id))
	h.Policy.QueueClosed(h.queue(id).Job, id)
	h.queues = those(h.queues, func(it *queue) bool { return it.ID != id })
	h.Settle()
}

// Mode is the mode of a job.
func (h *Host) Mode(job cugate.JobID) cugate.Mode { return h.job(job).mode }

// QueueMode is the mode of a queue: its own, or else its job's.
func (h *Host) QueueMode(id cugate.QueueID) cugate.Mode {
	queue := h.queue(id)
	if queue.mode != nil {
		return *queue.mode
	}
	return h.Mode(queue.Job)
}
