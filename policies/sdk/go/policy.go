// Package cugate is for writing a cugate scheduling policy in Go: embed Hooks in a struct, give it the methods of
// Policy that you need, and Export it. wit/scheduler.wit has the meaning of every field and the order of the hooks.
//
// What a policy prints goes to the policy log. Time stands still within a hook, so never sleep: use Host.SetTimer.
package cugate

import "time"

// Definition is a policy as the host first sees it.
type Definition struct {
	Name         string // Saved state passes only between policies of the same name.
	About        string
	Settings     []Setting // What `--set` may name.
	StateVersion uint32    // Handed to a successor's Restore.
	// New makes the policy. An error, or a setting that cannot be read, rejects the settings.
	New func(host Host, setup *Setup) (Policy, error)
}

var exported Definition

// Export makes this the policy of the component. Call it in an `init` function, since `main` never runs.
func Export(definition Definition) { exported = definition }

// Configure does what the host does first. Tests reach it through package fake.
func (d Definition) Configure(host Host, setup Setup) (Policy, error) {
	policy, err := d.New(host, &setup)
	if setup.err != nil {
		return nil, setup.err
	}
	return policy, err
}

// Policy has every hook. They are called one at a time, and may keep what they are given.
type Policy interface {
	JobJoined(job Job)
	JobChanged(job Job)
	JobLeft(job JobID)
	ClientJoined(client Client)
	ClientLeft(job JobID, client ClientID)
	QueueOpened(queue Queue)
	QueueClosed(job JobID, queue QueueID)

	JobBusy(job JobID)
	JobIdle(job JobID)
	QueueBusy(job JobID, queue QueueID)
	QueueIdle(job JobID, queue QueueID)
	QueueWaits(job JobID, queue, other QueueID)
	Synchronized(job JobID, client ClientID, thread uint32)

	// Launch decides on a launch of a queue in Ask mode.
	Launch(launch Launch) Verdict
	LaunchStarted(launch Launch)
	Completed(work Work)

	Timer(token uint32)
	Hint(job JobID, key, value string)

	// Save gives the state for a successor of the same name, of at most MaxState bytes.
	Save() []byte
	Restore(version uint32, saved []byte)

	MemoryChanged(job JobID, bytes uint64)
	// AllowAllocation fails the allocation with false.
	AllowAllocation(job JobID, bytes uint64) bool

	CardChanged(free uint64)
	ResidencyChanged(job JobID, onCard, offCard, fixed uint64)
	RoomWanted(job JobID, bytes uint64)
	MoveBegan(job JobID, out bool)
	MoveEnded(job JobID, done bool, took time.Duration)

	RequestBegan(request Request)
	RequestEnded(job JobID, request RequestID)
	PendingChanged(job JobID, queue QueueID, backlog Backlog)
	GPUsChanged(job JobID)
}

// MaxState is the most that Save may give, whatever the host allows.
const MaxState = 4 << 20

// Hooks is a Policy that does nothing and allows everything.
type Hooks struct{}

func (Hooks) JobJoined(Job)                                  {}
func (Hooks) JobChanged(Job)                                 {}
func (Hooks) JobLeft(JobID)                                  {}
func (Hooks) ClientJoined(Client)                            {}
func (Hooks) ClientLeft(JobID, ClientID)                     {}
func (Hooks) QueueOpened(Queue)                              {}
func (Hooks) QueueClosed(JobID, QueueID)                     {}
func (Hooks) JobBusy(JobID)                                  {}
func (Hooks) JobIdle(JobID)                                  {}
func (Hooks) QueueBusy(JobID, QueueID)                       {}
func (Hooks) QueueIdle(JobID, QueueID)                       {}
func (Hooks) QueueWaits(JobID, QueueID, QueueID)             {}
func (Hooks) Synchronized(JobID, ClientID, uint32)           {}
func (Hooks) Launch(Launch) Verdict                          { return Run }
func (Hooks) LaunchStarted(Launch)                           {}
func (Hooks) Completed(Work)                                 {}
func (Hooks) Timer(uint32)                                   {}
func (Hooks) Hint(JobID, string, string)                     {}
func (Hooks) Save() []byte                                   { return nil }
func (Hooks) Restore(uint32, []byte)                         {}
func (Hooks) MemoryChanged(JobID, uint64)                    {}
func (Hooks) AllowAllocation(JobID, uint64) bool             { return true }
func (Hooks) CardChanged(uint64)                             {}
func (Hooks) ResidencyChanged(JobID, uint64, uint64, uint64) {}
func (Hooks) RoomWanted(JobID, uint64)                       {}
func (Hooks) MoveBegan(JobID, bool)                          {}
func (Hooks) MoveEnded(JobID, bool, time.Duration)           {}
func (Hooks) RequestBegan(Request)                           {}
func (Hooks) RequestEnded(JobID, RequestID)                  {}
func (Hooks) PendingChanged(JobID, QueueID, Backlog)         {}
func (Hooks) GPUsChanged(JobID)                              {}
