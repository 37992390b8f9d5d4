// Prints its settings, and panics when a job joins. With `switch` off it moves jobs instead, and with `watch` on
// it prints what it sees: each job's tenant and GPUs, the first requests, and the first changes of pending work.
package main

import (
	"fmt"
	"strings"
	"time"

	"cugate"
)

type faulty struct {
	cugate.Hooks
	host                      cugate.Host
	values                    string
	explodes, watches, isOut  bool
	holder, waiter            cugate.JobID
	free                      uint64
	beginnings, ends, changes int
}

func bit(value bool) int { return map[bool]int{true: 1}[value] }

func start(host cugate.Host, setup *cugate.Setup) (cugate.Policy, error) {
	host.ManageResidency()
	f := &faulty{host: host, explodes: setup.Switch("switch"), watches: setup.Switch("watch")}
	f.values = fmt.Sprintf("%d %g %d %d",
		setup.Duration("duration"), setup.Fraction("fraction"), setup.Count("count"), bit(f.explodes))
	return f, nil
}

func (f *faulty) prints(count *int) bool {
	*count++
	return f.watches && *count <= 3
}

func explode() { panic("on purpose") }

func (f *faulty) JobJoined(job cugate.Job) {
	if f.watches {
		fmt.Printf("job %d tenant [%s] gpu [%s]\n", job.ID, f.host.Tenant(job.ID), f.host.GPU())
	} else {
		fmt.Printf("read %s mps %d\n", f.values, bit(f.host.UnderMPS()))
	}
	if f.explodes {
		explode()
	}
}

func (f *faulty) CardChanged(free uint64) { f.free = free }

func (f *faulty) ResidencyChanged(job cugate.JobID, onCard, offCard, fixed uint64) {
	if onCard > offCard+fixed {
		f.holder = job
	}
}

func (f *faulty) RoomWanted(job cugate.JobID, bytes uint64) {
	if bytes == 0 {
		return
	}
	if f.waiter = job; job > 2 {
		f.host.RefuseJob(job)
	} else {
		f.host.EvictJob(f.holder)
	}
}

func (f *faulty) MoveBegan(job cugate.JobID, out bool) { f.isOut = out && job == f.holder }

func (f *faulty) MoveEnded(job cugate.JobID, done bool, took time.Duration) {
	f.host.Logf("moved %d %d %d free %d", job, bit(done), took, f.free)
	if f.isOut {
		f.host.RestoreJob(f.waiter)
	}
}

func (f *faulty) GPUsChanged(job cugate.JobID) {
	if f.watches {
		f.host.Logf("job %d others [%s]", job, strings.Join(f.host.OtherGPUs(job), " "))
	}
}

func (f *faulty) RequestBegan(r cugate.Request) {
	due := "never"
	if r.HasDeadline {
		due = fmt.Sprintf("%d", r.Deadline)
	}
	if f.prints(&f.beginnings) {
		f.host.Logf("began %d job %d client %d thread %d [%s] arrival %d due %s",
			r.ID, r.Job, r.Client, r.Thread, r.Name, r.Arrival, due)
	}
}

func (f *faulty) RequestEnded(job cugate.JobID, request cugate.RequestID) {
	if f.prints(&f.ends) {
		f.host.Logf("ended %d job %d", request, job)
	}
}

func (f *faulty) PendingChanged(job cugate.JobID, queue cugate.QueueID, backlog cugate.Backlog) {
	if f.prints(&f.changes) {
		ofQueue, ofJob := f.host.QueuePending(queue), f.host.JobPending(job)
		f.host.Logf("pending %d %d queue %d has %d %d job %d has %d %d",
			backlog.Launches, backlog.Time, queue, ofQueue.Launches, ofQueue.Time, job, ofJob.Launches, ofJob.Time)
	}
}

func init() {
	cugate.Export(cugate.Definition{Name: "faulty", New: start, Settings: []cugate.Setting{
		{Key: "duration", Fallback: " 1.5 MS"},
		{Key: "fraction", Fallback: "25 %"},
		{Key: "count", Fallback: "4"},
		{Key: "switch", Fallback: "On"},
		{Key: "watch", Fallback: "off"},
	}})
}

func main() {}
