//! A project's name, version, authors and the like, from the file in which its language keeps them.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::tool;
use crate::metadata::Metadata;

fn text(value: &Value) -> Option<String> {
    value.as_str().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// A person is text, or a table with a name and an address.
fn people<'a>(fields: impl IntoIterator<Item = &'a Value>) -> Option<String> {
    let each = fields.into_iter().flat_map(|field| field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice));
    let person = |person: &Value| match (text(&person["name"]), text(&person["email"])) {
        (Some(name), Some(email)) => Some(format!("{name} <{email}>")),
        (name, email) => name.or(email).or(text(person)),
    };
    Some(each.filter_map(person).collect::<Vec<_>>().join(", ")).filter(|people| !people.is_empty())
}

/// Cargo, npm and Python mostly agree on the keys.
fn package(fields: &Value) -> Metadata {
    let first = |values: &[&Value]| values.iter().copied().find_map(text);
    let url = |names: &[&str]| {
        let mut urls = fields["urls"].as_object()?.iter();
        text(urls.find(|(name, _)| names.contains(&name.to_lowercase().as_str()))?.1)
    };
    let (license, repository) = (&fields["license"], &fields["repository"]);
    let license = first(&[license, &license["text"], &license["type"], &fields["licence"]]);
    let source = first(&[repository, &repository["url"]]).or(url(&["repository", "source", "source code"]));
    Metadata {
        package: text(&fields["name"]),
        description: text(&fields["description"]),
        version: text(&fields["version"]),
        authors: people([&fields["authors"], &fields["author"], &fields["contributors"]]),
        // Older crates put a slash for OR.
        license: license.map(|it| if it.contains(':') { it } else { it.replace('/', " OR ") }),
        source: source.map(|source| match source.strip_prefix("git@") {
            Some(rest) => format!("ssh://git@{}", rest.replacen(':', "/", 1)),
            None => source.trim_start_matches("git+").into(),
        }),
        homepage: text(&fields["homepage"]).or(url(&["homepage"])),
        language: None,
    }
}

/// Cargo is asked, since values may come from a workspace.
pub fn cargo(file: &Path) -> Result<Metadata> {
    let mut command = tool::command("cargo".as_ref(), file.parent().unwrap_or(file));
    let listing = tool::run(command.args(["metadata", "--no-deps", "--format-version=1"]).stdout(Stdio::piped()))?;
    let listing: Value = serde_json::from_slice(&listing)?;
    let mut packages = listing["packages"].as_array().into_iter().flatten();
    let own = packages.find(|package| package["manifest_path"].as_str() == file.to_str());
    own.map(package).context("it has no [package]")
}

pub fn python(file: &Path) -> Result<Metadata> {
    Ok(package(&toml::from_str::<Value>(&fs::read_to_string(file)?)?["project"]))
}

pub fn npm(file: &Path) -> Result<Metadata> {
    Ok(package(&serde_json::from_str(fs::read_to_string(file)?.trim_start_matches('\u{feff}'))?))
}

/// For a language that has no manifest: Cargo's keys, with or without its `[package]`.
pub fn plain(file: &Path) -> Result<Metadata> {
    let fields: Value = toml::from_str(&fs::read_to_string(file)?)?;
    let fields = fields.get("package").unwrap_or(&fields);
    ensure!(!fields["version"].is_number(), "put the version in quotes");
    Ok(package(fields))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_manifest_gives_the_same_however_it_is_written() {
        const COMMON: &str = "name = 'mine'\r\nversion = '1.2.3'\r\ndescription = 'Turns'\r\n";
        let cargo_keys = format!(
            "{COMMON}authors = ['GPU team <gpu@example.org>', 'Ops']\nlicense = 'MIT/Apache-2.0'\n\
             repository = 'https://example.org/mine'\n"
        );
        let inheriting = format!(
            "[workspace.package]\n{}[package]\nname = 'mine'\n{}[lib]\npath = 'lib.rs'",
            cargo_keys.replace("name = 'mine'", ""),
            ["version", "description", "authors", "license", "repository"]
                .map(|it| format!("{it}.workspace = true\n"))
                .concat()
        );
        let project = format!(
            "\u{feff}[project]\n{COMMON}authors = [{{ name = 'GPU team', email = 'gpu@example.org' }}, {{ name = 'Ops' }}]\n\
             license = {{ text = 'MIT OR Apache-2.0' }}\n[project.urls]\n'Source Code' = 'https://example.org/mine'"
        );
        let json = r#"{"name": "mine", "version": "1.2.3", "description": "Turns", "homepage": "",
            "author": "GPU team <gpu@example.org>", "contributors": [{"name": "Ops"}], "license": "MIT OR Apache-2.0",
            "repository": {"type": "git", "url": "git+https://example.org/mine"}}"#;
        let expected = Metadata {
            package: Some("mine".into()),
            description: Some("Turns".into()),
            version: Some("1.2.3".into()),
            authors: Some("GPU team <gpu@example.org>, Ops".into()),
            license: Some("MIT OR Apache-2.0".into()),
            source: Some("https://example.org/mine".into()),
            ..Metadata::default()
        };
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().canonicalize().unwrap().join("Cargo.toml");
        for (read, written) in [
            (cargo as fn(&Path) -> _, inheriting),
            (plain, format!("[package]\n{cargo_keys}")),
            (plain, cargo_keys),
            (python, project),
            (npm, format!("\u{feff}{json}")),
        ] {
            fs::write(&file, &written).unwrap();
            assert_eq!(read(&file).unwrap(), expected, "{written}");
        }
    }
}
