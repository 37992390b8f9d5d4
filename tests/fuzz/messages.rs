//! Any bytes on a client's socket: framed, decoded, and acted on.
#![no_main]

use cugate_core::MILLISECOND;
use cugate_fuzz::{CLIENT, engine};
use cugate_ipc::frame;
use cugate_ipc::message::{Hello, Reply};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = (
        frame::decode::<Hello>(bytes),
        frame::decode::<Reply>(bytes),
        frame::split(&mut { bytes }, frame::MAX_TO_ARBITER),
    );
    let ((mut engine, page, _file), mut now) = (engine(), 0);
    // A separator mutates far better than a length does.
    for report in bytes.split(|byte| *byte == 0xfe).filter_map(|body| frame::decode(body).ok()) {
        now += MILLISECOND;
        engine.receive(now, CLIENT, report);
        engine.advance(now);
    }
    assert_eq!(engine.status(now).jobs.len(), 1);
    engine.leave(now, CLIENT);
    assert!(engine.status(now).jobs.is_empty() && !page.gate_is_closed());
});
