//! The calls of the OCI distribution API. Whatever comes by a digest has been checked against it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use ureq::http::Method;

use crate::digest::Digest;
use crate::error::{Kind, Result, optional, shown};
use crate::reference::Reference;
use crate::session::Session;
use crate::transport::{Network, Request, header};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
/// Docker's kinds are accepted so that a container image is found, and can be named as such.
const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
/// What the specification asks registries and clients to cope with.
pub const MAX_MANIFEST: u64 = 4 << 20;

/// Is given a transfer's size as it begins. What it returns is told of each piece, and dropped at the end.
pub type Progress = Box<dyn Fn(u64) -> Box<dyn Fn(u64)> + Send>;
pub type Annotations = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Annotations>,
    /// Kept, since lists that others have written are written back.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Descriptor {
    pub fn of(media_type: &str, content: &[u8]) -> Self {
        let (digest, size) = (Digest::of(content).to_string(), content.len() as u64);
        Self { media_type: media_type.into(), digest, size, ..Self::default() }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }
}

/// A manifest or an index, as far as we read it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub media_type: Option<String>,
    pub config: Option<Descriptor>,
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(|cause| {
            let cause = shown(&cause.to_string());
            Kind::Unfit.because(format!("what came is not an OCI manifest: {cause}; check that the host is a registry"))
        })
    }
}

pub struct Repository {
    session: Session,
    progress: Progress,
}

impl Repository {
    /// Sends nothing yet.
    pub fn open(reference: &Reference, network: &Network, progress: Progress) -> Result<Self> {
        Ok(Self { session: Session::new(reference, network)?, progress })
    }

    pub fn reference(&self) -> &Reference {
        &self.session.reference
    }

    fn request<'a>(&mut self, method: Method, path: String) -> Result<Request<'a>> {
        Ok(Request::new(method, self.session.url(&path)?))
    }

    /// The digest that the reference has now. Registries count a `HEAD` towards no limit on pulls.
    pub fn resolve(&mut self) -> Result<Digest> {
        let version = self.reference().version();
        let request = &mut Request { accept: ACCEPTED, ..self.request(Method::HEAD, format!("manifests/{version}"))? };
        let said = match self.session.send(request) {
            Ok(response) => header(&response, "docker-content-digest").and_then(|said| Digest::parse(said).ok()),
            Err(error) if error.is_outage() || error.kind == Kind::Denied => return Err(error),
            // The reply to a `GET` has room for the cause.
            Err(_) => None,
        };
        said.map_or_else(|| self.manifest(&version).map(|bytes| Digest::of(&bytes)), Ok)
    }

    /// `version` is a tag or a digest.
    pub(crate) fn manifest(&mut self, version: &str) -> Result<Vec<u8>> {
        let found = optional(self.document(format!("manifests/{version}")))?;
        if found.is_none() && version == self.reference().version() && !self.session.is_there()? {
            let host = self.reference().host();
            return Err(Kind::DOWN.because(format!("{host} has no registry just now; check the address, or try later")));
        }
        let wanted = Digest::parse(version).ok();
        let (bytes, said) = found.ok_or_else(|| {
            let (name, what) = (self.reference().name(), if wanted.is_some() { "digest" } else { "tag" });
            let remedy = "check both names, or push it with `cugate policy push`";
            Kind::Missing.because(format!("{name} has no {what} `{version}`; {remedy}"))
        })?;
        wanted.or(said).map_or(Ok(()), |digest| digest.check(&bytes))?;
        Ok(bytes)
    }

    /// With the digest that the registry gives for it.
    fn document(&mut self, path: String) -> Result<(Vec<u8>, Option<Digest>)> {
        let request = &mut Request { accept: ACCEPTED, ..self.request(Method::GET, path)? };
        let response = self.session.send(request)?;
        let said = header(&response, "docker-content-digest").and_then(|said| Digest::parse(said).ok());
        let too_large = || Kind::Unfit.because("its manifest is over 4 MiB; push a policy with `cugate policy push`");
        Ok((self.session.transport.read(request, response, MAX_MANIFEST)?.ok_or_else(too_large)?, said))
    }

