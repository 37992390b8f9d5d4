//! `cugate policy history`.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, bail};
use cugate_arbiter::Stored;
use cugate_core::text;
use cugate_ipc::control::{self, Error};
use cugate_ipc::history::Term;
use cugate_ipc::message::{Command, Reply};
use cugate_ipc::runtime::Runtime;

use crate::{json, names, table, terms};

/// List each change of the arbiter's policy, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate policy history")]
pub struct Args {
    /// Print everything, as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::from_environment();
    let history = match control::send(&runtime, Command::History) {
        Ok(Reply::History(history)) => history,
        Ok(_) => bail!("the arbiter did not answer as expected; restart it"),
        Err(error @ Error::NotRunning(_)) => {
            let unreadable = || format!("cannot read the history in {}", text::path(&runtime.path));
            let history = Stored::read(&runtime.path).with_context(unreadable)?.history.terms().to_vec();
            if history.is_empty() { return Err(error.into()) } else { history }
        }
        Err(error) => return Err(error.into()),
    };
    let header = ["NO.", "WHEN", "BY", "HOW", "POLICY", "SHA256", "FROM", "SETTINGS", "END"];
    let shown = match args.json {
        true => json::pretty(&serde_json::json!({ "version": 1, "history": history }))?,
        false => table::render(&header, |index| index == 0, history.iter().map(row)),
    };
    writeln!(std::io::stdout(), "{shown}")?;
    Ok(ExitCode::SUCCESS)
}

fn row(term: &Term) -> [String; 9] {
    let pin = if term.pinned { " pinned" } else { "" };
    let end = terms::ending(term);
    [
        term.number.to_string(),
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(term.began.min(u32::MAX.into())))
            .to_string(),
        term.user.map_or("-".into(), names::of_user),
        term.cause.name().into(),
        term.name.clone(),
        format!("{:.12}{pin}", term.sha256),
        if term.source.contains('/') { term.source.clone() } else { "bundled".into() },
        if term.settings.is_empty() { "-".into() } else { terms::settings(term) },
        text::clip(end.lines().next().unwrap_or_default(), 160).into(),
    ]
}
