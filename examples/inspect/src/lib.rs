//! Logs what a policy is told, and leaves the mode of each job to the operator.
#![forbid(unsafe_code)]

use cugate_sdk::*;

struct Inspect {
    mode: Mode,
}

fn parse_mode(text: &str) -> Result<Mode, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "open" => Ok(Mode::Open),
        "gated" => Ok(Mode::Gated),
        "closed" => Ok(Mode::Closed),
        "ask" => Ok(Mode::Ask),
        _ => Err(format!("`{text}` is not a mode; give open, gated, closed or ask")),
    }
}

fn shape(size: Dim3) -> String {
    format!("{}x{}x{}", size.x, size.y, size.z)
}

impl Policy for Inspect {
    const NAME: &str = "inspect";
    const ABOUT: &str = "Logs streams, launches, synchronizes, requests and hints";
    const SETTINGS: &[Setting] = &[Setting::new("mode", "ask", "The mode of a job that has no `mode` label")];

    fn new(setup: &Setup) -> Result<Self, String> {
        Ok(Self { mode: setup.get("mode", parse_mode)? })
    }

    fn job_joined(&mut self, job: &Job) {
        self.job_changed(job);
    }

    fn job_changed(&mut self, job: &Job) {
        match job.label("mode").map_or(Ok(self.mode), parse_mode) {
            Ok(mode) => host::set_job_mode(job.id, mode),
            Err(error) => log!("job {}: {error}", job.id),
        }
    }

    fn queue_opened(&mut self, queue: &Queue) {
        log!("queue {} opened thread {} priority {}", queue.id, queue.thread, queue.cuda_priority);
    }

    fn launch(&mut self, launch: &Launch) -> Verdict {
        let Launch { queue, thread, shared_memory, registers, bytes, .. } = *launch;
        let what = match launch.kind {
            LaunchKind::Kernel => format!(
                "kernel {} grid {} block {} shared {shared_memory} registers {registers}",
                host::launch_name(),
                shape(launch.grid),
                shape(launch.block),
            ),
            LaunchKind::Graph => "graph".into(),
            LaunchKind::Copy => format!("copy of {bytes} bytes"),
            LaunchKind::Memset => format!("memset of {bytes} bytes"),
        };
        log!("launch queue {queue} thread {thread} {what}");
        Verdict::Run
    }

    fn synchronized(&mut self, _job: JobId, _client: ClientId, thread: u32) {
        log!("synchronized thread {thread}");
    }

    fn request_began(&mut self, request: &Request) {
        let allowed = request.deadline.map(|at| format!(" allowed {}us", (at - request.arrival) / MICROSECOND));
        log!("request {} thread {} name {}{}", request.id, request.thread, request.name, allowed.unwrap_or_default());
    }

    fn request_ended(&mut self, _job: JobId, request: RequestId) {
        log!("request {request} ended");
    }

    fn hint(&mut self, _job: JobId, key: &str, value: &str) {
        log!("hint {key}={value}");
    }
}

export!(Inspect);