    /// The caller has checked its size.
    pub(crate) fn blob(&mut self, blob: &Descriptor) -> Result<Vec<u8>> {
        let (digest, size) = (Digest::parse(&blob.digest)?, blob.size);
        let meter = (self.progress)(size);
        let request = &mut Request { size, meter: &*meter, ..self.request(Method::GET, format!("blobs/{digest}"))? };
        let response = self.session.send(request)?;
        let ends_by_hanging_up =
            ["content-length", "transfer-encoding"].iter().all(|it| header(&response, it).is_none());
        let bytes = self.session.transport.read(request, response, size)?.ok_or_else(|| {
            Kind::Other.because(format!("{digest} is larger than the {size} bytes in its manifest; push it again"))
        })?;
        digest.check(&bytes).map_err(|error| match ends_by_hanging_up && (bytes.len() as u64) < size {
            true => Kind::DOWN.because(format!("the registry cut {digest} short, at {} bytes; try again", bytes.len())),
            false => error,
        })?;
        Ok(bytes)
    }

    pub(crate) fn put_blob(&mut self, media_type: &str, content: &[u8]) -> Result<Descriptor> {
        const BINARY: &str = "application/octet-stream";
        let blob = Descriptor::of(media_type, content);
        let probe = &mut self.request(Method::HEAD, format!("blobs/{}", blob.digest))?;
        match self.session.send(probe) {
            Ok(_) => return Ok(blob),
            Err(error) if error.is_outage() => return Err(error),
            // Some registries deny any reading of a repository that the push is yet to make.
            Err(_) => {}
        }
        let start = &mut Request { body: Some((BINARY, &[])), ..self.request(Method::POST, "blobs/uploads/".into())? };
        let started = self.session.send(start)?;
        let mut url = self.session.resolve(&start.url, header(&started, "location"))?;
        url.query_pairs_mut().append_pair("digest", &blob.digest);
        let (body, meter) = (Some((BINARY, content)), (self.progress)(blob.size));
        self.session.send(&mut Request { body, size: blob.size, meter: &*meter, ..Request::new(Method::PUT, url) })?;
        Ok(blob)
    }

    /// Stores it under the tag, or else its digest. Also says whether the registry lists it under its subject.
    pub(crate) fn put_manifest(&mut self, tag: Option<&str>, manifest: &Value) -> Result<(Descriptor, bool)> {
        let (media_type, bytes) = (manifest["mediaType"].as_str().unwrap_or(MANIFEST), manifest.to_string());
        let stored = Descriptor::of(media_type, bytes.as_bytes());
        let request = self.request(Method::PUT, format!("manifests/{}", tag.unwrap_or(&stored.digest)))?;
        let response = self.session.send(&mut Request { body: Some((media_type, bytes.as_bytes())), ..request })?;
        Ok((stored, header(&response, "oci-subject").is_some()))
    }

    /// The manifests that have this subject: the first page of them, from the API or else from the stand-in tag.
    pub(crate) fn referrers(&mut self, subject: &Digest) -> Result<Vec<Descriptor>> {
        match self.document(format!("referrers/{subject}")).and_then(|(bytes, _)| Manifest::parse(&bytes)) {
            Ok(index) => Ok(index.manifests.unwrap_or_default()),
            Err(error) if error.is_outage() => Err(error),
            // It should be a 404, but older registries refuse a path that they do not know in other ways too.
            Err(_) => Ok(self.tagged(&referrers_tag(subject))?.manifests.unwrap_or_default()),
        }
    }

    /// It is empty if there is no such tag.
    pub(crate) fn tagged(&mut self, tag: &str) -> Result<Manifest> {
        optional(self.manifest(tag))?.map_or(Ok(Manifest::default()), |bytes| Manifest::parse(&bytes))
    }
}

pub fn referrers_tag(subject: &Digest) -> String {
    format!("sha256-{}", subject.hex())
}
