//! A project's unit tests, which run natively under its language's usual runner.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Project, is_own, tool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitTests {
    Passed,
    /// Tests that do not compile count too.
    Failed,
    /// The project has none, so nothing was run.
    Absent,
}

pub struct Runner {
    /// The command line, as a person types it.
    pub command: &'static str,
    /// The program that its first word stands for, or an error that says how to install what is missing.
    pub find: fn() -> Result<PathBuf>,
    /// Whether this file of the project gives the runner something to do. Runners cannot be asked: some pass
    /// when they find no test, and some fail.
    pub has_tests: fn(project: &Path, file: &Path) -> bool,
}

impl Project {
    /// Runs the unit tests, whose output goes to standard error. An error means that they could not be run.
    pub fn test(&self) -> Result<UnitTests> {
        let runner = &self.language.toolchain().runner;
        if !any_file(&self.folder, Path::new(""), runner.has_tests) {
            return Ok(UnitTests::Absent);
        }
        let mut command = tool::command(&(runner.find)()?, &self.folder);
        self.complete()?;
        let status = command.args(runner.command.split(' ').skip(1)).status();
        let status = status.with_context(|| format!("cannot start `{}`", runner.command))?;
        Ok(if status.success() { UnitTests::Passed } else { UnitTests::Failed })
    }
}

/// Whether a path within a project has one of the names that the runners and their users give to tests.
pub fn is_test(file: &Path) -> bool {
    let named = |word: &str| word == "test" || word == "tests";
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let mut words = stem.split(['_', '-', '.']);
    let mut folders = file.parent().into_iter().flatten();
    words.next().into_iter().chain(words.next_back()).any(named) || folders.any(|it| named(&it.to_string_lossy()))
}

pub fn text_of(project: &Path, file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(project.join(file)).unwrap_or_default()).into_owned()
}

fn any_file(project: &Path, folder: &Path, wanted: fn(&Path, &Path) -> bool) -> bool {
    fs::read_dir(project.join(folder)).into_iter().flatten().flatten().any(|entry| {
        let path = folder.join(entry.file_name());
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        is_own(&path) && if is_folder { any_file(project, &path, wanted) } else { wanted(project, &path) }
    })
}

#[cfg(test)]
mod tests {
    use super::super::{Language, write_if_absent};
    use super::*;

    fn project(language: Language, files: &[(&str, &str)]) -> (tempfile::TempDir, Project) {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(path, text)| write_if_absent(&folder.path().join(path), text.as_bytes()).unwrap());
        let project = Project { folder: folder.path().into(), language };
        (folder, project)
    }

    #[test]
    fn tests_that_no_runner_would_find_are_absent() {
        for (language, file, text) in [
            (Language::Rust, "src/lib.rs", "fn latest() {}"),
            (Language::Rust, "sdk/src/lib.rs", "#[test] fn of_the_sdk() {}"),
            (Language::C, "Makefile", "latest:\n\tfalse"),
            (Language::Python, "not_a_package/test_policy.py", ""),
            (Language::Js, "node_modules/other/index.test.js", ""),
        ] {
            assert_eq!(project(language, &[(file, text)]).1.test().unwrap(), UnitTests::Absent, "{file}");
        }
    }

    #[test]
    fn the_runner_decides() {
        for (recipe, expected) in [("true", UnitTests::Passed), ("false", UnitTests::Failed)] {
            let (_folder, project) = project(Language::C, &[("Makefile", &format!("all test :\n\t@{recipe}"))]);
            assert_eq!(project.test().unwrap(), expected);
        }
    }

    #[test]
    fn saving_a_test_or_a_scenario_calls_for_no_build() {
        let (_folder, project) = project(Language::Rust, &[]);
        let builds = |file: &str| project.is_source(&project.folder.join(file));
        let others = "scenarios/a.toml src/tests.rs tests/a.c test_policy.py policy.test.js policy_test.go test.c";
        others.split(' ').for_each(|file| assert!(!builds(file), "{file}"));
        "Cargo.toml src/latest.rs policy.c testing.py".split(' ').for_each(|file| assert!(builds(file), "{file}"));
    }
}
