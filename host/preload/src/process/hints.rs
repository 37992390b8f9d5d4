//! The program's latest hints, for a scheduler that it meets later.

use std::sync::Mutex;

use cugate_core::Hints;
use cugate_ipc::message::Report;

use super::guard::lock;

static LATEST: Mutex<Hints> = Mutex::new(Hints::new());

/// Until CUDA is `in_use` there is no fork handler, so in a child the lock may be held by a thread that is not there.
pub fn keep(key: &str, value: &str, in_use: bool) {
    if let Some(mut latest) = if in_use { Some(lock(&LATEST)) } else { LATEST.try_lock().ok() } {
        latest.keep(key.into(), value.into());
    }
}

pub fn latest() -> Vec<Report> {
    lock(&LATEST).iter().map(|(key, value)| Report::EarlierHint { key: key.clone(), value: value.clone() }).collect()
}
