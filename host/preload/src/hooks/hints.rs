//! The calls for hints and requests, which `host/include/cugate.h` looks up.

use std::ffi::{CStr, c_char};

use cugate_core::{Attributes, Opening, text, units};
use cugate_ipc::message::Report;

use crate::process::guard::{Inside, shield};
use crate::process::{hints, requests, threads};
use crate::session::Session;

/// # Safety
/// The pointer is null or a terminated string.
unsafe fn read(text: *const c_char) -> String {
    // SAFETY: passed on to the caller.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    text::clip(&text.to_string_lossy(), Attributes::MAX_TEXT).to_owned()
}

fn tell_each_gpu(report: Report) {
    for link in Session::running().into_iter().flat_map(|session| session.links.all()) {
        link.send([report.clone()]);
    }
}

fn hint(key: String, value: String) {
    hints::keep(&key, &value, Session::get().is_some());
    tell_each_gpu(Report::Hint { key, value });
}

/// # Safety
/// Each pointer is null or a terminated string.
#[unsafe(no_mangle)]
unsafe extern "C" fn cugate_hint(key: *const c_char, value: *const c_char) {
    let Some(_inside) = Inside::enter().filter(|_| !key.is_null()) else { return };
    // SAFETY: passed on to the caller.
    shield(|| unsafe { hint(read(key), read(value)) });
}

/// The last two are durations, or empty. Gives the request's number, or zero if it is not kept.
///
/// # Safety
/// Each pointer is null or a terminated string.
#[unsafe(no_mangle)]
unsafe extern "C" fn cugate_open_request(name: *const c_char, waited: *const c_char, deadline: *const c_char) -> u64 {
    let Some(_inside) = Inside::enter() else { return 0 };
    let open = || {
        // SAFETY: passed on to the caller.
        let [name, waited, deadline] = [name, waited, deadline].map(|text| unsafe { read(text) });
        let (waited, allowed) = (units::duration(&waited).unwrap_or(0), units::duration(&deadline).ok());
        if allowed.is_none() && !deadline.is_empty() {
            // The policy may understand it, or else complain of it.
            hint("deadline".into(), deadline);
        }
        let mut requests = requests::within_reach(Session::get().is_some())?;
        let opening = requests.open(Opening { number: 0, thread: threads::id(), name, waited, allowed })?;
        let number = opening.number;
        tell_each_gpu(Report::RequestBegan(opening));
        Some(number)
    };
    shield(open).flatten().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn cugate_close_request(number: u64) {
    let Some(_inside) = Inside::enter() else { return };
    shield(|| {
        let mut requests = requests::within_reach(Session::get().is_some())?;
        requests.close(number).then(|| tell_each_gpu(Report::RequestEnded(number)))
    });
}
