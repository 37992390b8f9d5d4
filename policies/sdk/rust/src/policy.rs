//! The trait that a policy implements. Each `interface` block holds its methods for the WIT interface of that name.

use crate::exports::trait_and_exports;
use crate::*;

trait_and_exports! {
    /// A scheduling policy for one GPU. Only `NAME` and `new` are required; a hook left out does nothing.
    pub trait Policy {
        /// Saved state passes only between policies of the same name.
        const NAME: &str;
        /// One line for people.
        const ABOUT: &str = "";
        /// What `--set` may name.
        const SETTINGS: &[Setting] = &[];
        /// The settings of the parts that it is built on. They follow `SETTINGS`, which wins where both have a key.
        const PART_SETTINGS: &[Setting] = &[];
        /// Handed to a successor's `restore` with the bytes from `save`.
        const STATE_VERSION: u32 = 0;

        /// An error rejects the settings: the user sees it, and the previous policy stays.
        fn new(setup: &Setup) -> Result<Self, String>;
    }

    interface hooks {
        fn job_joined(&mut self, job: &Job) {}
        /// Its name, priority, weight, labels or tenant changed.
        fn job_changed(&mut self, job: &Job) {}
        fn job_left(&mut self, job: JobId) {}
        fn client_joined(&mut self, client: &Client) {}
        fn client_left(&mut self, job: JobId, client: ClientId) {}
        fn queue_opened(&mut self, queue: &Queue) {}
        /// Its held and running launches are gone with it.
        fn queue_closed(&mut self, job: JobId, queue: QueueId) {}

        /// The job has work, running or waiting, and had none.
        fn job_busy(&mut self, job: JobId) {}
        fn job_idle(&mut self, job: JobId) {}
        fn queue_busy(&mut self, job: JobId, queue: QueueId) {}
        fn queue_idle(&mut self, job: JobId, queue: QueueId) {}
        /// Later work of `queue` waits, through an event, for unfinished work of `other`.
        fn queue_waits(&mut self, job: JobId, queue: QueueId, other: QueueId) {}
        /// A thread returned from waiting for the GPU.
        fn synchronized(&mut self, job: JobId, client: ClientId, thread: u32) {}

        /// A launch on a queue in [`Mode::Ask`]. One that is held waits for [`host::release`].
        fn launch(&mut self, launch: &Launch) -> Verdict {
            Verdict::Run
        }
        /// A launch is running that this instance did not release by its id.
        fn launch_started(&mut self, launch: &Launch) {}
        /// Comes in every mode, every 1 to 8 ms for a busy queue.
        fn completed(&mut self, work: &Work) {}

        /// A timer from [`host::set_timer`] is due.
        fn timer(&mut self, token: u32) {}
        /// A key and value from the application or the operator.
        fn hint(&mut self, job: JobId, key: &str, value: &str) {}
    }

    interface state {
        /// The state for a successor of the same name.
        fn save(&mut self) -> Vec<u8> {
            Vec::new()
        }
        /// The predecessor's `STATE_VERSION` and saved state; comes before the live state.
        fn restore(&mut self, version: u32, saved: &[u8]) {}
    }

    interface memory {
        /// The job now holds this much memory on this GPU.
        fn memory_changed(&mut self, job: JobId, bytes: u64) {}
        /// False fails the allocation. Asked only under `--refuse-allocations`.
        fn allow_allocation(&mut self, job: JobId, bytes: u64) -> bool {
            true
        }
    }

    interface residency_hooks {
        /// The card has this much free.
        fn card_changed(&mut self, free: u64) {}
        /// A swappable job's memory: what could leave the card, what has left it, and what cannot.
        fn residency_changed(&mut self, job: JobId, on_card: u64, off_card: u64, fixed: u64) {}
        /// The job waits until this much is free, or with zero no longer waits. Comes after [`residency::manage`].
        fn room_wanted(&mut self, job: JobId, bytes: u64) {}
        fn move_began(&mut self, job: JobId, out: bool) {}
        /// It held the job's threads for `took`. Unless it is `done`, some or all of the memory is where it was.
        fn move_ended(&mut self, job: JobId, done: bool, took: Nanos) {}
    }

    interface request_hooks {
        /// The application began a request. A job can have several at once.
        fn request_began(&mut self, request: &Request) {}
        /// Comes for every request that began, at the latest before its client or job leaves.
        fn request_ended(&mut self, job: JobId, request: RequestId) {}
    }

    interface pending_hooks {
        /// The queue now has this much [`pending`]. Comes before the `completed` and `queue_idle` of the same report.
        fn pending_changed(&mut self, job: JobId, queue: QueueId, backlog: Backlog) {}
    }

    interface gpu_hooks {
        /// [`gpus::others`] has a new answer for the job.
        fn gpus_changed(&mut self, job: JobId) {}
    }
}
