//! Flags that several subcommands share.

use std::env;
use std::ops::RangeInclusive;

use anyhow::Context;
use cugate_core::units::{self, ValueError};
use cugate_core::{Nanos, Pairs, Rules};
use cugate_ipc::variables;
use cugate_wasm::{Limits, Loader};

/// This program, even once an upgrade has removed or replaced its file.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

/// The pairs in a variable, then those of a flag, which therefore win.
pub fn pairs(variable: &str, flags: &[(String, String)]) -> anyhow::Result<Pairs> {
    let listed = env::var_os(variable).unwrap_or_default();
    let mut pairs = units::pairs(&listed.to_string_lossy()).context(variable.to_owned())?;
    pairs.extend_from_slice(flags);
    Ok(pairs)
}

/// `expected` is the range in words.
pub fn duration_in(typed: &str, range: RangeInclusive<Nanos>, expected: &'static str) -> Result<Nanos, ValueError> {
    Some(units::duration(typed)?).filter(|nanos| range.contains(nanos)).ok_or_else(|| ValueError::new(typed, expected))
}

#[derive(clap::Args, Clone, Default)]
pub struct LoaderArgs {
    /// A limit on the policy: fuel, memory, tables, stack, file-size, compile-time, compile-memory,
    /// log, state, cpu, actions, timers or metrics [env: CUGATE_POLICY_LIMITS]
    #[arg(long, value_name = "KEY=VALUE", value_parser = units::pair)]
    pub policy_limit: Vec<(String, String)>,
    /// Refuse a policy with any other SHA-256
    #[arg(long, value_name = "HEX", env = variables::POLICY_SHA256)]
    pub policy_sha256: Option<String>,
}

impl LoaderArgs {
    pub fn loader(&self) -> anyhow::Result<Loader> {
        self.loader_over(Limits::default())
    }

    /// A limit that these flags do not set comes from `limits`.
    pub fn loader_over(&self, mut limits: Limits) -> anyhow::Result<Loader> {
        for (key, value) in pairs(variables::POLICY_LIMITS, &self.policy_limit)? {
            limits.set(key, value)?;
        }
        Ok(Loader::new(vec![OWN_PROGRAM.into()], limits, self.policy_sha256.clone()))
    }
}

#[derive(clap::Args, Clone, Default)]
pub struct RulesArgs {
    /// The longest that the policy may keep work waiting [default: 5s]
    #[arg(long, value_name = "DURATION", env = variables::MAX_HOLD, value_parser = units::max_hold)]
    pub max_hold: Option<Nanos>,
    /// The least progress that the policy must allow a waiting job, as part of an equal share [default: 1%]
    #[arg(long, value_name = "PERCENT", env = variables::MIN_PROGRESS, value_parser = units::fraction)]
    pub min_progress: Option<f64>,
    /// Let the policy refuse device allocations, which can fail a job
    #[arg(long, env = variables::REFUSE_ALLOCATIONS, value_parser = units::switch)]
    pub refuse_allocations: bool,
    /// The most host memory that the jobs on each GPU may take for swapping [default: what the machine can spare]
    #[arg(long, value_name = "SIZE", env = variables::SWAP_SPACE, value_parser = units::size_with_unit)]
    pub swap_space: Option<u64>,
}

impl RulesArgs {
    pub fn rules(&self, limits: &Limits) -> Rules {
        let usual = limits.rules();
        Rules {
            max_hold: self.max_hold.unwrap_or(usual.max_hold),
            min_progress: self.min_progress.unwrap_or(usual.min_progress),
            refuse_allocations: self.refuse_allocations,
            swap_space: self.swap_space.unwrap_or(usual.swap_space),
            ..usual
        }
    }
}

/// The variables that give another process these rules and limits.
pub fn as_variables(rules: &RulesArgs, loader: &LoaderArgs) -> anyhow::Result<Vec<(&'static str, String)>> {
    let limits = pairs(variables::POLICY_LIMITS, &loader.policy_limit)?;
    let all = [
        (variables::MAX_HOLD, rules.max_hold.map(|nanos| format!("{nanos}ns"))),
        (variables::MIN_PROGRESS, rules.min_progress.map(|fraction| format!("{}%", fraction * 100.0))),
        (variables::REFUSE_ALLOCATIONS, rules.refuse_allocations.then(|| "true".into())),
        (variables::SWAP_SPACE, rules.swap_space.map(|bytes| format!("{bytes}B"))),
        (variables::POLICY_LIMITS, (!limits.is_empty()).then(|| units::join_pairs(limits.iter().map(|(k, v)| (k, v))))),
        (variables::POLICY_SHA256, loader.policy_sha256.clone()),
    ];
    Ok(all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}
