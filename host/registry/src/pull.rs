//! From a reference to a policy in the cache. Everything is checked before the policy itself is fetched.

use bytesize::ByteSize;
use cugate_wasm::LoadError;

use crate::cache::{Cache, Pulled};
use crate::digest::Digest;
use crate::error::{Kind, Result};
use crate::keys::PublicKey;
use crate::repository::{MAX_MANIFEST, Repository};
use crate::{layout, signatures};

#[derive(Clone)]
pub struct Demands {
    pub file_size: u64,
    /// Some key of each must have signed the policy. None of them is empty.
    pub rings: Vec<Vec<PublicKey>>,
}

impl Demands {
    pub fn trusts(&self, pulled: &Pulled) -> bool {
        self.rings.iter().all(|ring| ring.iter().any(|key| pulled.signed_by.contains(&key.fingerprint())))
    }
}

/// The manifest that the reference has now, if it is a policy's.
pub fn find(repository: &mut Repository) -> Result<Vec<u8>> {
    let manifest = repository.manifest(&repository.reference().version())?;
    layout::layer(&manifest).map(|_| manifest)
}

/// A tag is read once, so all that follows is of one digest.
pub fn pull(repository: &mut Repository, cache: &Cache, demands: &Demands) -> Result<(Pulled, Vec<u8>)> {
    let digest = repository.reference().digest().cloned().map_or_else(|| repository.resolve(), Ok)?;
    pull_digest(repository, cache, demands, &digest)
}

/// Takes from the cache all but the signatures, which may have been withdrawn.
pub fn pull_digest(
    repository: &mut Repository,
    cache: &Cache,
    demands: &Demands,
    digest: &Digest,
) -> Result<(Pulled, Vec<u8>)> {
    let fetched = |bytes: Vec<u8>| cache.write(&bytes).map(|()| bytes);
    let manifest = match cache.read(digest, MAX_MANIFEST) {
        Some(manifest) => manifest,
        None => fetched(repository.manifest(&digest.to_string())?)?,
    };
    let layer = layout::layer(&manifest)?;
    let content = Digest::parse(&layer.digest)?;
    if layer.size > demands.file_size {
        let (size, limit) = (ByteSize(layer.size), LoadError::TooLarge(demands.file_size));
        return Err(Kind::Unfit.because(format!("it has {size}, so {limit}")));
    }
    let signed_by = match demands.rings.is_empty() {
        true => Vec::new(),
        false => signatures::verify(repository, digest, &demands.rings).inspect_err(|error| {
            // What has lost its signature must not come back in an outage.
            if error.kind == Kind::Unsigned {
                let _ = cache.forget(repository.reference(), |it| it.digest == *digest && demands.trusts(it));
            }
        })?,
    };
    let bytes = match cache.read(&content, layer.size) {
        Some(bytes) => bytes,
        None => fetched(repository.blob(&layer)?)?,
    };
    Ok((Pulled { digest: digest.clone(), content, signed_by }, bytes))
}
