//! What a component's author says of it, in the custom sections that `wasm-tools metadata` and registries read.

use anyhow::{Context, Result};
use cugate_core::text;
use serde::Serialize;
use wasm_metadata::AddMetadataField::{Keep, Set};
use wasm_metadata::{AddMetadata, Authors, Description, Homepage, Licenses, Source, Version};
use wasmparser::{ComponentName, KnownCustom, Parser, Payload};

/// A longer text is cut.
const MAX_TEXT: usize = 4096;

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Metadata {
    /// The project's name, which need not be the policy's own.
    pub package: Option<String>,
    pub description: Option<String>,
    pub version: Option<String>,
    pub authors: Option<String>,
    pub license: Option<String>,
    pub source: Option<String>,
    pub homepage: Option<String>,
    pub language: Option<String>,
}

impl Metadata {
    /// Takes whatever a stranger wrote as text. wasm-metadata's own reader fails on a licence that it does not know.
    pub fn read(component: &[u8]) -> Self {
        let (mut found, mut depth, mut inner_language) = (Self::default(), 0, None);
        let clipped = |text: &str| Some(text::clip(text, MAX_TEXT).to_owned());
        for payload in Parser::new(0).parse_all(component).map_while(Result::ok) {
            let section = match payload {
                Payload::CustomSection(section) => section,
                other => {
                    depth += i32::from(matches!(other, Payload::Version { .. }));
                    depth -= i32::from(matches!(other, Payload::End(_)));
                    continue;
                }
            };
            let text = || clipped(&String::from_utf8_lossy(section.data()));
            match (depth, section.name(), section.as_known()) {
                (_, _, KnownCustom::Producers(fields)) => {
                    let field = fields.into_iter().map_while(Result::ok).find(|field| field.name == "language");
                    let language = field.and_then(|field| clipped(field.values.into_iter().next()?.ok()?.name));
                    let place = if depth == 1 { &mut found.language } else { &mut inner_language };
                    *place = place.take().or(language);
                }
                (1, _, KnownCustom::ComponentName(names)) => {
                    found.package = names.map_while(Result::ok).find_map(|name| match name {
                        ComponentName::Component { name, .. } => clipped(name),
                        _ => None,
                    })
                }
                (1, "description", _) => found.description = text(),
                (1, "version", _) => found.version = text(),
                (1, "authors", _) => found.authors = text(),
                (1, "licenses", _) => found.license = text(),
                (1, "source", _) => found.source = text(),
                (1, "homepage", _) => found.homepage = text(),
                _ => {}
            }
        }
        Self { language: found.language.or(inner_language), ..found }
    }

    /// A value that other tools would choke on goes to `complain`, and is left out.
    pub fn embed(self, component: &[u8], complain: impl Fn(anyhow::Error)) -> Result<Vec<u8>> {
        fn checked<T>(value: Option<String>, new: fn(&str) -> Result<T>, form: &str) -> Option<Result<T>> {
            value.map(|value| new(&value).ok().with_context(|| format!("`{value}` is left out, as it is not {form}")))
        }
        const URL: &str = "a URL such as https://example.org/team/mine";
        let license = checked(self.license, Licenses::new, "a current SPDX expression such as `Apache-2.0 OR MIT`");
        let mut add = AddMetadata::default();
        add.name = self.package.map_or(Keep, Set);
        add.language = self.language.map(|language| (language, String::new())).into_iter().collect();
        add.description = self.description.map(Description::new).map_or(Keep, Set);
        add.version = self.version.map(Version::new).map_or(Keep, Set);
        add.authors = self.authors.map(Authors::new).map_or(Keep, Set);
        add.licenses = license.and_then(|it| it.map_err(&complain).ok()).map_or(Keep, Set);
        add.source = checked(self.source, Source::new, URL).and_then(|it| it.map_err(&complain).ok()).map_or(Keep, Set);
        add.homepage =
            checked(self.homepage, Homepage::new, URL).and_then(|it| it.map_err(&complain).ok()).map_or(Keep, Set);
        add.to_wasm(component).context("the toolchain's output is no component")
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    fn whole() -> Metadata {
        let text = |text: &str| Some(text.into());
        Metadata {
            package: text("mine"),
            description: text("Turns, µs apart"),
            version: text("1.2.3"),
            authors: text("The GPU team <gpu@example.org>"),
            license: text("Apache-2.0 OR MIT"),
            source: text("https://example.org/team/mine"),
            homepage: text("https://example.org/"),
            language: text("C"),
        }
    }

    #[test]
    fn what_is_embedded_is_read_back_by_us_and_by_wasm_tools() {
        let labelled = whole().embed(cugate_wasm::BUNDLED[0].1, |error| panic!("{error}")).unwrap();
        assert_eq!(Metadata::read(&labelled), whole());
        let theirs = serde_json::to_value(wasm_metadata::Payload::from_binary(&labelled).unwrap().metadata()).unwrap();
        let ours = serde_json::to_value(whole()).unwrap();
        for (key, our_key) in [("name", "package"), ("licenses", "license")]
            .into_iter()
            .chain(["description", "version", "authors", "source", "homepage"].map(|key| (key, key)))
        {
            assert_eq!(theirs[key], ours[our_key]);
        }
    }

    #[test]
    fn a_malformed_value_is_left_out_with_a_word() {
        let (said, odd) = (RefCell::new(Vec::new()), Some("see LICENSE".to_owned()));
        let metadata = Metadata { license: odd.clone(), source: odd, ..whole() };
        let labelled = metadata.embed(cugate_wasm::BUNDLED[0].1, |error| said.borrow_mut().push(error.to_string()));
        assert_eq!(Metadata::read(&labelled.unwrap()), Metadata { license: None, source: None, ..whole() });
        assert!(matches!(&said.borrow()[..], [spdx, url] if spdx.contains("SPDX") && url.contains("URL")), "{said:?}");
    }
}
