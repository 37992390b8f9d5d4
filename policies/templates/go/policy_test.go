package main

import (
	"strings"
	"testing"
	"time"

	"cugate"
	"cugate/fake"
)

func expectTurn(t *testing.T, host *fake.Host, runs, waits cugate.JobID) {
	t.Helper()
	if host.Mode(runs) != cugate.Gated || host.Mode(waits) != cugate.Closed {
		t.Fatalf("the modes are %v and %v, not gated and closed", host.Mode(runs), host.Mode(waits))
	}
}

func TestBusyJobsTakeTurns(t *testing.T) {
	host := fake.Start(t, definition, "slice=5ms")
	first, second := host.Join(cugate.Job{}), host.Join(cugate.Job{})
	host.Busy(first)
	host.Busy(second)
	host.Advance(4 * time.Millisecond)
	expectTurn(t, host, second, first)
	host.Advance(time.Millisecond)
	expectTurn(t, host, first, second)
}

func TestAJobThatFallsIdlePassesItsTurnOn(t *testing.T) {
	host := fake.Start(t, definition)
	first, second := host.Join(cugate.Job{}), host.Join(cugate.Job{})
	host.Busy(first)
	host.Busy(second)
	host.Idle(second)
	if mode := host.Mode(first); mode != cugate.Gated {
		t.Fatalf("the busy job is %v", mode)
	}
}

func TestASliceNeedsAUnit(t *testing.T) {
	if _, err := fake.New(definition, "slice=5"); err == nil || !strings.Contains(err.Error(), "not a duration") {
		t.Fatalf("the error is %v", err)
	}
}
