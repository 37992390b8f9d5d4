package fake

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"cugate"
)

// host is the policy's side of a Host.
type host struct{ *Host }

func (h host) Now() time.Duration { return h.now }

func (h host) SetJobMode(job cugate.JobID, mode cugate.Mode) {
	h.jobModes[job] = mode
	h.releaseUngated()
}

func (h host) SetQueueMode(queue cugate.QueueID, mode cugate.Mode) {
	h.queueModes[queue] = mode
	h.releaseUngated()
}

func (h host) ResetQueueMode(queue cugate.QueueID) {
	delete(h.queueModes, queue)
	h.releaseUngated()
}

func (h host) releaseUngated() {
	h.held = slices.DeleteFunc(h.held, func(held cugate.Launch) bool { return h.QueueMode(held.Queue) <= cugate.Gated })
}

func (h host) Release(launch cugate.LaunchID) {
	if place := slices.IndexFunc(h.held, func(held cugate.Launch) bool { return held.ID == launch }); place >= 0 {
		queue := h.held[place].Queue
		h.held = slices.DeleteFunc(h.held, func(held cugate.Launch) bool { return held.Queue == queue && held.ID <= launch })
	}
}

func (h host) SetTimer(token uint32, delay time.Duration) {
	h.CancelTimer(token)
	h.timers = append(h.timers, timer{token, h.now + min(max(delay, time.Microsecond), 365*24*time.Hour)})
}

func (h host) CancelTimer(token uint32) {
	h.timers = slices.DeleteFunc(h.timers, func(timer timer) bool { return timer.token == token })
}

func (h host) LaunchName() string { return h.launchName }
func (h host) Logf(format string, arguments ...any) {
	h.Log = append(h.Log, fmt.Sprintf(format, arguments...))
}
func (h host) SetMetric(name string, value float64)             { h.Metrics[name] = value }
func (h host) UnderMPS() bool                                   { return h.MPS }
func (h host) ManageResidency()                                 { h.Moves = append(h.Moves, "manage") }
func (h host) EvictJob(job cugate.JobID)                        { h.Moves = append(h.Moves, fmt.Sprint("evict ", job)) }
func (h host) RestoreJob(job cugate.JobID)                      { h.Moves = append(h.Moves, fmt.Sprint("restore ", job)) }
func (h host) RefuseJob(job cugate.JobID)                       { h.Moves = append(h.Moves, fmt.Sprint("refuse ", job)) }
func (h host) QueuePending(queue cugate.QueueID) cugate.Backlog { return h.pending[queue] }
func (h host) GPU() string                                      { return GPU }
func (h host) OtherGPUs(job cugate.JobID) []string              { return slices.Clone(h.otherGPUs[job]) }
func (h host) Tenant(job cugate.JobID) string                   { return h.tenants[job] }

func (h host) JobPending(job cugate.JobID) (sum cugate.Backlog) {
	for queue, backlog := range h.pending {
		if h.queues[queue] == job {
			sum = cugate.Backlog{Launches: sum.Launches + backlog.Launches, Time: sum.Time + backlog.Time}
		}
	}
	return sum
}

// setup gives every declared setting its value or its fallback, and refuses others, as the real host does.
func setup(definition cugate.Definition, settings []string) (cugate.Setup, error) {
	values := map[string]string{}
	for _, setting := range definition.Settings {
		values[setting.Key] = setting.Fallback
	}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		if _, declared := values[key]; !declared {
			return cugate.Setup{}, fmt.Errorf("the policy has no setting `%s`", key)
		}
		values[key] = value
	}
	device := cugate.Device{
		Name: "fake", Multiprocessors: 132, ThreadsPerMultiprocessor: 2048, BlocksPerMultiprocessor: 32,
		RegistersPerMultiprocessor: 64 << 10, SharedMemoryPerMultiprocessor: 228 << 10, Memory: 80 << 30,
	}
	return cugate.Setup{Settings: values, Device: device, Placement: cugate.Shared, MaxHold: 5 * time.Second}, nil
}
