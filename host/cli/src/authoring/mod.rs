//! Policy projects: what they hold, and how each language's toolchain turns one into a component.

mod c;
mod cpp;
mod go;
mod js;
mod language;
mod manifest;
mod python;
mod rust;
mod tool;
mod unit_tests;
mod zig;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use cugate_core::{remedy, text};
use include_dir::{Dir, DirEntry, include_dir};
use wit_bindgen_core::wit_parser::{Resolve, WorldId};

pub use self::language::Language;
use self::language::Toolchain;
pub use self::unit_tests::UnitTests;
use crate::metadata::Metadata;

/// The folder of a project that holds the SDK, the interface and the bindings.
const SDK: &str = "sdk";
const WIT: &str = include_str!("../../../../wit/scheduler.wit");
const WIT_FILE: &str = "sdk/wit/scheduler.wit";
const BINDINGS: &str = "sdk/bindings";

pub const OUTPUT: &str = "policy.wasm";
/// The folder of a project that holds its scenarios.
pub const SCENARIOS: &str = "scenarios";
pub const RECORDINGS: &str = "recordings";

static FIRST_SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../policies/templates/scenarios");

type Files = Vec<(PathBuf, &'static [u8])>;

pub struct Project {
    /// Absolute.
    pub folder: PathBuf,
    pub language: Language,
}

impl Project {
    /// Writes the template into a folder that is new or empty.
    pub fn create(folder: &Path, name: &str, language: Language) -> Result<Self> {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot make the folder {folder:?}; choose another name"))?;
        if fs::read_dir(folder)?.any(|entry| entry.is_ok_and(|entry| entry.file_name() != ".git")) {
            bail!("{folder:?} exists and is not empty; choose another name");
        }
        let toolchain = language.toolchain();
        let mut template = files(&toolchain.template);
        let readme = include_str!("../../../../policies/templates/README.md");
        let readme = readme.replace("SOURCE", toolchain.source).replace("RUNNER", toolchain.runner.command);
        template.push(("README.md".into(), readme.as_bytes()));
        template.push((".gitignore".into(), b"/policy.wasm\n/target/\n__pycache__/\n/.zig-cache/\n/zig-out/\n"));
        template
            .extend(files(&FIRST_SCENARIOS).into_iter().map(|(path, text)| (Path::new(SCENARIOS).join(path), text)));
        for (path, contents) in template {
            let text = str::from_utf8(contents)?.replace("my-policy", name);
            write_if_absent(&folder.join(path), text.as_bytes())?;
        }
        Ok(Self { folder: folder.canonicalize()?, language })
    }

    pub fn open(folder: &Path) -> Result<Self> {
        const REMEDY: &str = "give the folder of a policy, or start one with `cugate policy new NAME --lang rust`";
        if !folder.is_dir() {
            bail!("{folder:?} is not a folder; {REMEDY}");
        }
        let all = Language::value_variants();
        let found: Vec<_> = all.iter().copied().filter(|l| folder.join(l.toolchain().marker).is_file()).collect();
        let markers = |of: &[Language]| of.iter().map(|l| l.toolchain().marker).collect::<Vec<_>>().join(", ");
        match found[..] {
            [language] => Ok(Self { folder: folder.canonicalize()?, language }),
            [] => bail!("{folder:?} has none of {}; {REMEDY}", markers(all)),
            _ => bail!("{folder:?} is in more than one language ({}); give each its own folder", markers(&found)),
        }
    }

    pub fn source(&self) -> &'static str {
        self.language.toolchain().source
    }

    /// Writes whatever is missing of the SDK, the interface and the bindings.
    pub fn complete(&self) -> Result<()> {
        let toolchain = self.language.toolchain();
        write_if_absent(&self.folder.join(WIT_FILE), WIT.as_bytes())?;
        let (sdk, folder) = ((toolchain.sdk)(), self.folder.join(SDK));
        // The files that another release's SDK lacks would not fit it.
        let is_ours = fs::read(self.folder.join(WIT_FILE)).is_ok_and(|wit| wit == WIT.as_bytes());
        if is_ours || !sdk.iter().any(|(path, _)| folder.join(path).exists()) {
            sdk.iter().try_for_each(|(path, contents)| write_if_absent(&folder.join(path), contents))?;
        }
        let bindings = self.folder.join(BINDINGS);
        if let Some(bind) = toolchain.bind.filter(|_| !bindings.exists()) {
            let scratch = tempfile::tempdir_in(folder)?;
            let fresh = scratch.path().join("bindings");
            fs::create_dir(&fresh)?;
            bind(&self.folder, &fresh)?;
            fs::rename(fresh, bindings)?;
        }
        Ok(())
    }

    /// Writes the component to `output`, which is absolute. The toolchain's messages go to standard error.
    pub fn compile(&self, output: &Path) -> Result<()> {
        let program = self.language.find_toolchain()?;
        self.complete()?;
        (self.language.toolchain().compile)(&program, &self.folder, output)
    }

    /// The component with what the project's manifest says of it. A fault in that stops no build.
    pub fn label(&self, component: &[u8]) -> Result<Vec<u8>> {
        let (file, read) = self.language.toolchain().manifest;
        let complain = |error: anyhow::Error| cugate_quiet::say(text::block(&format!("{file}: {error:#}")));
        let path = self.folder.join(file);
        let read = || read(&path).context("it cannot be read, so the policy goes without its version and the like");
        let metadata = path.exists().then(read).and_then(|read| read.map_err(complain).ok()).unwrap_or_default();
        Metadata { language: Some(self.language.name().into()), ..metadata }.embed(component, complain)
    }

    /// Whether a change to this file calls for a build. What a build itself writes never does.
    pub fn is_source(&self, path: &Path) -> bool {
        let Ok(within) = path.strip_prefix(&self.folder) else { return false };
        let kinds = ["rs", "toml", "c", "h", "py", "js", "mjs", "go", "mod", "cpp", "cc", "hpp", "zig", "zon"];
        let is_code = within.extension().is_some_and(|kind| kinds.iter().any(|known| kind == *known));
        let is_for_testing =
            [SCENARIOS, RECORDINGS].iter().any(|it| within.starts_with(it)) || unit_tests::is_test(within);
        is_own(within) && !is_for_testing && (is_code || within == self.language.toolchain().manifest.0)
    }
}

