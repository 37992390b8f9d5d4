package cugate

import "time"

// Ids are never zero, and the scheduler does not hand out the same one twice.
type (
	JobID     uint32
	ClientID  uint32
	QueueID   uint32
	LaunchID  uint64
	RequestID uint64
)

// Mode says what happens to the launches of a queue.
type Mode uint8

const (
	Open   Mode = iota // They run, with nothing added. Every job starts so.
	Gated              // They run, and closing the job stops them within about one kernel.
	Closed             // They wait.
	Ask                // Each one goes to the Launch hook.
)

func (m Mode) String() string { return [...]string{"open", "gated", "closed", "ask"}[m] }

// Verdict is the answer of the Launch hook.
type Verdict uint8

const (
	Run  Verdict = iota
	Hold         // Until Host.Release, or until the queue is Open or Gated.
)

// Placement says where the policy runs.
type Placement uint8

const (
	Embedded Placement = iota // Inside one process.
	Shared                    // In the arbiter, over every process that joins.
)

// Device is the GPU that the policy schedules.
type Device struct {
	Name                          string
	Multiprocessors               uint32
	ThreadsPerMultiprocessor      uint32
	BlocksPerMultiprocessor       uint32
	RegistersPerMultiprocessor    uint32
	SharedMemoryPerMultiprocessor uint32
	Memory                        uint64
}

// Job is one `cugate run`.
type Job struct {
	ID       JobID
	Name     string
	User     uint32
	Priority int32  // Higher goes first.
	Weight   uint32 // At least 1. The default is 100.
	Labels   map[string]string
}

// Client is one process of a job.
type Client struct {
	ID   ClientID
	Job  JobID
	Name string
}

// Queue is one CUDA stream of a client.
type Queue struct {
	ID           QueueID
	Client       ClientID
	Job          JobID
	Thread       uint32
	CUDAPriority int32 // Lower goes first.
}

// LaunchKind is the kind of call that made a launch.
type LaunchKind uint8

const (
	Kernel LaunchKind = iota
	Graph
	Copy
	Memset
)

// Dim3 is the shape of a grid or a block.
type Dim3 struct{ X, Y, Z uint32 }

// Launch is a piece of work on its way to the GPU. Host.LaunchName gives its name.
type Launch struct {
	ID           LaunchID
	Job          JobID
	Queue        QueueID
	Thread       uint32
	Kind         LaunchKind
	NameHash     uint32
	Grid, Block  Dim3
	SharedMemory uint32
	Registers    uint32
	Bytes        uint64
	Estimate     time.Duration // Zero until it has been measured.
}

// Work is what one queue has finished since the last report.
type Work struct {
	Job      JobID
	Queue    QueueID
	Launches uint32
	GPUTime  time.Duration
	Through  LaunchID // Every launch of the queue up to this one has finished.
}

// Request is what an application has marked as one. Its times are on the clock of Host.Now.
type Request struct {
	ID          RequestID
	Job         JobID
	Client      ClientID
	Thread      uint32
	Name        string
	Arrival     time.Duration
	Deadline    time.Duration
	HasDeadline bool
}

// Backlog is work that was launched and has not finished.
type Backlog struct {
	Launches uint32
	Time     time.Duration // The sum of their estimates.
}
