//! `cugate policy inspect`: what a policy says of itself, and what it is able to do.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;
use cugate_core::{Policy, Setting};
use cugate_ipc::history::Provenance;
use cugate_wasm::{Inspection, Source};
use serde::Serialize;

use crate::metadata::Metadata;
use crate::options::LoaderArgs;
use crate::remote::{Found, PullArgs, provenance};
use crate::{json, table, terms};

/// Show what a policy is, who made it, and what it is able to do
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate policy inspect oci://registry.example/team/mine:1.0")]
pub struct Args {
    /// A bundled policy, a .wasm file or an oci:// reference
    #[arg(value_name = "NAME|FILE|REF")]
    policy: String,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    loader: LoaderArgs,
    #[command(flatten)]
    pull: PullArgs,
}

#[derive(Clone, Copy, Serialize)]
struct Ability {
    key: &'static str,
    /// Follows "can" or "cannot".
    about: &'static str,
}

/// These go by what the component imports and exports, which it cannot get round, and not by what it claims.
fn abilities(it: &Inspection) -> [(bool, Ability); 10] {
    let calls = |names: &[&str]| it.calls.iter().any(|call| names.contains(&call.as_str()));
    let exports = |interface: &str| it.exports.iter().any(|name| name.contains(&format!("/{interface}@")));
    let schedules = calls(&["set-job-mode", "set-queue-mode"]);
    [
        (schedules, "delay-work", "delay GPU work, within the watchdog's bounds"),
        (schedules && calls(&["launch-name"]), "read-kernel-names", "read the names of kernels"),
        (exports("request-hooks"), "see-requests", "see the names and deadlines of requests"),
        (it.imports.iter().any(|name| name.contains("/tenants@")), "see-tenants", "see each job's tenant"),
        (it.memory || it.residency, "see-memory", "see how much device memory each job holds"),
        (
            it.memory,
            "refuse-allocations",
            "refuse allocations, if it is written to and the operator gives --refuse-allocations",
        ),
        (calls(&["evict"]), "evict", "evict jobs that were started with --swappable"),
        (calls(&["manage"]), "wait-for-room", "keep swappable jobs waiting for room on the card"),
        (calls(&["set-metric"]), "publish-metrics", "publish metrics"),
        (it.state, "keep-state", "hand state to its next version"),
    ]
    .map(|(has, key, about)| (has, Ability { key, about }))
}

#[derive(Serialize)]
struct Report {
    name: String,
    #[serde(flatten)]
    metadata: Metadata,
    size_bytes: u64,
    /// Of the component. A registry's digest is of the manifest.
    sha256: String,
    provenance: Option<Provenance>,
    interface: String,
    settings: Vec<Setting>,
    can: Vec<Ability>,
    cannot: Vec<Ability>,
    imports: Vec<String>,
    exports: Vec<String>,
}

impl Report {
    fn of(Found { policy, content, source, pulled }: Found) -> Self {
        let (own, inspection, mut metadata) = (policy.description(), policy.inspect(), Metadata::read(&content));
        metadata.description = metadata.description.or(Some(own.about.clone())).filter(|text| !text.is_empty());
        // These are not in a bundled policy's bytes, so that a release which leaves its code alone keeps its hash.
        if let Source::Bundled(_) = source {
            metadata.version = Some(env!("CARGO_PKG_VERSION").into());
            metadata.license = Some(env!("CARGO_PKG_LICENSE").into());
        }
        let those = |wanted| abilities(inspection).into_iter().filter(move |(has, _)| *has == wanted).map(|it| it.1);
        Self {
            name: own.name.clone(),
            metadata,
            size_bytes: content.len() as u64,
            sha256: policy.sha256().into(),
            provenance: pulled.as_ref().map(provenance),
            interface: inspection.interface.clone(),
            settings: own.settings.clone(),
            can: those(true).collect(),
            cannot: those(false).collect(),
            imports: inspection.imports.clone(),
            exports: inspection.exports.clone(),
        }
    }

    fn describe(self) -> String {
        const NEVER: &str = "read or change a program's data, or reach files or the network";
        let Metadata { package, description, version, authors, license, source, homepage, language } = self.metadata;
        let stated = |text: Option<String>| vec![text.unwrap_or("-".into())];
        let in_words = |abilities: &[Ability]| abilities.iter().map(|it| it.about.to_owned()).collect::<Vec<_>>();
        let pulled = self.provenance.map(|it| format!("{}, {}", it.digest, terms::signers(&it.signed_by)));
        let settings = self.settings.iter().map(|it| format!("{}={}  {}", it.key, it.fallback, it.about));
        let fields = [
            ("name", vec![self.name]),
            ("package", package.into_iter().collect()),
            ("description", stated(description)),
            ("version", stated(version)),
            ("authors", stated(authors)),
            ("licence", stated(license)),
            ("source", stated(source)),
            ("homepage", homepage.into_iter().collect()),
            ("language", stated(language)),
            ("size", vec![ByteSize(self.size_bytes).to_string()]),
            ("sha256", vec![self.sha256]),
            ("digest", pulled.into_iter().collect()),
            ("interface", vec![format!("cugate:scheduler@{}", self.interface)]),
            ("settings", settings.collect()),
            ("can", in_words(&self.can)),
            ("cannot", [in_words(&self.cannot), vec![NEVER.into()]].concat()),
        ];
        let rows = fields.into_iter().flat_map(|(title, lines)| {
            std::iter::once(title).chain(std::iter::repeat("")).zip(lines).map(|(title, line)| [title.into(), line])
        });
        table::render(&[], |_| false, rows)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.pull.check_applies([&*args.policy])?;
    let report = Report::of(args.pull.load(&args.loader.loader()?, &args.policy)?);
    let shown = match args.json {
        true => json::pretty(&serde_json::json!({ "version": 1, "policy": report }))?,
        false => report.describe(),
    };
    writeln!(std::io::stdout(), "{shown}")?;
    Ok(ExitCode::SUCCESS)
}
