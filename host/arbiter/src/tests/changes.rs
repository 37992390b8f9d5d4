//! Requests about the policy: their order, their withdrawal, trials, and the hints that wait for a job.

use cugate_core::SECOND;
use cugate_ipc::changes::{Manner, PolicyName, Request};
use cugate_ipc::history::{Cause, Ending};
use cugate_ipc::message::{Command, Reply, Report, Role};
use cugate_ipc::runtime::greet;

use super::rig::{OPERATOR, Peer, Rig, claim, probe};
use crate::mailbox::Letter;
use crate::poller::Token;
use crate::requests::Loaded;

fn request(name: &str, manner: Manner) -> Command {
    Command::Policy(Request::Use {
        policy: PolicyName::Source(name.into()),
        sha256: None,
        settings: Vec::new(),
        manner,
    })
}

pub fn use_policy(name: &str) -> Command {
    request(name, Manner::Lasting)
}

/// Makes the request, and gives the outcome of its load, which has yet to reach the dispatcher.
fn begin(rig: &mut Rig, command: Command) -> (Peer, Loaded) {
    let mut asker = rig.command(OPERATOR, command);
    assert!(asker.replies().is_empty());
    let poller = crate::poller::Poller::new().unwrap();
    poller.add(&rig.inbox, Token::Mailbox).unwrap();
    assert!(matches!(poller.wait(&mut Vec::with_capacity(1)).unwrap().next(), Some((Token::Mailbox, _))));
    let Some(Letter::Loaded(loaded)) = rig.inbox.take().next() else { panic!("no result of the load") };
    (asker, *loaded)
}

/// The same, as if a probe of this name had loaded.
fn load(rig: &mut Rig, name: &str, refuses: &'static str, manner: Manner) -> (Peer, Loaded) {
    let ((asker, loaded), code) = (begin(rig, request(name, manner)), probe(name, refuses));
    let cause = if manner == Manner::Lasting { Cause::Use } else { Cause::Trial };
    (asker, Loaded { policy: Ok((code.term(cause, name.into(), false, Vec::new()), code)), ..loaded })
}

fn deliver(rig: &mut Rig, loaded: Loaded) {
    rig.dispatcher.changes.on_loaded(rig.now, loaded, &mut rig.dispatcher.peers);
    rig.dispatcher.send(rig.now);
}

fn in_force(rig: &mut Rig) -> Vec<String> {
    let status = rig.status();
    status.gpus.into_iter().map(|gpu| gpu.policy.name).chain([status.policy_source]).collect()
}

#[test]
fn a_policy_that_does_not_load_is_refused_later_and_changes_nothing() {
    let mut rig = Rig::new(false);
    let (mut asker, loaded) = begin(&mut rig, use_policy("missing"));
    deliver(&mut rig, loaded);
    asker.assert_refused("cannot load missing");
    assert_eq!(in_force(&mut rig), ["probe"]);
}

#[test]
fn a_policy_that_one_gpu_refuses_touches_none() {
    let mut rig = Rig::new(false);
    let _clients = ["a", "b"].map(|gpu| rig.join(OPERATOR, claim("job", 0), gpu));
    let before = rig.status();
    let (mut asker, loaded) = load(&mut rig, "next", "b", Manner::Lasting);
    deliver(&mut rig, loaded);
    asker.assert_refused("not this GPU");
    assert_eq!(rig.status(), before);
    let (_asker, loaded) = load(&mut rig, "next", "c", Manner::Lasting);
    deliver(&mut rig, loaded);
    assert_eq!(in_force(&mut rig), ["next"; 3]);
}

#[test]
fn the_last_request_wins_whichever_loads_first() {
    for in_order in [true, false] {
        let mut rig = Rig::new(false);
        let [(mut early, first), (mut late, second)] =
            ["early", "late"].map(|name| load(&mut rig, name, "", Manner::Lasting));
        for loaded in if in_order { [first, second] } else { [second, first] } {
            deliver(&mut rig, loaded);
        }
        assert_eq!(in_force(&mut rig), ["late"]);
        assert!(matches!(late.replies()[..], [Reply::Changed(_)]));
        assert_eq!(matches!(early.replies()[..], [Reply::Refused(_)]), !in_order);
    }
}

