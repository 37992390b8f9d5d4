//! `status`, `set` and making way.

use cugate_core::cap::{Cap, Size};
use cugate_ipc::message::{Command, JobClaim, Reply, Role};
use cugate_ipc::runtime::greet;

use super::changes::use_policy;
use super::rig::{CAP, OPERATOR, Rig, claim};
use crate::access::stranger;
use crate::commands::MAX_UNREAD_REPLIES;
use crate::mailbox::Letter;

fn set(job: &str, changes: &[(&str, &str)]) -> Command {
    Command::Set { job: job.into(), changes: changes.iter().map(|&(key, value)| (key.into(), value.into())).collect() }
}

#[test]
fn a_change_reaches_every_gpu_and_every_process_of_that_job_alone() {
    let (mut rig, user) = (Rig::new(false), stranger(0));
    let mut runner = rig.greet(user, Role::Runner(claim("job", 0)), None);
    let [(mut first, first_page), (mut second, second_page), (mut other, other_page)] =
        [("job", "a"), ("job", "b"), ("other", "a")].map(|(job, gpu)| rig.join(user, claim(job, 0), gpu));
    for peer in [&mut runner, &mut first, &mut second, &mut other] {
        peer.welcome();
    }
    assert_eq!(rig.command(user, set("job", &[("priority", "-1"), ("hint.phase", "warm")])).replies(), [Reply::Done]);
    for peer in [&mut runner, &mut first, &mut second] {
        assert_eq!(peer.replies(), [Reply::Attributes(claim("job", -1).attributes)]);
    }
    assert!(other.replies().is_empty());
    assert_eq!([first_page, second_page, other_page].map(|page| page.gate_is_closed()), [true, true, false]);
    assert_eq!(rig.status().gpus.iter().filter(|gpu| gpu.policy.metrics.contains_key("phase=warm")).count(), 2);
}

#[test]
fn one_bad_change_refuses_them_all() {
    let (mut rig, user, long) = (Rig::new(false), stranger(0), "x".repeat(257));
    let _client = rig.join(user, claim("job", 0), "gpu");
    let before = rig.status();
    for (bad, cause) in [
        (("weight", "0"), "weight"),
        (("priority", "6"), "highest priority"),
        (("hint.key", &long), "256 bytes"),
        (("memory", "lots"), "a size"),
        (("tenant", "boss"), "only the arbiter's operator"),
    ] {
        rig.command(user, set("job", &[("name", "new"), ("hint.phase", "warm"), bad])).assert_refused(cause);
    }
    rig.command(stranger(1), set("job", &[("name", "new")])).assert_refused("another user's");
    assert_eq!(rig.status(), before);
    assert_eq!(rig.dispatcher.peers.jobs.find("job", user).unwrap().0.attributes, claim("job", 0).attributes);
}

#[test]
fn an_operators_cap_binds_the_owner_even_under_the_next_arbiter() {
    let (mut rig, user) = (Rig::new(false), stranger(0));
    let mut runner = rig.greet(user, Role::Runner(claim("job", 0)), None);
    runner.welcome();
    for (asker, size) in [(user, "9GiB"), (OPERATOR, "4GiB"), (user, "1GiB")] {
        let replies = rig.command(asker, set("job", &[("memory", size)])).replies();
        assert!(matches!(&replies[..], [Reply::Standing(standing)] if !standing.taken), "{replies:?}");
    }
    let cap = Cap { size: Some(Size::Bytes(1 << 30)), strict: false, ceiling: Some(Size::Bytes(4 << 30)), revision: 3 };
    assert_eq!(runner.replies().last(), Some(&Reply::Cap(cap)));

    let mut next = Rig::new(false);
    let _client = next.join(user, JobClaim { cap, ..claim("job", 0) }, "gpu");
    for rig in [&mut rig, &mut next] {
        for size in ["5GiB", "none"] {
            rig.command(user, set("job", &[("memory", size)])).assert_refused("the operator has capped");
        }
    }
    assert_eq!(next.status().gpus[0].jobs[0].memory_cap_bytes, Some(1 << 30));
}

#[test]
fn an_owner_may_keep_or_lower_a_priority_that_the_operator_granted() {
    let (mut rig, user) = (Rig::new(false), stranger(0));
    let _client = rig.join(user, claim("job", CAP), "gpu");
    for (asker, change) in [(OPERATOR, ("priority", "50")), (user, ("weight", "7")), (user, ("priority", "40"))] {
        assert_eq!(rig.command(asker, set("job", &[change])).replies(), [Reply::Done]);
    }
    rig.command(user, set("job", &[("priority", "41")])).assert_refused("highest priority is 5");
}

#[test]
fn only_the_operator_changes_the_policy_or_stops_the_arbiter() {
    let mut rig = Rig::new(true);
    rig.command(stranger(0), use_policy("fair")).assert_refused("only the arbiter's operator");
    rig.command(stranger(0), Command::MakeWay).assert_refused("only the arbiter's operator");
    assert!(rig.inbox.take().next().is_none());
}

#[test]
fn only_an_automatic_arbiter_makes_way() {
    let (mut automatic, mut served) = (Rig::new(true), Rig::new(false));
    assert_eq!(automatic.command(OPERATOR, Command::MakeWay).replies(), [Reply::Done]);
    assert!(matches!(automatic.inbox.take().next(), Some(Letter::Stop)));
    served.command(OPERATOR, Command::MakeWay).assert_refused("cugate serve");
    assert!(served.inbox.take().next().is_none());
}

#[test]
fn a_user_who_leaves_statuses_unread_is_refused_more() {
    let mut rig = Rig::new(false);
    // With no `send` in between, every reply stays unsent.
    let users = [stranger(0); MAX_UNREAD_REPLIES + 1].into_iter().chain([stranger(1)]);
    let mut askers: Vec<_> = users.map(|user| rig.connect(user)).collect();
    for asker in &askers {
        greet(&asker.socket, Role::Command(Command::Status), None).unwrap();
        rig.dispatcher.on_ready(|| rig.now, asker.id, false);
    }
    rig.dispatcher.send(rig.now);
    askers.remove(MAX_UNREAD_REPLIES).assert_refused("too many");
    assert!(askers.iter_mut().all(|asker| matches!(asker.replies()[..], [Reply::Status(_)])));
}
