//! The layout of a scenario file. docs/scenarios.md describes every key.

use std::collections::BTreeMap;

use cugate_core::{LaunchKind, Placement};
use serde::Deserialize;
use toml::Spanned;

use super::distribution::Varying;
use super::value::{Gpus, Rate, Size, Span, Text, Time, Whole};

pub const VERSION: i64 = 1;
pub const MOST_GPUS: i64 = 16;
pub const MOST_LAUNCHES: i64 = 1_000_000;

type Int = Whole<{ i32::MIN as i64 }, { i32::MAX as i64 }>;
pub type Table = BTreeMap<String, Spanned<Text>>;

/// Read first, so that a file from a later release is named as such whatever else it holds.
#[derive(Deserialize)]
pub struct Header {
    pub version: Option<Spanned<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct File {
    #[serde(rename = "version")]
    _version: Text,
    #[serde(default)]
    pub about: Text,
    pub duration: Option<Spanned<Time>>,
    pub placement: Option<Spanned<Placement>>,
    #[serde(default)]
    pub seed: Whole<0, { i64::MAX }>,
    #[serde(default, alias = "reload_at")]
    pub reload_at: Vec<Time>,
    #[serde(default)]
    pub gpu: Gpu,
    #[serde(default)]
    pub settings: Table,
    #[serde(default)]
    pub expect: Table,
    #[serde(default)]
    pub job: Vec<Spanned<Job>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Gpu {
    pub slice: Option<Span>,
    pub switch: Option<Time>,
    #[serde(default)]
    pub mps: bool,
    pub memory: Option<Size>,
    #[serde(alias = "move_rate")]
    pub move_rate: Option<Size>,
    #[serde(default)]
    pub count: Whole<1, MOST_GPUS>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub name: Spanned<Text>,
    pub priority: Option<Spanned<Text>>,
    pub weight: Option<Spanned<Text>>,
    #[serde(default)]
    pub labels: Table,
    pub user: Option<Spanned<Text>>,
    pub tenant: Option<Spanned<Text>>,
    #[serde(default)]
    pub count: Whole<1, 4096>,
    #[serde(default)]
    pub processes: Whole<1, 64>,
    #[serde(alias = "gpu")]
    pub gpus: Option<Spanned<Gpus>>,
    #[serde(default)]
    pub start: Time,
    pub stop: Option<Spanned<Time>>,
    pub memory: Option<Spanned<Size>>,
    pub swappable: Option<Spanned<bool>>,
    #[serde(default)]
    pub change: Vec<Change>,
    #[serde(default)]
    pub expect: Table,
    #[serde(default)]
    pub stream: Vec<Spanned<Stream>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    pub at: Time,
    pub tenant: Option<Spanned<Text>>,
    pub priority: Option<Spanned<Text>>,
    pub weight: Option<Spanned<Text>>,
    #[serde(default)]
    pub labels: Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Stream {
    pub name: Option<Spanned<Text>>,
    #[serde(alias = "cuda_priority")]
    pub cuda_priority: Option<Int>,
    pub rate: Option<Rate>,
    pub period: Option<Spanned<Span>>,
    pub burst: Option<Spanned<Varying<Whole<1, 10_000>>>>,
    pub surge: Option<Spanned<Surge>>,
    pub pause: Option<Time>,
    #[serde(default)]
    pub rounds: Varying<Whole<1, MOST_LAUNCHES>>,
    pub deadline: Option<Span>,
    #[serde(default)]
    pub hints: bool,
    pub requests: Option<Spanned<bool>>,
    #[serde(alias = "waits_for")]
    pub waits_for: Option<Spanned<Text>>,
    #[serde(default)]
    pub shuffle: bool,
    #[serde(default)]
    pub graph: bool,
    pub work: Spanned<Vec<Launches>>,
    #[serde(default)]
    pub expect: Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Surge {
    pub every: Span,
    pub lasts: Span,
    pub rate: Rate,
}

impl Stream {
    pub fn name(&self) -> &str {
        self.name.as_ref().map_or("", |name| &name.get_ref().0)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Launches {
    pub time: Varying<Span>,
    #[serde(default)]
    pub count: Whole<1, MOST_LAUNCHES>,
    #[serde(default)]
    pub kind: LaunchKind,
    pub name: Option<Text>,
    pub cpu: Option<Span>,
    #[serde(default)]
    pub programmatic: bool,
    pub blocks: Option<Whole<1, { i32::MAX as i64 }>>,
    pub threads: Option<Whole<1, 1024>>,
    #[serde(default, alias = "shared_memory")]
    pub shared_memory: Whole<0, { 1 << 20 }>,
    pub registers: Option<Whole<1, 255>>,
}
