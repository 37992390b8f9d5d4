//! The languages that a project can be in.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use include_dir::Dir;

use super::unit_tests::Runner;
use super::{Files, c, cpp, go, js, python, rust, zig};
use crate::metadata::Metadata;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Language {
    #[value(alias = "rs")]
    Rust,
    C,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "golang")]
    Go,
    #[value(aliases = ["c++", "cxx"])]
    Cpp,
    Zig,
}

/// All that differs between languages.
pub struct Toolchain {
    pub name: &'static str,
    /// A folder with this file is a project in this language.
    pub marker: &'static str,
    /// The file that holds the policy.
    pub source: &'static str,
    pub template: Dir<'static>,
    /// The file that has the project's version, authors and the like, and what reads that file.
    pub manifest: (&'static str, fn(&Path) -> Result<Metadata>),
    /// Paths under `sdk/`, and their contents.
    pub sdk: fn() -> Files,
    /// The program that builds, or an error that says how to install it.
    pub find: fn() -> Result<PathBuf>,
    /// Writes the bindings for a project into an empty folder.
    pub bind: Option<fn(project: &Path, bindings: &Path) -> Result<()>>,
    pub compile: fn(program: &Path, project: &Path, output: &Path) -> Result<()>,
    pub runner: Runner,
}

impl Language {
    pub(super) fn toolchain(self) -> &'static Toolchain {
        match self {
            Self::Rust => &rust::TOOLCHAIN,
            Self::C => &c::TOOLCHAIN,
            Self::Python => &python::TOOLCHAIN,
            Self::Js => &js::TOOLCHAIN,
            Self::Go => &go::TOOLCHAIN,
            Self::Cpp => &cpp::TOOLCHAIN,
            Self::Zig => &zig::TOOLCHAIN,
        }
    }

    pub fn name(self) -> &'static str {
        self.toolchain().name
    }

    /// The program that builds this language. The error has the command that installs what is missing.
    pub fn find_toolchain(self) -> Result<PathBuf> {
        (self.toolchain().find)()
    }
}
