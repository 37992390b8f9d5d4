//! Bounds the real time that a policy takes. Fuel cannot: an instruction may last a hundred times its usual length.

use std::cell::Cell;

use cugate_core::*;
use cugate_ipc::{now, thread_time};

/// Hooks shorter than this are bounded by fuel alone. They come with launches, so the job sets their rate.
const LONG: Nanos = MILLISECOND;
/// The CPU time that long hooks may use beyond their share.
const BURST: Nanos = 2 * SECOND;

/// A policy whose long hooks get a share of a core. Once past it, it fails every call, and so is ejected.
struct Timed {
    policy: Box<dyn Policy>,
    share: f64,
    burst: Nanos,
    /// What its long hooks had used beyond their share, when the last one ended.
    excess: Nanos,
    charged_at: Nanos,
}

/// Gives the call's result and CPU time, or zero for a short call. Time in which the thread did not run is left out.
#[inline]
fn cpu_time<T>(call: impl FnOnce() -> T) -> (T, Nanos) {
    // The time and value of the last reading of the thread's CPU clock. That is a system call, so it is reused.
    thread_local!(static READING: Cell<(Nanos, Nanos)> = const { Cell::new((0, 0)) });
    let began = now();
    let (mut read_at, mut reading) = READING.get();
    if began - read_at > LONG {
        (read_at, reading) = (began, thread_time());
        READING.set((read_at, reading));
    }
    let result = call();
    (result, if now() - began < LONG { 0 } else { thread_time().saturating_sub(reading + began - read_at) })
}

/// The policy, held to the share of a core that the rules give it.
pub fn bounded(policy: Box<dyn Policy>, rules: Rules) -> Box<dyn Policy> {
    Box::new(Timed::new(policy, rules.cpu, BURST))
}

impl Timed {
    fn new(policy: Box<dyn Policy>, share: f64, burst: Nanos) -> Self {
        Self { policy, share, burst, excess: 0, charged_at: 0 }
    }

    #[inline]
    fn run<T, E: From<Fault>>(&mut self, call: impl FnOnce(&mut dyn Policy) -> Result<T, E>) -> Result<T, E> {
        if self.excess > self.burst {
            return Err(self.fault().into());
        }
        let (result, used) = cpu_time(|| call(self.policy.as_mut()));
        if used > 0 {
            let earned = |time: Nanos| (time as f64 * self.share) as Nanos;
            let between = (now() - self.charged_at).saturating_sub(used);
            self.excess = self.excess.saturating_sub(earned(between)) + used.saturating_sub(earned(used));
            self.charged_at = now();
        }
        if self.excess > self.burst && result.is_ok() { Err(self.fault().into()) } else { result }
    }

    #[cold]
    fn fault(&self) -> Fault {
        let percent = units::show_fraction(self.share);
        Fault(format!("its long hooks take more than {percent} of a core (`--policy-limit cpu=PERCENT`)"))
    }
}

impl Policy for Timed {
    fn description(&self) -> &Description {
        self.policy.description()
    }

    fn sha256(&self) -> &str {
        self.policy.sha256()
    }

    fn start(&mut self, now: Nanos, setup: &Setup, actions: &mut Vec<Action>) -> Result<(), StartError> {
        self.run(|policy| policy.start(now, setup, actions))
    }

    fn call(&mut self, now: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        self.run(|policy| policy.call(now, hook, actions))
    }

    fn save(&mut self, now: Nanos) -> Result<Vec<u8>, Fault> {
        self.run(|policy| policy.save(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its one working hook is `save`.
    struct Slow(fn());

    impl Policy for Slow {
        fn description(&self) -> &Description {
            unreachable!()
        }

        fn sha256(&self) -> &str {
            unreachable!()
        }

        fn start(&mut self, _: Nanos, _: &Setup, _: &mut Vec<Action>) -> Result<(), StartError> {
            unreachable!()
        }

        fn call(&mut self, _: Nanos, _: Hook<'_>, _: &mut Vec<Action>) -> Result<bool, Fault> {
            unreachable!()
        }

        fn save(&mut self, _: Nanos) -> Result<Vec<u8>, Fault> {
            self.0();
            Ok(Vec::new())
        }
    }

    fn burn() {
        let end = thread_time() + 60 * MILLISECOND;
        while thread_time() < end {}
    }

    fn timed(hook: fn(), share: f64) -> Timed {
        Timed::new(Box::new(Slow(hook)), share, 20 * MILLISECOND)
    }

    #[test]
    fn a_policy_past_its_share_is_never_run_again() {
        let mut policy = timed(burn, 0.5);
        assert!(policy.save(0).unwrap_err().0.contains("50% of a core"));
        assert!(policy.call(0, Hook::Timer(0), &mut Vec::new()).is_err());
        assert!(timed(burn, 1.0).save(0).is_ok());
    }

    #[test]
    fn a_hook_whose_thread_was_not_running_costs_nothing() {
        assert!(timed(|| std::thread::sleep(std::time::Duration::from_millis(60)), 0.0).save(0).is_ok());
    }
}
