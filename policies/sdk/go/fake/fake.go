// Package fake is a host for testing a policy natively and in virtual time.
//
// A test plays the applications. Each call tells the policy what the real host would, in the same order, and applies
// its actions. There is no watchdog and no limit on the policy; `cugate simulate` has those. An id that is not there
// is a panic.
package fake

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cugate"
)

// GPU is the UUID that the policy is given.
const GPU = "GPU-0"

// Host has one policy, and a clock that only Advance and Run move.
type Host struct {
	Policy  cugate.Policy // For the hooks that no method here calls. Call Settle after one.
	MPS     bool          // Whether jobs are under MPS.
	Log     []string      // The lines from Logf.
	Metrics map[string]float64
	Moves   []string // What it asked about residency, such as "manage" and "evict 2".
	Ignored int      // How many actions named an id that is not there, or gave a metric that would be dropped.

	now        time.Duration
	lastID     uint32 // Ids of all kinds differ, so that a policy that mixes them up fails.
	jobs       []*job
	queues     []*queue
	launches   []*launch // Those that have not finished.
	requests   []cugate.Request
	timers     map[uint32]time.Duration
	releases   []cugate.LaunchID // They wait until the hook has returned, since they call other hooks.
	launchName string
}

// Setup is an H100 in the arbiter, with a max-hold of 5 s, and settings such as "slice=5ms".
func Setup(settings ...string) cugate.Setup {
	device := cugate.Device{
		Name: "fake H100", Multiprocessors: 132, ThreadsPerMultiprocessor: 2048, BlocksPerMultiprocessor: 32,
		RegistersPerMultiprocessor: 64 << 10, SharedMemoryPerMultiprocessor: 228 << 10, Memory: 80 << 30,
	}
	values := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		values[key] = value
	}
	return cugate.Setup{Settings: values, Device: device, Placement: cugate.Shared, MaxHold: 5 * time.Second}
}

// New configures the policy at time zero. A setting that is left out has its fallback. The error is a rejection.
func New(definition cugate.Definition, setup cugate.Setup) (*Host, error) {
	values := map[string]string{}
	for _, setting := range definition.Settings {
		values[setting.Key] = setting.Fallback
	}
	for key, value := range setup.Settings {
		if _, isDeclared := values[key]; !isDeclared {
			return nil, fmt.Errorf("`%s` is missing from Definition.Settings; declare it", key)
		}
		values[key] = value
	}
	setup.Settings = values
	h := &Host{Metrics: map[string]float64{}, timers: map[uint32]time.Duration{}}
	var err error
	if h.Policy, err = definition.Configure(host{h}, setup); err != nil {
		return nil, err
	}
	return h, nil
}

// Start is New with the usual Setup, for settings that must be accepted.
func Start(t testing.TB, definition cugate.Definition, settings ...string) *Host {
	t.Helper()
	h, err := New(definition, Setup(settings...))
	if err != nil {
		t.Fatalf("the policy rejected its settings: %v", err)
	}
	return h
}

func (h *Host) newID() uint32 {
	h.lastID++
	return h.lastID
}