/// Whether a path within a project is its author's, and not the SDK's or a tool's.
fn is_own(within: &Path) -> bool {
    let others = [SDK, "target", "node_modules"];
    !within.iter().any(|part| others.iter().any(|other| part == *other) || part.as_encoded_bytes()[0] == b'.')
}

/// The project's interface, and its [`world`] there.
fn interface(project: &Path) -> Result<(Resolve, WorldId)> {
    let mut resolve = Resolve::default();
    let package = resolve.push_file(project.join(WIT_FILE))?;
    let world = resolve.select_world(&[package], Some(world(project)?))?;
    Ok((resolve, world))
}

/// A project keeps the interface and the SDK of the release that made it, and so is built for that release's world.
fn world(project: &Path) -> Result<&'static str> {
    let wit = fs::read_to_string(project.join(WIT_FILE))
        .with_context(|| format!("cannot read {WIT_FILE}; delete it to get a new one"))?;
    let worlds = ["informed-policy", "swapping-policy"];
    Ok(worlds.into_iter().find(|world| wit.contains(&format!("world {world}"))).unwrap_or("policy"))
}

/// Every file of an embedded folder, less the caches that Python leaves.
fn files(folder: &'static Dir<'static>) -> Files {
    let kept = |entry: &&DirEntry| !entry.path().ends_with("__pycache__");
    let below = |entry: &'static DirEntry<'static>| match entry {
        DirEntry::Dir(folder) => files(folder),
        DirEntry::File(file) => vec![(file.path().to_owned(), file.contents())],
    };
    folder.entries().iter().filter(kept).flat_map(below).collect()
}

fn write_if_absent(path: &Path, contents: &[u8]) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.map_err(|cause| {
        // A part of it would pass for the whole in the next build.
        let _ = fs::remove_file(path);
        let remedy = remedy::for_write(&cause, "the project needs a folder that you may write to");
        anyhow!("cannot write {path:?}: {cause}; {remedy}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_from_before_swapping_still_gets_its_bindings() {
        let folder = tempfile::tempdir().unwrap();
        let project = Project::create(folder.path(), "old", Language::C).unwrap();
        let (before, after) = (WIT.find("world informed-policy").unwrap(), WIT.find("world policy").unwrap());
        write_if_absent(&folder.path().join(WIT_FILE), [&WIT[..before], &WIT[after..]].concat().as_bytes()).unwrap();
        project.complete().unwrap();
        let header = fs::read_to_string(folder.path().join(BINDINGS).join("cugate.h")).unwrap();
        assert!(header.contains("cugate_host_release") && !header.contains("cugate_residency_evict"));
    }

    #[test]
    fn the_sdk_of_another_release_gains_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let project = Project::create(folder.path(), "old", Language::C).unwrap();
        project.complete().unwrap();
        let newer = folder.path().join("sdk/parse.c");
        for (wit, is_written) in [(WIT.to_owned(), true), (WIT.replace("informed-policy", "other"), false)] {
            fs::write(folder.path().join(WIT_FILE), wit).unwrap();
            fs::remove_file(&newer).unwrap();
            project.complete().unwrap();
            assert_eq!(newer.exists(), is_written);
        }
    }
}
