// Run these with `go test`. `go doc -all cugate/fake` has all that a test can do and see.
package main

import (
	"strings"
	"testing"
	"time"

	"cugate"
	"cugate/fake"
)

func expect[T comparable](t *testing.T, found, expected T) {
	t.Helper()
	if found != expected {
		t.Errorf("found %v; expected %v", found, expected)
	}
}

func busyJob(host *fake.Host, name string) cugate.JobID {
	job := host.Join(cugate.Job{Name: name})
	host.Busy(job)
	return job
}

func TestAJobThatWakesGoesFirst(t *testing.T) {
	host := fake.Start(t, definition)
	train, serve := busyJob(host, "train"), busyJob(host, "serve")
	expect(t, host.Mode(serve), cugate.Gated)
	expect(t, host.Mode(train), cugate.Closed)
	host.Idle(serve)
	expect(t, host.Mode(train), cugate.Gated)
}

func TestBusyJobsTakeTurnsOfOneSlice(t *testing.T) {
	host := fake.Start(t, definition, "slice=4ms")
	first, second := busyJob(host, "first"), busyJob(host, "second")
	host.Run(80 * time.Millisecond)
	expect(t, host.GPUTime(first), 40*time.Millisecond)
	expect(t, host.GPUTime(second), 40*time.Millisecond)
	expect(t, host.LongestWait(first), 4*time.Millisecond)
}

func TestASliceNeedsAUnit(t *testing.T) {
	_, err := fake.New(definition, fake.Setup("slice=4"))
	expect(t, err != nil && strings.Contains(err.Error(), "not a duration"), true)
}
