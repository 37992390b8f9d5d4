//! `--record`: the job's processes send their policies' inputs here, and this process writes them.

use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Context;
use cugate_quiet::say;
use cugate_recording::{Collector, Reserved, Writer};

use crate::record;

pub const NEEDS_POLICY: &str = "without --policy the job's policy is the arbiter's, whose inputs include other jobs; \
    record that with `cugate serve --record FILE`, or add --policy to schedule within this job";

pub struct RecordingFile {
    writer: Arc<Writer>,
    collector: Arc<Collector>,
    collecting: JoinHandle<()>,
}

impl RecordingFile {
    pub fn start(reserved: Reserved, job: &str) -> anyhow::Result<Self> {
        let collector = Collector::new(job, reserved.size()).context("cannot listen for the job's recording")?;
        let (collector, writer) = (Arc::new(collector), record::start(reserved)?);
        let (shared, recorder) = (collector.clone(), writer.recorder());
        let collecting = cugate_wasm::spawn("cugate-collect", move || shared.run(&recorder))?;
        Ok(Self { writer, collector, collecting })
    }

    pub fn address(&self) -> String {
        self.collector.address()
    }

    pub fn finish(self) {
        if self.collector.stop().is_ok() {
            let _ = self.collecting.join();
        }
        self.writer.finish().unwrap_or_else(say);
    }
}
