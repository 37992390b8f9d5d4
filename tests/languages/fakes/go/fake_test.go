// What the template's tests leave untried of Go's fake host. tests/languages.sh adds this file to a new project.
package main

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "cugate"
	"cugate/fake"
)

// witness asks about every launch and holds it, and logs what it hears.
type witness struct {
	Hooks
	Host
}

func (w witness) JobJoined(job Job) {
	w.Logf("joined %s of %s", job.Name, w.Tenant(job.ID))
	w.SetJobMode(job.ID, Ask)
}
func (w witness) JobLeft(job JobID)               { w.Logf("left %s", w.Tenant(job)); w.EvictJob(job + 100) }
func (w witness) JobIdle(JobID)                   { w.Logf("idle") }
func (w witness) LaunchStarted(Launch)            { w.Logf("started %s", w.LaunchName()) }
func (w witness) Timer(launch uint32)             { w.Release(LaunchID(launch)) }
func (w witness) Hint(_ JobID, key, value string) { w.Logf("%s=%s", key, value) }
func (w witness) RequestBegan(it Request)         { w.Logf("began %q due %v", it.Name, it.Deadline) }
func (w witness) RequestEnded(JobID, RequestID)   { w.Logf("ended") }
func (w witness) GPUsChanged(job JobID)           { w.Logf("on %s and %v", w.GPU(), w.OtherGPUs(job)) }
func (w witness) Completed(it Work)               { w.SetMetric("through", float64(it.Through)) }

func (w witness) PendingChanged(job JobID, _ QueueID, _ Backlog) {
	w.SetMetric("pending", float64(w.JobPending(job).Time))
}

func (w witness) Launch(it Launch) Verdict {
	w.SetTimer(uint32(it.ID), it.Estimate)
	return Hold
}

func witnessed(t *testing.T) (*fake.Host, JobID) {
	start := func(host Host, _ *Setup) (Policy, error) { return witness{Host: host}, nil }
	host := fake.Start(t, Definition{New: start})
	job := host.JoinAs("research", Job{Name: "serve"})
	heard(t, host, "joined serve of research")
	return host, job
}

func heard(t *testing.T, host *fake.Host, lines ...string) {
	t.Helper()
	if !slices.Equal(host.Log, lines) {
		t.Errorf("the policy heard %q; expected %q", host.Log, lines)
	}
	host.Log = nil
}

func TestAReleaseLetsEarlierLaunchesRun(t *testing.T) {
	host, job := witnessed(t)
	slow := host.Launch(host.Queue(job), "slow", Launch{Estimate: 5 * time.Millisecond})
	quick := host.Launch(host.Queue(job), "quick", Launch{Estimate: time.Millisecond})
	expect(t, host.IsHeld(slow) && host.IsHeld(quick), true)
	expect(t, host.Metrics["pending"], 6e6)
	host.Advance(5 * time.Millisecond)
	expect(t, host.IsHeld(slow) || host.IsHeld(quick), false)
	expect(t, host.LongestWait(job), time.Millisecond)
	expect(t, host.Ignored, 1)
	host.Complete(host.Queue(job), 1, 5*time.Millisecond)
	expect(t, host.Metrics["through"], float64(slow))
	expect(t, host.Metrics["pending"], 1e6)
	heard(t, host, "started slow")
}

func TestRequestsAndHintsArriveAsEachOther(t *testing.T) {
	host, job := witnessed(t)
	host.Advance(3 * time.Millisecond)
	host.End(host.Begin(job, fake.Request{Name: "chat", Waited: time.Millisecond, Deadline: 5 * time.Millisecond}))
	heard(t, host, "deadline=4000us", "request=begin", `began "chat" due 7ms`, "request=end", "ended")
	host.Hint(job, "deadline", "2ms")
	host.Hint(job, "request", "begin")
	heard(t, host, "deadline=2ms", "request=begin", `began "" due 5ms`)
}

func TestAJobLeavesNothingBehind(t *testing.T) {
	host, job := witnessed(t)
	host.SetOtherGPUs(job, "GPU-2", "GPU-1")
	host.Launch(host.OpenQueue(job, 0), "last", Launch{})
	host.Begin(job, fake.Request{})
	heard(t, host, "on GPU-0 and [GPU-1 GPU-2]", "request=begin", `began "" due 0s`)
	host.Leave(job)
	heard(t, host, "started last", "idle", "request=end", "ended", "left research")
	expect(t, host.Ignored, 1)
	defer func() { expect(t, fmt.Sprint(recover()), "there is no job 1; give an id from Join") }()
	host.Busy(job)
}
