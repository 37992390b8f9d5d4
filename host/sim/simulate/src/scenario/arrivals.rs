//! When a thread's requests arrive.

use cugate_core::Nanos;
use fastrand::Rng;

use super::Program;
use super::distribution::exponential;

#[derive(Clone, Copy, Debug, Default)]
pub enum Arrivals {
    #[default]
    BackToBack,
    Poisson {
        mean: f64,
    },
    /// Poisson, at the `high` rate for the first part of each period. Rates are for a nanosecond.
    Surging {
        every: Nanos,
        lasts: Nanos,
        usual: f64,
        high: f64,
    },
    Periodic(Nanos),
    /// At the times of the rounds, which start again after this long.
    Recorded {
        span: Nanos,
    },
}

/// The arrivals of one thread, which come whether or not it keeps up.
pub struct Arriving {
    random: Rng,
    pub origin: Nanos,
    /// When the present request arrived, or will.
    pub at: Nanos,
    /// How many more arrive with it.
    together: u64,
    /// The sum of the gaps so far, at a rate of 1.
    drawn: f64,
}

impl Arriving {
    pub fn new(origin: Nanos, seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), origin, at: origin, together: 0, drawn: 0.0 }
    }

    /// Moves on to the next request. The thread has done so many `rounds`, and can take it once it is `free`.
    pub fn advance(&mut self, program: &Program, rounds: u64, free: Nanos) {
        if self.together > 0 {
            self.together -= 1;
            return;
        }
        self.together = program.burst.draw(&mut self.random) - 1;
        self.at = match program.arrivals {
            Arrivals::BackToBack => free,
            Arrivals::Poisson { mean } => self.at + (mean * exponential(&mut self.random)) as Nanos,
            Arrivals::Surging { every, lasts, usual, high } => {
                self.drawn += exponential(&mut self.random);
                let in_surge = high * lasts as f64;
                let in_period = in_surge + usual * (every - lasts) as f64;
                let (periods, rest) = (self.drawn.div_euclid(in_period), self.drawn.rem_euclid(in_period));
                let offset = if rest < in_surge { rest / high } else { lasts as f64 + (rest - in_surge) / usual };
                // The bound is far past any run, and leaves room for sums.
                self.origin + ((periods * every as f64 + offset) as Nanos).min(Nanos::MAX / 2)
            }
            Arrivals::Periodic(period) => self.at + if rounds == 0 { 0 } else { period },
            Arrivals::Recorded { span } => {
                let count = program.rounds.len() as u64;
                self.origin + rounds / count * span + program.rounds[(rounds % count) as usize].at
            }
        };
    }

    /// Passes over the requests whose deadline has gone by, and gives their number.
    pub fn skip_overdue(&mut self, program: &Program, now: Nanos) -> u64 {
        let mut overdue = 0;
        while program.deadline.is_some_and(|deadline| self.at + deadline < now) {
            overdue += 1 + std::mem::take(&mut self.together);
            self.advance(program, overdue, now);
        }
        overdue
    }
}
