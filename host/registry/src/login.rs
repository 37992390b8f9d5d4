//! The user's credentials for a registry, from Docker's config file and its helpers.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, fs, thread};

use cugate_core::text;
use docker_credential::CredentialRetrievalError as Failure;
pub use docker_credential::DockerCredential as Credential;
use serde_json::Value;

/// Helpers that hang cannot be ended, so no more are started once there are this many.
const MOST_HELPERS: usize = 4;

pub struct Login {
    server: String,
    patience: Duration,
    /// Each lookup that is under way holds a clone.
    lookups: Arc<()>,
}

/// Docker takes an empty field for an absent one, and asks its store before the file's own entries.
fn look_up(mut config: Value, server: &str) -> Result<Credential, Failure> {
    fn drop_empty(value: &mut Value) {
        let Some(fields) = value.as_object_mut() else { return };
        fields.retain(|_, field| field != "");
        fields.values_mut().for_each(drop_empty);
    }
    drop_empty(&mut config);
    let ask = |config: &Value| docker_credential::get_credential_from_reader(config.to_string().as_bytes(), server);
    let Some(helper) = config["credHelpers"].get(server).or(config.get("credsStore")) else { return ask(&config) };
    let own_entry = |failure| ask(&serde_json::json!({ "auths": config["auths"] })).map_err(|_| failure);
    ask(&serde_json::json!({ "credsStore": helper })).or_else(own_entry)
}

impl Login {
    pub fn new(server: &str, patience: Duration) -> Self {
        Self { server: server.into(), patience, lookups: Arc::default() }
    }

    /// They are looked up each time, so that an arbiter notices new ones. An error says why there are none, and
    /// repeats nothing that the file or a helper holds.
    pub fn find(&self) -> Result<Credential, String> {
        let named = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let path = named.or_else(|| Some(env::home_dir()?.join(".docker"))).unwrap_or_default().join("config.json");
        let shown = text::path(&path);
        let config = fs::read_to_string(&path).map_err(|cause| format!("cannot read {shown}: {cause}"))?;
        let config = serde_json::from_str(config.trim_start_matches('\u{feff}')).unwrap_or_default();
        let ((sender, receiver), server, held) = (mpsc::channel(), self.server.clone(), self.lookups.clone());
        let ask = move || drop((sender.send(look_up(config, &server)), held));
        let asking = (Arc::strong_count(&self.lookups) <= MOST_HELPERS + 1).then(|| thread::Builder::new().spawn(ask));
        asking.transpose().map_err(|cause| format!("cannot start a thread: {cause}"))?;
        let helper = format!("the credential helper that {shown} names");
        let answer = receiver.recv_timeout(self.patience).map_err(|_| format!("{helper} does not answer"))?;
        answer.map_err(|why| match why {
            Failure::NoCredentialConfigured => format!("{shown} has no credentials for it"),
            Failure::HelperFailure { helper, .. } => format!("{} gave no credentials for it", text::line(&helper)),
            Failure::HelperCommunicationError => format!("{helper} is not on PATH"),
            Failure::MalformedHelperResponse => format!("{helper} gave a bad answer"),
            _ => format!("{shown} is malformed"),
        })
    }
}
