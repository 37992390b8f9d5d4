package cugate

import "time"

// Host is what a policy may do and ask. Actions take effect together, in order, when the hook returns.
type Host interface {
	// Now is the time of the event being handled, on a clock whose zero is arbitrary.
	Now() time.Duration

	// SetJobMode sets the mode of all queues of a job, except those with a mode of their own.
	SetJobMode(job JobID, mode Mode)
	// SetQueueMode gives a queue a mode of its own, and ResetQueueMode returns it to its job's.
	SetQueueMode(queue QueueID, mode Mode)
	ResetQueueMode(queue QueueID)
	// Release lets a held launch run, and the earlier ones of its queue.
	Release(launch LaunchID)

	// SetTimer calls the Timer hook once, after the delay. It replaces a timer with the same token.
	SetTimer(token uint32, delay time.Duration)
	CancelTimer(token uint32)

	// LaunchName is the name of the launch inside Launch and LaunchStarted, and empty elsewhere.
	LaunchName() string
	Logf(format string, arguments ...any)
	SetMetric(name string, value float64)

	// UnderMPS says whether all clients are under MPS. It changes only as one joins or leaves.
	UnderMPS() bool

	// ManageResidency makes a job that lacks room wait for this policy. Call it in Definition.New.
	ManageResidency()
	// EvictJob moves a swappable job's memory to the host, and RestoreJob moves it back if all of it fits.
	EvictJob(job JobID)
	RestoreJob(job JobID)
	// RefuseJob ends a job's wait for room.
	RefuseJob(job JobID)

	QueuePending(queue QueueID) Backlog
	JobPending(job JobID) Backlog

	// GPU is the UUID of this GPU, and OtherGPUs has those of the others on which the job has a client, sorted.
	GPU() string
	OtherGPUs(job JobID) []string

	// Tenant is whose the job is, by the operator's word. It may be empty.
	Tenant(job JobID) string
}
