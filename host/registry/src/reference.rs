//! The name of a policy in a registry, by the grammar of the OCI distribution specification.

use std::fmt;

use cugate_wasm::{Source, registry_path};
use url::Url;

use crate::digest::Digest;
use crate::error::{Kind, Result};

const MAX_NAME: usize = 255;
const MAX_TAG: usize = 128;
const DOCKER_HUB: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// With its port, if one was given.
    host: String,
    repository: String,
    /// It means nothing beside a digest.
    tag: Option<String>,
    digest: Option<Digest>,
}

fn is_component(part: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| [".", "_", "__"].contains(&run) || run.chars().all(|c| c == '-');
    part.starts_with(is_letter) && part.ends_with(is_letter) && part.split(is_letter).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.len() <= MAX_TAG && tag.starts_with(is_letter) && tag.chars().all(|c| is_letter(c) || ".-".contains(c))
}

/// As with Docker, a first part without a dot or a port is no host.
fn is_host(host: &str) -> bool {
    (host.contains(['.', ':']) || host == "localhost")
        && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c))
        && !host.ends_with(':')
        && Url::parse(&format!("https://{host}")).is_ok()
}

impl Reference {
    /// `oci://` may be left out, and the tag is then `latest`. No error repeats the text, which may hold a password.
    pub fn parse(typed: &str) -> Result<Self> {
        let bad = |why: &str| {
            Err(Kind::Unfit.because(format!("{why}; a reference looks like oci://registry.example/team/mine:1.0")))
        };
        let path = registry_path(typed).unwrap_or(typed.trim());
        if path.contains("://") {
            return bad("the reference must begin with oci://, and for plain HTTP there is --plain-http");
        } else if path.starts_with("***@") || Source::without_password(path) != path {
            return bad("the reference holds a user or a password, so take that out and run `docker login`");
        }
        let (named, digest) = path.split_once('@').map_or((path, None), |(named, digest)| (named, Some(digest)));
        let digest = digest.map(Digest::parse).transpose()?;
        let (host, rest) = named.split_once('/').unwrap_or((named, ""));
        let (repository, tag) = rest.split_once(':').map_or((rest, None), |(name, tag)| (name, Some(tag)));
        let host = host.to_ascii_lowercase();
        if !is_host(&host) || repository.is_empty() {
            return bad("the reference must name both a registry's host and a repository");
        } else if host.len() + repository.len() >= MAX_NAME {
            return bad("the host and repository are over 255 characters");
        } else if !repository.split('/').all(is_component) {
            return bad("a repository's name has lower-case letters and digits, joined by `.`, `_`, `-` or `/`");
        } else if !tag.is_none_or(is_tag) {
            return bad(
                "a tag has up to 128 letters, digits, `_`, `.` or `-`, and begins with neither of the last two",
            );
        }
        let tag = tag.or(digest.is_none().then_some("latest")).map(String::from);
        Ok(Self { host, repository: repository.into(), tag, digest })
    }

    pub fn digest(&self) -> Option<&Digest> {
        self.digest.as_ref()
    }

    /// The same repository, at that digest.
    pub fn at(&self, digest: &Digest) -> Self {
        Self { tag: None, digest: Some(digest.clone()), ..self.clone() }
    }

    pub(crate) fn host(&self) -> &str {
        &self.host
    }

    pub(crate) fn name(&self) -> String {
        format!("{}/{}", self.host, self.repository)
    }

    /// The digest, or else the tag.
    pub(crate) fn version(&self) -> String {
        self.digest.as_ref().map(Digest::to_string).or(self.tag.clone()).unwrap_or_default()
    }

    fn is_docker_hub(&self) -> bool {
        DOCKER_HUB.contains(&self.host.as_str())
    }

    /// The repository's part of the API, without a scheme.
    pub(crate) fn endpoint(&self) -> String {
        let host = if self.is_docker_hub() { DOCKER_HUB[2] } else { &self.host };
        let namespace = if self.is_docker_hub() && !self.repository.contains('/') { "library/" } else { "" };
        format!("{host}/v2/{namespace}{}/", self.repository)
    }

    /// What Docker files its credentials under.
    pub(crate) fn server(&self) -> &str {
        if self.is_docker_hub() { "https://index.docker.io/v1/" } else { &self.host }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "oci://{}", self.name())?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_read_as_people_type_them() {
        let digest = Digest::of(b"").to_string();
        for (typed, read) in [
            (" OCI://Registry.Example/team/mine:V1.0\n", "oci://registry.example/team/mine:V1.0".into()),
            ("localhost:5000/a__b--c.d", "oci://localhost:5000/a__b--c.d:latest".into()),
            ("oci://[::1]:5000/a:_", "oci://[::1]:5000/a:_".into()),
            (&format!("oci://a.b/c@{}", digest.to_uppercase()), format!("oci://a.b/c@{digest}")),
            (&format!("oci://a.b/c:1@{digest}"), format!("oci://a.b/c:1@{digest}")),
        ] {
            assert_eq!(Reference::parse(typed).unwrap().to_string(), read);
        }
        let hub = Reference::parse("docker.io/mine").unwrap();
        assert_eq!(hub.endpoint(), "registry-1.docker.io/v2/library/mine/");
    }

    #[test]
    fn a_mistake_is_named_and_a_password_is_not_repeated() {
        for (typed, cause) in [
            ("oci://team/mine:1", "host"),
            ("oci://a.b", "repository"),
            ("oci://a.b:port/c", "host"),
            ("oci://a.b/Mine", "lower-case"),
            ("oci://a.b/c/../d", "lower-case"),
            ("oci://a.b/c:", "a tag"),
            ("oci://a.b/c:1/2", "a tag"),
            ("oci://a.b/c@sha256:abc", "64"),
            (&format!("oci://a.b/{}", "c".repeat(252)), "255"),
            ("https://me:secret@a.b/c", "oci://"),
            ("oci://me:secret@a.b/c", "docker login"),
            ("oci://me:secret@a.b", "docker login"),
            ("oci://a.b:1/secret@a.b/c", "docker login"),
        ] {
            let error = Reference::parse(typed).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("secret"), "{typed}: {error}");
        }
    }

    #[test]
    fn whatever_is_accepted_reads_back_and_stays_in_its_repository() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(17), 0);
        let parts = ["a", "b1", "Z", ".", "..", "/", ":", "@", "-", "_", "?", "#", "%2e", "\\", "\x1b", "é", "80"];
        for _ in 0..20_000 {
            let mut some = |most| (0..random.usize(..most)).map(|_| random.choice(parts).unwrap()).collect::<String>();
            let Ok(reference) = Reference::parse(&format!("oci://a.b{}/c{}", some(2), some(5))) else { continue };
            assert_eq!(Reference::parse(&reference.to_string()).unwrap(), reference);
            let url = Url::parse(&format!("https://{}manifests/{}", reference.endpoint(), reference.version()));
            assert_eq!(url.unwrap().path(), format!("/v2/{}/manifests/{}", reference.repository, reference.version()));
            accepted += 1;
        }
        assert!(accepted > 1000, "{accepted}");
    }
}
