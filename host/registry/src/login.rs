//! The user's credentials for a registry, from Docker's config file and its helpers.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use cugate_core::text;
use docker_credential::CredentialRetrievalError as Failure;
pub use docker_credential::DockerCredential as Credential;

/// They are looked up each time, so that an arbiter notices new ones. An error says why there are none, and repeats
/// nothing that the file or a helper holds.
pub fn find(server: &str, patience: Duration) -> Result<Credential, String> {
    let named = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let path = named.or_else(|| Some(env::home_dir()?.join(".docker"))).unwrap_or_default().join("config.json");
    let shown = text::path(&path);
    let config = fs::read_to_string(&path).map_err(|cause| format!("cannot read {shown}: {cause}"))?;
    let ((sender, receiver), server) = (mpsc::channel(), server.to_owned());
    let ask = move || {
        let config = config.trim_start_matches('\u{feff}').as_bytes();
        let _ = sender.send(docker_credential::get_credential_from_reader(config, &server));
    };
    thread::Builder::new().spawn(ask).map_err(|cause| format!("cannot start a thread: {cause}"))?;
    let answer = receiver.recv_timeout(patience);
    answer.map_err(|_| format!("the credential helper that {shown} names does not answer"))?.map_err(|why| match why {
        Failure::NoCredentialConfigured => format!("{shown} has no credentials for it"),
        Failure::HelperFailure { helper, .. } => format!("{} gave no credentials for it", text::line(&helper)),
        Failure::HelperCommunicationError => format!("the credential helper that {shown} names is not on PATH"),
        Failure::MalformedHelperResponse => format!("the credential helper that {shown} names gave a bad answer"),
        _ => format!("{shown} is malformed"),
    })
}