#[test]
fn a_request_whose_sender_has_gone_is_not_carried_out() {
    let mut rig = Rig::new(true);
    let (asker, loaded) = load(&mut rig, "next", "", Manner::Lasting);
    drop(asker);
    deliver(&mut rig, loaded);

    let _client = rig.join(OPERATOR, claim("job", 0), "gpu");
    let before = rig.status();
    let set = Command::Set { job: "job".into(), changes: vec![("priority".into(), "3".into())] };
    for command in [set, Command::Policy(Request::Set(Vec::new())), Command::MakeWay] {
        let Peer { id, socket } = rig.connect(OPERATOR);
        greet(&socket, Role::Command(command), None).unwrap();
        drop(socket);
        rig.serve(id);
    }
    assert!(rig.inbox.take().next().is_none());
    assert_eq!((rig.status(), &*before.policy_source), (before.clone(), "probe"));
}

#[test]
fn a_trial_ends_with_its_time_its_sender_or_a_later_request() {
    let trial = |keep| Manner::Trial { length: SECOND, keep };
    for (keep, interruption, ending, after) in [
        (false, "", Some(Ending::TrialOver), "probe"),
        (true, "", None, "tried"),
        (true, "leaves", Some(Ending::TrialAbandoned), "probe"),
        (true, "rollback", Some(Ending::Replaced(Cause::Rollback)), "probe"),
        (true, "use", Some(Ending::Replaced(Cause::Use)), "later"),
    ] {
        let mut rig = Rig::new(false);
        let _client = rig.join(OPERATOR, claim("job", 0), "gpu");
        let (mut asker, loaded) = load(&mut rig, "tried", "", trial(keep));
        deliver(&mut rig, loaded);
        assert!(matches!(asker.replies()[..], [Reply::Changed(_)]));
        rig.command(OPERATOR, Command::Policy(Request::Set(Vec::new()))).assert_refused("a trial is under way");
        assert_eq!(in_force(&mut rig), ["tried"; 2]);
        match interruption {
            "leaves" => {
                asker.socket.shutdown(std::net::Shutdown::Both).unwrap();
                rig.serve(asker.id);
            }
            "rollback" => drop(rig.command(OPERATOR, Command::Policy(Request::Rollback))),
            "use" => {
                let (_asker, loaded) = load(&mut rig, "later", "", Manner::Lasting);
                deliver(&mut rig, loaded);
            }
            _ => {}
        }
        rig.wait(2 * SECOND);
        assert_eq!(in_force(&mut rig), [after; 2], "{interruption}");
        assert_eq!(rig.dispatcher.peers.gpus.steward.history().get(2).unwrap().ending, ending);
        if interruption != "leaves" {
            let replies = asker.replies();
            assert!(
                matches!(&replies[..], [Reply::Tried(it)] if it.before.len() == 1 && it.during.len() == 1),
                "{replies:?}"
            );
        }
    }
}

#[test]
fn an_operators_hint_waits_for_each_gpu_that_the_job_joins() {
    let mut rig = Rig::new(false);
    let _runner = rig.greet(OPERATOR, Role::Runner(claim("job", 0)), None);
    let hint = Command::Set { job: "job".into(), changes: vec![("hint.phase".into(), "warm".into())] };
    assert_eq!(rig.command(OPERATOR, hint).replies(), [Reply::Done]);
    let _clients =
        [("job", "a"), ("job", "b"), ("other", "c")].map(|(job, gpu)| rig.join(OPERATOR, claim(job, 0), gpu));
    let heard: Vec<_> = rig.status().gpus.iter().map(|gpu| gpu.policy.metrics.contains_key("phase=warm")).collect();
    assert_eq!(heard, [true, true, false]);
}

#[test]
fn of_an_operators_hint_and_the_jobs_own_the_later_one_outlasts_a_reconnection() {
    let mut rig = Rig::new(false);
    let (mut first, _page) = rig.join(OPERATOR, claim("job", 0), "a");
    rig.command(OPERATOR, Command::Set { job: "job".into(), changes: vec![("hint.phase".into(), "eval".into())] });
    let heard_on = |rig: &mut Rig, gpu| {
        let (mut client, _page) = rig.join(OPERATOR, claim("job", 0), gpu);
        rig.report(&mut client, Report::EarlierHint { key: "phase".into(), value: "own".into() });
        rig.status().gpus.pop().unwrap().policy.metrics.into_keys().collect::<Vec<_>>()
    };
    assert_eq!(heard_on(&mut rig, "b"), ["phase=eval"]);
    rig.report(&mut first, Report::Hint { key: "phase".into(), value: "own".into() });
    assert_eq!(heard_on(&mut rig, "c"), ["phase=own"]);
}
