//! How a policy lies in a registry: a config, and one layer that is the component.

use serde_json::json;

use crate::digest::Digest;
use crate::error::{Kind, Result, shown};
use crate::repository::{Annotations, Descriptor, MANIFEST, Manifest, Repository};

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
/// The CNCF's, and those that other tools gave before it.
const LAYERS: [&str; 3] = [
    "application/wasm",
    "application/vnd.wasm.content.layer.v1+wasm",
    "application/vnd.module.wasm.content.layer.v1+wasm",
];
const IMAGE_CONFIGS: [&str; 2] =
    ["application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"];
const ANNOTATION: &str = "org.opencontainers.image.";

/// What a registry shows of a policy.
pub struct Cover {
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// By the last part of their standard keys, such as `licenses`.
    pub annotations: Vec<(&'static str, String)>,
}

/// Nothing in the manifest depends on the time, so the same file keeps its digest and with that its signatures.
pub fn push(repository: &mut Repository, content: &[u8], cover: Cover) -> Result<Digest> {
    if repository.reference().digest().is_some() {
        return Err(Kind::Unfit.because("a push makes the digest; give a tag in its place, as in `:1.0`"));
    }
    let mut layer = repository.put_blob(LAYERS[0], content)?;
    // oras saves a layer only if it has this.
    layer.annotations = Some([(format!("{ANNOTATION}title"), "policy.wasm".into())].into());
    let author = cover.annotations.iter().find(|(key, _)| *key == "authors").map(|(_, authors)| authors);
    let config = json!({
        "created": "1970-01-01T00:00:00Z",
        "author": author,
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layer.digest],
        "component": { "exports": cover.exports, "imports": cover.imports },
    });
    let config = repository.put_blob(CONFIG, config.to_string().as_bytes())?;
    let annotations: Annotations =
        cover.annotations.into_iter().map(|(key, value)| (format!("{ANNOTATION}{key}"), value)).collect();
    let manifest = json!({
        "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer], "annotations": annotations,
    });
    let tag = repository.reference().version();
    Digest::parse(&repository.put_manifest(Some(&tag), &manifest)?.0.digest)
}

/// The layer that holds the policy.
pub fn layer(manifest: &[u8]) -> Result<Descriptor> {
    let Manifest { config, layers, manifests, .. } = Manifest::parse(manifest)?;
    let (config, layers) = (config.unwrap_or_default(), layers.unwrap_or_default());
    // `oras push REF policy.wasm` calls any file a tar archive.
    let is_wasm = |layer: &&Descriptor| {
        let title = layer.annotation(&format!("{ANNOTATION}title")).unwrap_or_default();
        LAYERS.contains(&layer.media_type.as_str()) || title.ends_with(".wasm")
    };
    let found = match layers.iter().filter(is_wasm).collect::<Vec<_>>()[..] {
        [layer] => return Ok(layer.clone()),
        [_, ..] => "several Wasm files".into(),
        [] if manifests.is_some() => "an index, as of a container image for several platforms".into(),
        [] if IMAGE_CONFIGS.contains(&config.media_type.as_str()) => "a container image".into(),
        [] => layers.first().map_or("nothing".into(), |layer| format!("a file of type `{}`", shown(&layer.media_type))),
    };
    Err(Kind::Unfit.because(format!("it holds {found}, and not one policy; push one with `cugate policy push`")))
}
