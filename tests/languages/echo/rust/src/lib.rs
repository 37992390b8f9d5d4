//! The twin of ../c/policy.c.

use std::collections::BTreeMap;

use cugate_sdk::*;

#[derive(Default)]
struct Echo {
    sum: u64,
    launches: u64,
    held: BTreeMap<QueueId, LaunchId>,
}

macro_rules! mix {
    ($echo:expr, $($value:expr),+) => {{
        $($echo.sum = ($echo.sum * 31 + $value as u64 % 1000003) % 1000003;)+
    }};
}

fn hash(text: &str) -> u64 {
    text.bytes().fold(0, |value, letter| (value * 31 + u64::from(letter)) % 1000003)
}

impl Policy for Echo {
    const NAME: &str = "echo";
    const STATE_VERSION: u32 = 7;

    fn new(it: &Setup) -> Result<Self, String> {
        let (mut echo, gpu) = (Self::default(), &it.device);
        mix!(echo, hash(&gpu.name), gpu.multiprocessors, gpu.threads_per_multiprocessor, gpu.blocks_per_multiprocessor);
        mix!(echo, gpu.registers_per_multiprocessor, gpu.shared_memory_per_multiprocessor, gpu.memory);
        mix!(echo, it.placement, it.max_hold, hash(&gpus::current()));
        Ok(echo)
    }

    fn job_joined(&mut self, job: &Job) {
        self.job_changed(job);
        host::set_job_mode(job.id, Mode::Ask);
    }
    fn job_changed(&mut self, it: &Job) {
        mix!(self, 1, it.id, hash(&it.name), it.user, it.priority + 1000, it.weight);
        mix!(self, hash(it.label("limit").unwrap_or("")), hash(&tenants::of_job(it.id)));
    }
    fn job_left(&mut self, job: JobId) {
        mix!(self, 2, job);
    }
    fn client_joined(&mut self, it: &Client) {
        mix!(self, 3, it.id, it.job, hash(&it.name));
    }
    fn client_left(&mut self, job: JobId, client: ClientId) {
        mix!(self, 4, job, client);
    }
    fn queue_opened(&mut self, it: &Queue) {
        mix!(self, 5, it.id, it.client, it.job, it.thread, it.cuda_priority + 1000);
    }
    fn queue_closed(&mut self, job: JobId, queue: QueueId) {
        mix!(self, 6, job, queue);
    }
    fn queue_busy(&mut self, job: JobId, queue: QueueId) {
        mix!(self, 7, job, queue, host::now());
    }
    fn queue_idle(&mut self, _: JobId, queue: QueueId) {
        host::cancel_timer(queue);
        host::set_queue_mode(queue, self.sum.is_multiple_of(4).then_some(Mode::Gated));
        host::set_metric("sum", self.sum as f64);
    }
    fn queue_waits(&mut self, job: JobId, queue: QueueId, other: QueueId) {
        mix!(self, 8, job, queue, other);
    }
    fn synchronized(&mut self, job: JobId, client: ClientId, thread: u32) {
        mix!(self, 9, job, client, thread);
    }
    fn completed(&mut self, it: &Work) {
        mix!(self, it.job, it.queue, it.launches, it.gpu_time, it.through);
    }
    fn hint(&mut self, job: JobId, key: &str, value: &str) {
        mix!(self, job, hash(key), hash(value));
    }
    fn memory_changed(&mut self, job: JobId, bytes: u64) {
        mix!(self, 10, job, bytes);
    }
    fn allow_allocation(&mut self, job: JobId, bytes: u64) -> bool {
        mix!(self, 11, job, bytes);
        true
    }

    fn request_began(&mut self, it: &Request) {
        mix!(self, 12, it.id, it.job, it.client, it.thread, hash(&it.name), it.arrival, it.deadline.unwrap_or(1));
    }
    fn request_ended(&mut self, job: JobId, request: RequestId) {
        mix!(self, 13, job, request);
    }
    fn pending_changed(&mut self, job: JobId, queue: QueueId, it: Backlog) {
        mix!(self, 14, job, queue);
        for backlog in [it, pending::of_queue(queue), pending::of_job(job)] {
            mix!(self, backlog.launches, backlog.time);
        }
    }
    fn gpus_changed(&mut self, job: JobId) {
        gpus::others(job).iter().for_each(|gpu| mix!(self, 15, job, hash(gpu)));
    }

    fn launch_started(&mut self, it: &Launch) {
        mix!(self, it.id, it.job, it.queue, it.thread, it.kind, it.name_hash, it.grid.x, it.grid.y, it.grid.z);
        mix!(self, it.block.x, it.block.y, it.block.z, it.shared_memory, it.registers, it.bytes, it.estimate);
        mix!(self, hash(&host::launch_name()));
    }
    fn launch(&mut self, it: &Launch) -> Verdict {
        self.launches += 1;
        self.launch_started(it);
        if !self.sum.is_multiple_of(8) {
            return Verdict::Run;
        }
        self.held.insert(it.queue, it.id);
        host::set_timer(it.queue, self.sum);
        Verdict::Hold
    }
    fn timer(&mut self, queue: u32) {
        host::release(self.held[&queue]);
    }

    fn save(&mut self) -> Vec<u8> {
        self.launches.to_le_bytes().into()
    }
    fn restore(&mut self, version: u32, saved: &[u8]) {
        self.launches = u64::from_le_bytes(saved.try_into().unwrap());
        log!("Rust takes over after {} launches, in {} bytes of version {version}", self.launches, saved.len());
    }
}

export!(Echo);
