//! `cugate policy new`: starts a policy project from a template.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use cugate_core::text;

use crate::authoring::{Language, Project};

/// Start a policy of your own, from a small one that works
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate policy new mine --lang python\n  cugate policy build mine")]
pub struct Args {
    /// The folder to make. Its last part names the policy
    name: PathBuf,
    /// The language to write it in
    #[arg(long, value_enum, ignore_case = true, default_value = "rust")]
    lang: Language,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let folder = std::path::absolute(&args.name)?;
    let name = folder.file_name().and_then(|name| policy_name(&name.to_string_lossy()));
    let name = name.with_context(|| format!("{:?} gives no name; use letters or digits, as in `mine`", args.name))?;
    let project = Project::create(&args.name, &name, args.lang)?;
    let completed = project.complete();
    println!("{}", text::path(args.name.join(project.source())));
    eprintln!("cugate: started the {} policy {name}; README.md beside it has the next steps", args.lang.name());
    // A missing toolchain is not an error here, since the first build writes whatever is still missing.
    if let Err(error) = args.lang.find_toolchain().and(completed) {
        eprintln!("cugate: before you build it: {error:#}");
    }
    Ok(ExitCode::SUCCESS)
}

/// The folder's name as words that can stand in any language's source, and in a package's name.
fn policy_name(folder: &str) -> Option<String> {
    let words = folder.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    Some(words.collect::<Vec<_>>().join("-")).filter(|name| !name.is_empty())
}
