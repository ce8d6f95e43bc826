//! The CNCF layout for Wasm artifacts: a config, and the module as the one layer.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use trimtab_cluster::now_rfc3339;
use trimtab_contract::digest;
use trimtab_plan::Object;
use trimtab_sandbox::{CompiledPlugin, MAX_MODULE_BYTES};
use trimtab_spec::{OciReference, PublicKey};

use super::cache::ModuleCache;
use super::cosign;
use super::registry::{MANIFEST, Registry};

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
pub const LAYER: &str = "application/wasm";
const CHART: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Module,
    Asset,
}

/// The file and the digest of its manifest. With keys, nothing is downloaded before the signature is checked.
pub async fn pull(
    registry: &Registry,
    reference: &OciReference,
    (content, pin): (Content, Option<String>),
    keys: &[PublicKey],
    cache: &ModuleCache,
) -> Result<(Vec<u8>, String)> {
    let (manifest, manifest_digest) =
        registry.manifest(reference.version(), cache).await?.context("the registry has no such artifact")?;
    if !keys.is_empty() {
        cosign::verify(registry, &manifest_digest, keys, cache).await?;
    }
    let all = manifest["layers"].items();
    let is_wanted = |layer: &&Value| match content {
        Content::Module => layer["mediaType"] == LAYER,
        Content::Asset => layer["mediaType"] == CHART || all.len() == 1,
    };
    // Of a package's many layers, `sha256` picks one.
    let pinned = all.iter().find(|layer| layer["digest"].as_str() == pin.as_deref() && pin.is_some());
    let layers = pinned.map_or_else(|| Vec::from_iter(all.iter().filter(is_wanted)), |layer| vec![layer]);
    let layer = match (&layers[..], content) {
        ([layer], _) => layer,
        (_, Content::Module) => bail!("a Wasm artifact has one layer of type {LAYER}, and this has {}", layers.len()),
        (_, Content::Asset) => bail!("an asset is a Helm chart or has one layer, and this has {}", all.len()),
    };
    let wasm = match cache.module(layer["digest"].text()) {
        Some(wasm) => wasm,
        None => registry.blob(layer, MAX_MODULE_BYTES).await?,
    };
    Ok((wasm, manifest_digest))
}

/// Returns the digest of the manifest. The module is pushed unchanged, so the layer has the file's `sha256`.
pub async fn push(
    registry: &Registry,
    tag: &str,
    file_name: &str,
    wasm: &[u8],
    plugin: &CompiledPlugin,
) -> Result<String> {
    let mut config = json!({
        "created": now_rfc3339(),
        "architecture": "wasm",
        "os": "wasip1",
        "layerDigests": [plugin.digest()],
    });
    if !wasm.starts_with(b"\0asm\x01\0\0\0") {
        let (imports, exports) = plugin.interfaces();
        (config["os"], config["component"]) = ("wasip2".into(), json!({"imports": imports, "exports": exports}));
    }
    let config = config.to_string();
    let mut layer = describe(LAYER, wasm);
    layer["annotations"] = json!({"org.opencontainers.image.title": file_name});
    let described = describe(CONFIG, config.as_bytes());
    let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": described, "layers": [layer]});
    let manifest = manifest.to_string();

    registry.put_blob(wasm).await?;
    registry.put_blob(config.as_bytes()).await?;
    registry.put_manifest(tag, manifest.as_bytes()).await?;
    Ok(digest(manifest.as_bytes()))
}

pub fn describe(media_type: &str, blob: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": digest(blob), "size": blob.len()})
}
