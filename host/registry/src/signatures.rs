//! cosign's signatures of a manifest's digest, made with a key and no transparency log.
//!
//! They have two forms. cosign 2 keeps "simple signing" claims as the layers of a `.sig` tag. cosign 3 keeps an in-toto
//! statement in a Sigstore bundle that refers to the manifest, and where there is one it reads nothing else. So we
//! accept either, always write the first, and add the second only beside another bundle: a first one would hide other
//! people's claims from cosign 3.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde_json::{Value, json};

use crate::digest::Digest;
use crate::error::{Error, Kind, Result};
use crate::keys::{PrivateKey, PublicKey};
use crate::repository::{Annotations, Descriptor, INDEX, MANIFEST, Manifest, Repository, referrers_tag};

const CLAIM: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const CLAIM_TYPE: &str = "cosign container image signature";
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const STATEMENT: &str = "application/vnd.in-toto+json";
/// A statement of another kind, such as a scan's result, is no approval.
const PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const EMPTY: &str = "application/vnd.oci.empty.v1+json";
/// Of each form, the newest so many are read.
const MOST: usize = 64;
const MAX_SIZE: u64 = 1 << 20;

struct Signature {
    message: Vec<u8>,
    bytes: Vec<u8>,
    /// What the message approves.
    digest: Digest,
}

impl Signature {
    fn is_by(&self, key: &PublicKey) -> bool {
        key.has_signed(&self.message, &self.bytes)
    }

    fn of_claim(layer: &Descriptor, message: Vec<u8>) -> Option<Self> {
        let claim = &serde_json::from_slice::<Value>(&message).ok()?["critical"];
        let digest = claim["image"]["docker-manifest-digest"].as_str().filter(|_| claim["type"] == CLAIM_TYPE)?;
        Some(Self {
            digest: Digest::parse(digest).ok()?,
            bytes: BASE64.decode(layer.annotation(SIGNATURE)?).ok()?,
            message,
        })
    }

    fn of_bundle(bundle: &[u8]) -> Option<Self> {
        let envelope = &serde_json::from_slice::<Value>(bundle).ok()?["dsseEnvelope"];
        let payload = BASE64.decode(envelope["payload"].as_str()?).ok()?;
        let statement = serde_json::from_slice(&payload).ok().filter(|it: &Value| it["predicateType"] == PREDICATE)?;
        let digest =
            Digest::parse(&format!("sha256:{}", statement["subject"][0]["digest"]["sha256"].as_str()?)).ok()?;
        let bytes = BASE64.decode(envelope["signatures"][0]["sig"].as_str()?).ok()?;
        Some(Self { message: enveloped(&payload), bytes, digest })
    }
}

/// What DSSE signs for a statement.
fn enveloped(statement: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {STATEMENT} {} ", STATEMENT.len(), statement.len()).as_bytes(), statement].concat()
}

fn claims_tag(digest: &Digest) -> String {
    format!("{}.sig", referrers_tag(digest))
}

/// A search for signatures, in which one that cannot be read hides no other.
struct Search<'a> {
    repository: &'a mut Repository,
    found: Vec<Signature>,
    first_failure: Option<Error>,
}

impl<'a> Search<'a> {
    fn new(repository: &'a mut Repository) -> Self {
        Self { repository, found: Vec::new(), first_failure: None }
    }

