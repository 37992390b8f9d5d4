//! The hint call, which `host/include/cugate.h` looks up.

use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use cugate_core::{Attributes, Hints, text};
use cugate_ipc::message::Report;

use crate::guard::{Inside, lock, shield};
use crate::session::Session;

/// For a scheduler that we meet later.
static LATEST: Mutex<Hints> = Mutex::new(Hints::new());

pub fn latest() -> Vec<Report> {
    lock(&LATEST).iter().map(|(key, value)| Report::Hint { key: key.clone(), value: value.clone() }).collect()
}

/// # Safety
/// Each pointer is null or a terminated string.
#[unsafe(no_mangle)]
unsafe extern "C" fn cugate_hint(key: *const c_char, value: *const c_char) {
    let Some(_inside) = Inside::enter().filter(|_| !key.is_null()) else { return };
    shield(|| {
        let read = |text: *const c_char| {
            // SAFETY: passed on to the caller.
            let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
            text::clip(&text.to_string_lossy(), Attributes::MAX_TEXT).to_owned()
        };
        let (key, value) = (read(key), read(value));
        // Before the session, a fork could leave this locked by a thread that is not in the child.
        let latest = if Session::get().is_some() { Some(lock(&LATEST)) } else { LATEST.try_lock().ok() };
        if let Some(mut latest) = latest {
            latest.keep(key.clone(), value.clone());
        }
        for link in Session::running().into_iter().flat_map(Session::links) {
            link.send(link.generation(), [Report::Hint { key: key.clone(), value: value.clone() }]);
        }
    });
}
