//! `cugate policy push` and `pull`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use cugate_core::{Policy, text};
use cugate_quiet::say;
use cugate_registry::Cover;
use cugate_wasm::registry_path;

use crate::metadata::Metadata;
use crate::options::LoaderArgs;
use crate::output::POLICY;
use crate::remote::{self, Found, NetworkArgs};
use crate::terms;

/// Put a policy into an OCI registry, and print its reference by digest
///
/// Credentials come from `docker login`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate policy push mine/policy.wasm oci://registry.example/team/mine:1.0")]
pub struct PushArgs {
    /// A .wasm file or a bundled policy. It must load
    #[arg(value_name = "FILE")]
    policy: String,
    /// Where to, as oci://HOST/REPOSITORY:TAG
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    loader: LoaderArgs,
    #[command(flatten)]
    network: NetworkArgs,
}

/// Save a policy from an OCI registry as a file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate policy pull oci://registry.example/team/mine:1.0 --output mine.wasm")]
pub struct PullArgs {
    /// oci://HOST/REPOSITORY, with :TAG or @DIGEST
    #[arg(value_name = "REF")]
    reference: String,
    /// The file to write, or - for standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    loader: LoaderArgs,
    #[command(flatten)]
    pull: remote::PullArgs,
}

fn cover(Found { policy, content, .. }: &Found) -> Cover {
    let (Metadata { description, version, authors, license, source, homepage, .. }, own) =
        (Metadata::read(content), policy.description());
    let annotations = [
        ("title", Some(own.name.clone())),
        ("description", description.or(Some(own.about.clone()))),
        ("version", version),
        ("authors", authors),
        ("licenses", license),
        ("source", source),
        ("url", homepage),
    ];
    let annotations =
        annotations.into_iter().filter_map(|(key, value)| Some((key, value.filter(|it| !it.is_empty())?)));
    let (imports, exports) = (policy.inspect().imports.clone(), policy.inspect().exports.clone());
    Cover { imports, exports, annotations: annotations.collect() }
}

pub fn push(args: PushArgs) -> Result<ExitCode> {
    ensure!(registry_path(&args.policy).is_none(), "the file comes first: `cugate policy push FILE REF`");
    let mut repository = args.network.open(&args.reference)?;
    let found = remote::PullArgs::default().load(&args.loader.loader()?, &args.policy)?;
    let (pushed, reference) =
        (cugate_registry::push(&mut repository, &found.content, cover(&found)), repository.reference());
    let digest = pushed.with_context(|| format!("cannot push to {reference}"))?;
    let (name, size) = (text::line(&found.policy.description().name), ByteSize(found.content.len() as u64));
    say(format_args!("pushed {name} ({size}) to {reference}"));
    writeln!(std::io::stdout(), "{}", reference.at(&digest))?;
    Ok(ExitCode::SUCCESS)
}

pub fn pull(args: PullArgs) -> Result<ExitCode> {
    let loader = args.loader.loader()?;
    let mut remote = args.pull.open(&args.reference, loader.limits.file_size)?;
    let (pulled, content) = remote.pull()?;
    loader.check(&content).with_context(|| format!("cannot use {}", remote.reference()))?;
    remote.remember(&pulled);
    POLICY.replace(if args.output == *"-" { "/dev/stdout".as_ref() } else { &args.output }, &content)?;
    let (reference, size) = (remote.reference().at(&pulled.digest), ByteSize(content.len() as u64));
    say(format_args!("pulled {reference} ({size}, {})", terms::signers(&pulled.signed_by)));
    Ok(ExitCode::SUCCESS)
}
