//! Saves a scenario that failed, and says what to do with it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use cugate_core::{Policy, remedy, text};

use super::Search;
use super::draft::Table;
use crate::authoring::{OUTPUT, Project, SCENARIOS};
use crate::policy::findings::Findings;

pub fn keep(search: &Search, seed: u64, draft: &Table, findings: &Findings, folder: &Path) -> Result<()> {
    let name = text::line(&search.subject.policy.description().name);
    let finding = findings.found[0].text.lines().next().unwrap_or_default();
    let heading = format!("# `cugate policy check` made this from the seed {seed}, as the policy {name} fails it:");
    let file = format!("{heading}\n# {finding}\n{}", draft.to_toml());
    let mut out = io::stdout();
    let path = match save(folder, &format!("failing-{seed}"), &file) {
        Ok(path) => path,
        Err(cause) => {
            let remedy = remedy::for_write(&cause, "give --save-in a folder that you may write to");
            return Ok(writeln!(out, "\nIt cannot be saved in {}: {cause}; {remedy}\n\n{file}", text::path(folder))?);
        }
    };
    let (policy, flags, quoted) = (quote(search.typed), flags(), quote(&path.to_string_lossy()));
    writeln!(out, "\nIt is saved as {}. To run it again:", text::path(&path))?;
    writeln!(out, "  cugate policy check {policy} --scenario {quoted}{flags}")?;
    if folder.ends_with(SCENARIOS) {
        return Ok(());
    }
    writeln!(out, "To keep it as a test, move it into the project's scenarios:")?;
    let built_in = Path::new(search.typed).parent().filter(|_| Path::new(search.typed).ends_with(OUTPUT));
    let project = built_in.map(|folder| if folder == "" { Path::new(".") } else { folder });
    let project = project.filter(|folder| Project::open(folder).is_ok()).unwrap_or(Path::new("PROJECT"));
    let [scenarios, project] = [&project.join(SCENARIOS), project].map(|path| quote(&path.to_string_lossy()));
    writeln!(out, "  mkdir -p {scenarios} && mv -i {quoted} {scenarios}\n  cugate policy test {project}{flags}")?;
    Ok(())
}

/// Never replaces a file. A name that is taken gets a number, unless that file is this scenario.
fn save(folder: &Path, stem: &str, contents: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let is_same = |path: &Path| {
        path.metadata().is_ok_and(|file| file.len() == contents.len() as u64)
            && fs::read(path).is_ok_and(|there| there == contents.as_bytes())
    };
    let (mut path, mut number) = (folder.join(format!("{stem}.toml")), 1);
    while !is_same(&path) {
        match File::create_new(&path) {
            Ok(mut file) => {
                return file
                    .write_all(contents.as_bytes())
                    .inspect_err(|_| drop(fs::remove_file(&path)))
                    .map(|()| path);
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(error) => return Err(error),
        }
        path = folder.join(format!("{stem}-{number}.toml"));
    }
    Ok(path)
}

/// The flags of this command that bear on a run, each after a space.
fn flags() -> String {
    const WITH_VALUE: [&str; 5] = ["--set", "--max-hold", "--min-progress", "--swap-space", "--policy-limit"];
    let (mut words, mut kept) = (std::env::args_os().map(|word| word.to_string_lossy().into_owned()), String::new());
    while let Some(word) = words.next() {
        let (flag, value) = word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value.into())));
        if WITH_VALUE.contains(&flag) {
            kept += &format!(" {flag} {}", quote(&value.or_else(|| words.next()).unwrap_or_default()));
        } else if flag == "--refuse-allocations" {
            kept += " --refuse-allocations";
        }
    }
    kept
}

/// As one word for a shell.
fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=./:@%,".contains(c);
    if word.chars().all(is_plain) { word.into() } else { format!("'{}'", text::line(word).replace('\'', r"'\''")) }
}
