//! What a policy is told of owners and requests.

use cugate_core::{Hook, MILLISECOND};
use cugate_trace::Record;

use crate::rig::*;

const OWNED: &str = "duration = '10ms'\n[[job]]\nname = 'a'\nuser = 7\ntenant = 'lab/one'\n\
    change = [{ at = '5ms', tenant = 'lab/two' }]\n[[job.stream]]\nwork = [{ time = '1ms' }]";

#[test]
fn a_job_has_a_user_and_a_tenant() {
    let mut scenario = parse(OWNED);
    let owners = |scenario: &_| {
        heard(scenario, |_, now, hook| match hook {
            Hook::JobJoined(job) | Hook::JobChanged(job) => Some(format!("{now} {} {}", job.user, job.tenant)),
            _ => None,
        })
    };
    assert_eq!(owners(&scenario), ["0 7 lab/one", "5000000 7 lab/two"]);
    scenario.set("a", "tenant", "other").unwrap();
    scenario.set("a", "user", "8").unwrap();
    assert_eq!(owners(&scenario), ["0 8 other", "5000000 8 lab/two"]);
    assert_refused(&OWNED.replace("= 7", "= 'ann'"), &["line 5, key `job.user`", "numeric id"]);
    assert_refused(&OWNED.replace("lab/one", &"x".repeat(257)), &["line 6, key `job.tenant`", "256 bytes"]);
}

/// `slow` falls 1 ms further behind with each request.
const SERVER: &str = "duration = '10ms'\n[[job]]\nname = 'a'\n\
    [[job.stream]]\nname = 'slow'\nrequests = true\nperiod = '2ms'\ndeadline = '5ms'\nwork = [{ time = '3ms' }]\n\
    [[job.stream]]\nname = 'copy'\nrequests = true\nperiod = '1s'\nwork = [{ time = '8ms', kind = 'copy' }]";

#[test]
fn streams_mark_several_requests_at_once() {
    let scenario = parse(SERVER);
    let seen = requests(&scenario).into_iter().map(|request| {
        (request.name, request.thread, request.arrival, request.deadline.map(|at| at - request.arrival))
    });
    let slow = |arrival| ("slow".to_string(), 1, arrival * MILLISECOND, Some(5 * MILLISECOND));
    assert_eq!(Vec::from_iter(seen), [slow(0), ("copy".into(), 2, 0, None), slow(2), slow(4), slow(6)]);

    let marks = timeline(&scenario).into_iter().filter_map(|record| match record {
        Record::RequestBegan { opening, .. } => Some(opening.number as i64),
        Record::RequestEnded { number, .. } => Some(-(number as i64)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(marks), [1, 2, -1, 3, -3, 4, -2, -4, 5]);
    assert_refused(&format!("{SERVER}\nhints = true"), &["line 13, key `job.stream.requests`", "remove `hints`"]);
}

#[test]
fn hints_reach_the_timeline() {
    let hints = timeline(&parse(&SERVER.replace("requests", "hints"))).into_iter().filter_map(|record| match record {
        Record::Hint { key, value, .. } => Some(format!("{key}={value}")),
        _ => None,
    });
    assert_eq!(Vec::from_iter(hints.take(4)), ["deadline=4960000ns", "request=begin", "request=begin", "request=end"]);
}
