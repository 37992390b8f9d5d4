package main

import (
	"slices"
	"time"

	"cugate"
)

var definition = cugate.Definition{
	Name:     "my-policy",
	About:    "Busy jobs take turns, and one that has just woken goes first",
	Settings: []cugate.Setting{{Key: "slice", Fallback: "10ms", About: "The length of a turn"}},
	New: func(host cugate.Host, setup *cugate.Setup) (cugate.Policy, error) {
		return &turns{host: host, slice: setup.Duration("slice")}, nil
	},
}

type turns struct {
	cugate.Hooks
	host  cugate.Host
	slice time.Duration
	line  []cugate.JobID // The busy jobs. The one in front has the GPU.
}

func (t *turns) JobBusy(job cugate.JobID) {
	t.line = slices.Insert(t.line, 0, job)
	t.schedule()
}

func (t *turns) JobIdle(job cugate.JobID) {
	t.line = slices.DeleteFunc(t.line, func(other cugate.JobID) bool { return other == job })
	t.schedule()
}

func (t *turns) Timer(token uint32) {
	if last := len(t.line) - 1; last >= 0 {
		job := t.line[last]
		t.line = t.line[:last]
		t.JobBusy(job)
	}
}

func (t *turns) schedule() {
	for place, job := range t.line {
		if place == 0 {
			t.host.SetJobMode(job, cugate.Gated)
		} else {
			t.host.SetJobMode(job, cugate.Closed)
		}
	}
	if len(t.line) > 1 {
		t.host.SetTimer(0, t.slice)
	}
}

func init() { cugate.Export(definition) }

func main() {}
