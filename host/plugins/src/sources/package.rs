//! A package in a registry: its documents are the config, and each module and asset is a layer.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_contract::digest;
use trimtab_plan::Object;
use trimtab_spec::OciReference;

use super::cache::ModuleCache;
use super::oci::{Content, LAYER, describe};
use super::registry::{MANIFEST, Registry};

const CONFIG: &str = "application/vnd.trimtab.package.config.v1+json";
const ASSET: &str = "application/vnd.trimtab.asset.v1";
const MAX_CONFIG_BYTES: u64 = 16 << 20;

/// Holds no time and no path, so the same files give the same digest.
#[derive(Default)]
pub struct Artifact {
    pub config: Vec<u8>,
    files: BTreeMap<String, (Content, Vec<u8>)>,
}

pub struct PulledArtifact {
    /// With the manifest's digest.
    pub reference: OciReference,
    pub config: Vec<u8>,
    /// The size of each layer, by its digest.
    pub layers: BTreeMap<String, u64>,
}

impl Artifact {
    /// Returns the file's digest.
    pub fn add(&mut self, content: Content, bytes: Vec<u8>) -> String {
        let digest = digest(&bytes);
        self.files.insert(digest.clone(), (content, bytes));
        digest
    }

    /// Returns the digest of the manifest.
    pub async fn push(&self, registry: &Registry, tag: &str) -> Result<String> {
        ensure!(
            self.config.len() as u64 <= MAX_CONFIG_BYTES,
            "its documents take more than {}Mi",
            MAX_CONFIG_BYTES >> 20
        );
        let mut layers = Vec::new();
        for (content, bytes) in self.files.values() {
            registry.put_blob(bytes).await?;
            layers.push(describe(if *content == Content::Module { LAYER } else { ASSET }, bytes));
        }
        registry.put_blob(&self.config).await?;
        let config = describe(CONFIG, &self.config);
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}).to_string();
        registry.put_manifest(tag, manifest.as_bytes()).await?;
        Ok(digest(manifest.as_bytes()))
    }
}

/// Checks no signature. That comes with the loading of its modules.
pub async fn pull(reference: &OciReference, plain_http: bool, cache: &ModuleCache) -> Result<PulledArtifact> {
    let registry = Registry::open(reference, plain_http, Vec::new()).await?;
    let (manifest, digest) =
        registry.manifest(reference.version(), cache).await?.context("the registry has no such artifact")?;
    ensure!(manifest["config"]["mediaType"] == CONFIG, "it is no package; `trimtab package push` makes one");
    let layer = |layer: &Value| (layer["digest"].text().to_owned(), layer["size"].as_u64().unwrap_or(0));
    Ok(PulledArtifact {
        reference: reference.at(&digest),
        config: registry.blob(&manifest["config"], MAX_CONFIG_BYTES).await?,
        layers: manifest["layers"].items().iter().map(layer).collect(),
    })
}
