//! Who gets in, and who is dropped.

use std::sync::atomic::Ordering::Relaxed;

use cugate_ipc::frame;
use cugate_ipc::message::{Hello, PROTOCOL, Reply, Report, Role};
use cugate_ipc::page::{PULSE_PERIOD, PULSE_TIMEOUT, SharedPage};

use super::rig::{CAP, OPERATOR, Peer, Rig, claim, client};
use crate::access::stranger;
use crate::peers::MAX_GPUS_PER_USER;

fn hello(protocol: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame::encode(&Hello { protocol, role: Role::Runner(claim("job", 0)) }, &mut bytes);
    bytes
}

fn make_busy(rig: &mut Rig, peer: &mut Peer) {
    rig.report(peer, Report::QueueOpened { queue: 1, thread: 1, cuda_priority: 0 });
    rig.report(peer, Report::Busy(1));
}

#[test]
fn a_greeting_may_come_a_byte_at_a_time() {
    let mut rig = Rig::new(false);
    let mut peer = rig.connect(OPERATOR);
    for byte in hello(PROTOCOL) {
        assert!(peer.replies().is_empty());
        rig.write(&mut peer, &[byte]);
    }
    assert_eq!(peer.welcome().name, "job");
}

#[test]
fn a_refused_peer_is_told_why_and_leaves_no_job() {
    let mut rig = Rig::new(false);
    let mut newer = rig.connect(OPERATOR);
    rig.write(&mut newer, &hello(PROTOCOL + 1));
    newer.assert_refused("another release");
    rig.greet(OPERATOR, client(claim("job", 0), "gpu"), None).assert_refused("must send its page");
    let plain_file = tempfile::tempfile().unwrap();
    rig.greet(OPERATOR, client(claim("job", 0), "gpu"), Some(&plain_file)).assert_refused("page is unusable");
    rig.join(OPERATOR, claim("job", 0), &"x".repeat(300)).0.assert_refused("too long");
    rig.join(OPERATOR, claim("job", 0), "refused").0.assert_refused("not this GPU");
    rig.dispatcher.peers.access.group = None;
    rig.greet(stranger(0), Role::Runner(claim("job", 0)), None).assert_refused("private");
    assert!(rig.dispatcher.peers.jobs.is_empty() && rig.status().gpus.is_empty());
}

#[test]
fn a_claimed_priority_is_capped_unless_it_is_the_operators() {
    let mut rig = Rig::new(false);
    for (user, granted) in [(stranger(0), CAP), (OPERATOR, 99)] {
        assert_eq!(rig.greet(user, Role::Runner(claim("run", 99)), None).welcome().priority, granted);
        assert_eq!(rig.join(user, claim("client", 99), "gpu").0.welcome().priority, granted);
    }
}

#[test]
fn one_user_cannot_take_up_all_the_gpus() {
    let mut rig = Rig::new(false);
    let mut join = |user, gpu: usize| rig.join(user, claim("job", 0), &gpu.to_string()).0;
    for user in [stranger(0), OPERATOR] {
        (0..MAX_GPUS_PER_USER).for_each(|gpu| drop(join(user, gpu).welcome()));
    }
    join(stranger(0), MAX_GPUS_PER_USER).assert_refused("at most");
    for (user, gpu) in [(stranger(0), 0), (stranger(1), MAX_GPUS_PER_USER), (OPERATOR, MAX_GPUS_PER_USER)] {
        join(user, gpu).welcome();
    }
}

#[test]
fn a_client_that_rejoins_replaces_its_earlier_connection() {
    let (mut rig, (page, file)) = (Rig::new(false), SharedPage::create("test").unwrap());
    let (sibling, _) = rig.join(OPERATOR, claim("job", -1), "gpu");
    let [earlier, later] = [(); 2].map(|()| rig.greet(OPERATOR, client(claim("job", -1), "gpu"), Some(&file)));
    assert!(!rig.is_connected(&earlier) && page.gate_is_closed());
    let clients: Vec<_> = rig.status().gpus[0].jobs[0].clients.iter().map(|client| client.id).collect();
    assert_eq!(clients, [sibling.id, later.id]);
}