    fn attempt<T>(&mut self, read: impl FnOnce(&mut Repository) -> Result<T>) -> Result<Option<T>> {
        match read(self.repository) {
            // One that has been deleted may still be listed.
            Err(error) if error.kind == Kind::Missing => Ok(None),
            Err(error) if !error.is_outage() && error.kind != Kind::Denied => {
                self.first_failure.get_or_insert(error);
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    fn add_claims(&mut self, layers: &[Descriptor]) -> Result<()> {
        for layer in layers.iter().rev().filter(|it| it.media_type == CLAIM && it.size <= MAX_SIZE).take(MOST) {
            let claim = self.attempt(|repository| repository.blob(layer))?;
            self.found.extend(claim.and_then(|claim| Signature::of_claim(layer, claim)));
        }
        Ok(())
    }

    /// Says whether there is a bundle of any kind.
    fn add_bundles(&mut self, digest: &Digest) -> Result<bool> {
        // cosign lists a bundle under the type of its config.
        let may_be_one = |it: &&Descriptor| it.artifact_type.as_deref().is_none_or(|it| [BUNDLE, EMPTY].contains(&it));
        let (entries, mut any) = (self.attempt(|repository| repository.referrers(digest))?.unwrap_or_default(), false);
        for entry in entries.iter().rev().filter(may_be_one).take(MOST) {
            let bundle = self.attempt(|repository| {
                let manifest = Manifest::parse(&repository.manifest(&Digest::parse(&entry.digest)?.to_string())?)?;
                let mut layers = manifest.layers.into_iter().flatten();
                let layer = layers.find(|layer| layer.media_type == BUNDLE && layer.size <= MAX_SIZE);
                layer.map(|layer| repository.blob(&layer)).transpose()
            })?;
            any |= matches!(bundle, Some(Some(_)));
            self.found.extend(bundle.flatten().and_then(|bundle| Signature::of_bundle(&bundle)));
        }
        Ok(any)
    }

    fn approves(&self, digest: &Digest, key: &PublicKey) -> bool {
        self.found.iter().any(|signature| signature.digest == *digest && signature.is_by(key))
    }

    fn refusal(self, digest: &Digest, ring: &[PublicKey]) -> Error {
        if let Some(error) = self.first_failure {
            return Kind::Other.because(format!("cannot read the signatures of {digest}: {error}"));
        }
        let cause = match self.found.iter().find(|signature| ring.iter().any(|key| signature.is_by(key))) {
            Some(misplaced) => format!("has a signature that is for another digest, {}", misplaced.digest),
            None if self.found.is_empty() => "is not signed".into(),
            None => "is signed only by another key".into(),
        };
        let wanted = ring.iter().map(|key| format!("{:.19}", key.fingerprint())).collect::<Vec<_>>().join(" or ");
        Kind::Unsigned.because(format!("{digest} {cause}; have the holder of key {wanted} run `cugate policy sign`"))
    }
}

/// Some key of each ring must have signed the digest. Gives the fingerprints of those found to have.
pub fn verify(repository: &mut Repository, digest: &Digest, rings: &[Vec<PublicKey>]) -> Result<Vec<String>> {
    let unmet = |search: &Search| rings.iter().find(|ring| !ring.iter().any(|key| search.approves(digest, key)));
    let mut search = Search::new(repository);
    let claims = search.attempt(|repository| repository.tagged(&claims_tag(digest)))?.unwrap_or_default();
    search.add_claims(&claims.layers.unwrap_or_default())?;
    if unmet(&search).is_some() {
        search.add_bundles(digest)?;
    }
    if let Some(ring) = unmet(&search) {
        return Err(search.refusal(digest, ring));
    }
    let signers = rings.iter().flatten().filter(|key| search.approves(digest, key)).map(PublicKey::fingerprint);
    Ok(BTreeSet::from_iter(signers).into_iter().collect())
}

/// Adds to the signatures that are there. False means that this key's were among them.
pub fn sign(repository: &mut Repository, manifest: &[u8], key: &PrivateKey) -> Result<bool> {
    let digest = &Digest::of(manifest);
    let layers = repository.tagged(&claims_tag(digest))?.layers.unwrap_or_default();
    let mut search = Search::new(repository);
    search.add_claims(&layers)?;
    let lacks_claim = !search.approves(digest, &key.public);
    search.found.clear();
    let lacks_bundle = search.add_bundles(digest)? && !search.approves(digest, &key.public);
    if lacks_claim {
        add_claim(repository, digest, layers, key)?;
    }
    if lacks_bundle {
        let media_type = Manifest::parse(manifest)?.media_type.unwrap_or(MANIFEST.into());
        add_bundle(repository, digest, Descriptor::of(&media_type, manifest), key)?;
    }
    Ok(lacks_claim || lacks_bundle)
}

fn add_claim(
    repository: &mut Repository,
    digest: &Digest,
    mut layers: Vec<Descriptor>,
    key: &PrivateKey,
) -> Result<()> {
    let critical = json!({
        "identity": { "docker-reference": repository.reference().name() },
        "image": { "docker-manifest-digest": digest },
        "type": CLAIM_TYPE,
    });
    let claim = json!({ "critical": critical, "optional": null }).to_string();
    let annotations = Some([(SIGNATURE.into(), BASE64.encode(key.sign(claim.as_bytes())?))].into());
    layers.push(Descriptor { annotations, ..repository.put_blob(CLAIM, claim.as_bytes())? });
    let diff_ids: Vec<_> = layers.iter().map(|layer| &layer.digest).collect();
    let config =
        json!({ "architecture": "", "os": "", "config": {}, "rootfs": { "type": "layers", "diff_ids": diff_ids } });
    let config = repository.put_blob("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers });
    repository.put_manifest(Some(&claims_tag(digest)), &manifest).map(drop)
}

fn add_bundle(repository: &mut Repository, digest: &Digest, subject: Descriptor, key: &PrivateKey) -> Result<()> {
    let statement = json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{ "digest": { "sha256": digest.hex() } }],
        "predicateType": PREDICATE,
        "predicate": {},
    });
    let statement = statement.to_string().into_bytes();
    let bundle = json!({
        "mediaType": BUNDLE,
        "verificationMaterial": { "publicKey": { "hint": key.public.hint() } },
        "dsseEnvelope": {
            "payload": BASE64.encode(&statement),
            "payloadType": STATEMENT,
            "signatures": [{ "sig": BASE64.encode(key.sign(&enveloped(&statement))?) }],
        },
    });
    let notes = [("content", "dsse-envelope"), ("predicateType", PREDICATE)];
    let annotations: Annotations =
        notes.map(|(key, value)| (format!("dev.sigstore.bundle.{key}"), value.into())).into();
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "artifactType": BUNDLE,
        "config": repository.put_blob(EMPTY, b"{}")?,
        "layers": [repository.put_blob(BUNDLE, bundle.to_string().as_bytes())?],
        "subject": subject,
        "annotations": annotations,
    });
    let (entry, is_listed) = repository.put_manifest(None, &manifest)?;
    if !is_listed {
        let tag = referrers_tag(digest);
        let mut entries = repository.tagged(&tag)?.manifests.unwrap_or_default();
        entries.push(Descriptor { artifact_type: Some(BUNDLE.into()), annotations: Some(annotations), ..entry });
        repository
            .put_manifest(Some(&tag), &json!({ "schemaVersion": 2, "mediaType": INDEX, "manifests": entries }))?;
    }
    Ok(())
}
