//! The log, faults and ejections.

use cugate_core::{Action, Fault, Hook, MILLISECOND};
use cugate_simulate::Outcome;

use crate::rig::*;

/// Logs 200 lines at each of 100 requests, and fails from 0.6 s to 0.7 s.
fn chatty(top: &str) -> Outcome {
    let text = "duration = '1s'\n[[job]]\nname = 'a'\n[[job.stream]]\nperiod = '10ms'\nwork = [{ time = '1ms' }]";
    run_with(&parse(&format!("{top}\n{text}")), None, |_, now, hook, actions| match hook {
        Hook::JobBusy(_) if (600..700).contains(&(now / MILLISECOND)) => Err(Fault("broken".into())),
        Hook::Synchronized { .. } => {
            actions.extend(vec![Action::Log("line".into()); 200]);
            Ok(true)
        }
        _ => Ok(true),
    })
}

#[test]
fn the_log_is_bounded_and_crowds_out_nothing() {
    let outcome = chatty("");
    assert_eq!(outcome.messages.len(), Outcome::MOST_MESSAGES + 4);
    assert_eq!(outcome.messages_left_out, 2_000);
    assert_eq!(outcome.incidents, outcome.messages[Outcome::MOST_MESSAGES..]);
    assert!(outcome.incidents[3].starts_with("at 600ms, the policy is ejected"), "{:?}", outcome.incidents);
    assert_eq!(outcome.ejected_at_ns.map(|at| at / MILLISECOND), Some(600));
}

#[test]
fn a_reload_hides_neither_an_ejection_nor_its_cause() {
    let outcome = chatty("reload-at = ['800ms', '900ms']");
    assert!(outcome.ejected && outcome.last_fault.is_some_and(|fault| fault.contains("broken")));
}
