//! `cugate policy sign` and `verify`.

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use cugate_quiet::say;
use cugate_registry::{Digest, PrivateKey};

use crate::remote::{NetworkArgs, read_keys};
use crate::terms;

/// Sign a policy in its registry, as cosign does, with no outside service
///
/// The key is one from `cosign generate-key-pair`, whose password is asked for or taken from
/// COSIGN_PASSWORD, or an unencrypted one from OpenSSL. Give the digest that `push` printed, since
/// a tag may have been moved.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate policy sign \"$(cugate policy push policy.wasm $TAG)\" --key cosign.key")]
pub struct SignArgs {
    /// oci://HOST/REPOSITORY, with @DIGEST or :TAG
    #[arg(value_name = "REF")]
    reference: String,
    /// The private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    network: NetworkArgs,
}

/// Check a policy's signature, and print its reference by digest
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 unless the key has signed it.\n\n\
    Example:\n  cugate policy verify oci://registry.example/team/mine:1.0 --key cosign.pub")]
pub struct VerifyArgs {
    /// oci://HOST/REPOSITORY, with :TAG or @DIGEST
    #[arg(value_name = "REF")]
    reference: String,
    /// The public key; if repeated, any of them
    #[arg(long, alias = "verify-key", value_name = "FILE", required = true)]
    key: Vec<PathBuf>,
    #[command(flatten)]
    network: NetworkArgs,
}

fn password() -> Result<String, String> {
    let asked = |_| rpassword::prompt_password("The key's password: ");
    let unasked = |_| "it needs a password, and there is no terminal to ask at; set COSIGN_PASSWORD".into();
    env::var("COSIGN_PASSWORD").or_else(asked).map_err(unasked)
}

pub fn sign(args: SignArgs) -> Result<ExitCode> {
    let (mut repository, key) = (args.network.open(&args.reference)?, PrivateKey::read(&args.key, password)?);
    let reference = repository.reference().clone();
    let failed = || format!("cannot sign {reference}");
    let manifest = cugate_registry::find(&mut repository).with_context(failed)?;
    let is_new = cugate_registry::sign(&mut repository, &manifest, &key).with_context(failed)?;
    let when = if is_new { "is now" } else { "was already" };
    say(format_args!("{reference} {when} {}", terms::signers(&[key.public.fingerprint()])));
    writeln!(std::io::stdout(), "{}", reference.at(&Digest::of(&manifest)))?;
    Ok(ExitCode::SUCCESS)
}

pub fn verify(args: VerifyArgs) -> Result<ExitCode> {
    let (mut repository, keys) = (args.network.open(&args.reference)?, read_keys(&args.key)?);
    let reference = repository.reference().clone();
    let failed = || format!("cannot verify {reference}");
    let digest = Digest::of(&cugate_registry::find(&mut repository).with_context(failed)?);
    let signed_by = cugate_registry::verify(&mut repository, &digest, &[keys]).with_context(failed)?;
    say(format_args!("{reference} is {}", terms::signers(&signed_by)));
    writeln!(std::io::stdout(), "{}", reference.at(&digest))?;
    Ok(ExitCode::SUCCESS)
}
