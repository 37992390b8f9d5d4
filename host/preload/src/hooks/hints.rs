//! The hint call, which `host/include/cugate.h` looks up.

use std::ffi::{CStr, c_char};

use cugate_core::{Attributes, text};
use cugate_ipc::message::Report;

use crate::process::guard::{Inside, shield};
use crate::process::hints;
use crate::session::Session;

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
        hints::keep(&key, &value, Session::get().is_some());
        for link in Session::running().into_iter().flat_map(|session| session.links.all()) {
            link.send([Report::Hint { key: key.clone(), value: value.clone() }]);
        }
    });
}
