//! Any bytes in a client's page and in a job's ledger.
#![no_main]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use cugate_fuzz::{CLIENT, engine};
use cugate_ipc::ledger::{Counter, Ledger, Part};
use cugate_ipc::message::Report;

/// Each ten bytes are a word's index and its value.
fn scribble(file: &File, bytes: &[u8]) {
    let words = file.metadata().unwrap().len() / 8;
    for [low, high, value @ ..] in bytes.as_chunks::<10>().0 {
        file.write_all_at(value, u64::from(u16::from_le_bytes([*low, *high])) % words * 8).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut engine, page, file) = engine();
    let queue = bytes.len() as u32;
    engine.receive(1, CLIENT, Report::QueueOpened { queue, thread: 1, cuda_priority: 0 });
    scribble(&file, bytes);
    let _ = (page.mode(queue), page.allocation_answer(1), page.is_released(queue, 1));
    engine.receive(2, CLIENT, Report::Ask { queue, ticket: 1, thread: 1, shape: Arc::default(), estimate: 0 });
    engine.receive(3, CLIENT, Report::Allocate { ticket: 2, bytes: 1 });
    engine.leave(4, CLIENT);
    assert!(page.is_released(queue, 1) && !page.gate_is_closed());

    let ledger = Ledger::unlisted(None, Part::Client, Default::default()).unwrap();
    scribble(&File::options().write(true).open(ledger.path().unwrap()).unwrap(), bytes);
    let account = ledger.account([7; 16], 80 << 30);
    let before = account.own();
    if account.charge(4096) {
        account.refund(4096);
    }
    assert_eq!(account.own(), before);
    let _ = (account.job(), ledger.total(Counter::Kernels));
});