#[test]
fn a_job_lasts_until_its_runner_and_its_clients_have_gone() {
    let mut rig = Rig::new(false);
    let runner = rig.greet(OPERATOR, Role::Runner(claim("job", 0)), None);
    for Peer { id, socket } in [rig.join(OPERATOR, claim("job", 0), "gpu").0, runner] {
        assert!(!rig.dispatcher.peers.jobs.is_empty());
        drop(socket);
        rig.serve(id);
        assert!(rig.status().gpus[0].jobs.is_empty());
    }
    assert!(rig.dispatcher.peers.jobs.is_empty());
}

#[test]
fn a_peer_that_breaks_the_protocol_is_dropped_with_its_gate_open() {
    let mut rig = Rig::new(false);
    let (unknown_report, too_long) = (&[1, 0, 0, 0, 127][..], &u32::MAX.to_le_bytes()[..]);
    for bytes in [unknown_report, too_long] {
        let (mut peer, page) = rig.join(OPERATOR, claim("job", -1), "gpu");
        assert!(page.gate_is_closed());
        rig.write(&mut peer, bytes);
        assert!(!rig.is_connected(&peer) && !page.gate_is_closed());
    }
    let mut runner = rig.greet(OPERATOR, Role::Runner(claim("job", 0)), None);
    rig.report(&mut runner, Report::Busy(1));
    assert!(!rig.is_connected(&runner));
}

#[test]
fn a_client_that_does_not_read_is_dropped_with_its_gate_open() {
    let mut rig = Rig::new(false);
    let ((deaf, page), large) = (rig.join(OPERATOR, claim("job", -1), "gpu"), Reply::Refused("x".repeat(600_000)));
    (0..3).for_each(|_| rig.dispatcher.peers.connections.reply(deaf.id, &large));
    rig.dispatcher.send(rig.now);
    assert!(!rig.is_connected(&deaf) && !page.gate_is_closed() && rig.dispatcher.peers.jobs.is_empty());
}

#[test]
fn only_a_client_with_work_and_no_pulse_is_dropped() {
    let mut rig = Rig::new(false);
    let [(mut stopped, _), (mut alive, page), (idle, _)] =
        ["stopped", "alive", "idle"].map(|name| rig.join(OPERATOR, claim(name, 0), "gpu"));
    make_busy(&mut rig, &mut stopped);
    make_busy(&mut rig, &mut alive);
    for period in 1..=PULSE_TIMEOUT / PULSE_PERIOD {
        assert!(rig.is_connected(&stopped));
        page.client_pulse.fetch_add(1, Relaxed);
        rig.wait(PULSE_PERIOD);
        assert_eq!(u64::from(page.arbiter_pulse.load(Relaxed)), period);
    }
    assert_eq!([&stopped, &alive, &idle].map(|peer| rig.is_connected(peer)), [false, true, true]);

    rig.report(&mut alive, Report::Idle(1));
    rig.wait(PULSE_PERIOD);
    assert_eq!(rig.dispatcher.next_wake(rig.now), None, "an idle arbiter sleeps");
}

#[test]
fn an_arbiter_that_was_stopped_drops_its_clients_and_blames_no_policy() {
    let mut rig = Rig::new(false);
    let runner = rig.greet(OPERATOR, Role::Runner(claim("job", -1)), None);
    let (mut waiting, _) = rig.join(OPERATOR, claim("job", -1), "gpu");
    make_busy(&mut rig, &mut waiting);
    let due = rig.dispatcher.next_wake(rig.now);
    rig.now += 60 * PULSE_TIMEOUT;
    rig.dispatcher.on_alarm(rig.now, due);
    assert!(rig.is_connected(&runner) && !rig.is_connected(&waiting));
    assert_eq!(rig.status().gpus[0].policy.watchdog_hits, 0);
}

#[test]
fn finishing_opens_every_gate() {
    let mut rig = Rig::new(false);
    let (_peer, page) = rig.join(OPERATOR, claim("job", -1), "gpu");
    assert!(page.gate_is_closed());
    rig.dispatcher.finish(rig.now, false).unwrap();
    assert!(!page.gate_is_closed());
}
