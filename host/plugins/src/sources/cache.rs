//! Fetched modules and assets on disk, so that a restart or a rollback needs no source.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use trimtab_contract::{digest, is_digest};
use trimtab_spec::{Location, PluginSpec, Record};

use super::file::read_module;

#[derive(Clone)]
pub struct ModuleCache(PathBuf);

impl ModuleCache {
    pub fn new(private_folder: &Path) -> Self {
        Self(private_folder.to_owned())
    }

    pub fn module(&self, wanted: &str) -> Option<Vec<u8>> {
        self.read(wanted, "wasm")
    }

    pub fn manifest(&self, wanted: &str) -> Option<Vec<u8>> {
        self.read(wanted, "manifest")
    }

    /// Best effort: without it, the manifest is fetched again.
    pub fn keep_manifest(&self, json: &[u8]) {
        self.write(self.path(&digest(json), "manifest"), json);
    }

    fn read(&self, wanted: &str, extension: &str) -> Option<Vec<u8>> {
        let path = is_digest(wanted).then(|| self.path(wanted, extension))?;
        // Eviction goes by modification time.
        File::open(&path).ok()?.set_modified(SystemTime::now()).ok();
        read_module(&path).ok().filter(|contents| digest(contents) == wanted)
    }

    pub fn last_offered(&self, spec: &PluginSpec) -> Option<Record> {
        let mut record: Record = serde_json::from_slice(&fs::read(self.note(spec)).ok()?).ok()?;
        let (noted, mut source) = (record.pinned(), spec.clone());
        (source.oci, source.sha256) = (noted.oci, noted.sha256);
        for (asset, noted) in source.assets.values_mut().zip(noted.assets.into_values()) {
            (asset.oci, asset.sha256) = (noted.oci, noted.sha256);
        }
        record.source = source;
        Some(record)
    }

    /// Best effort: the module is used even if this cannot be stored.
    pub fn note_offered(&self, spec: &PluginSpec, record: &Record) {
        // Do not store addresses or `config`: they may hold credentials, and the spec supplies them again.
        let PluginSpec { oci, sha256, mut assets, .. } = record.source.clone();
        for asset in assets.values_mut() {
            *asset = Location { oci: asset.oci.take(), sha256: asset.sha256.clone(), ..Location::default() };
        }
        let note = Record { source: PluginSpec { oci, sha256, assets, ..PluginSpec::default() }, ..record.clone() };
        self.write(self.note(spec), &serde_json::to_vec(&note).unwrap_or_default());
    }

    pub fn keep_module(&self, digest: &str, wasm: &[u8]) {
        self.write(self.path(digest, "wasm"), wasm);
    }

    fn write(&self, path: PathBuf, contents: &[u8]) {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(contents)?;
            file.persist(&path).map(drop).map_err(std::io::Error::from)
        };
        if !fs::read(&path).is_ok_and(|present| present == contents)
            && let Err(error) = write()
        {
            tracing::warn!("cannot cache {}: {error}", path.display());
        }
    }

    /// The file name depends on the verification keys too, so a module is never taken as verified by other keys.
    fn note(&self, spec: &PluginSpec) -> PathBuf {
        self.path(&digest(&serde_json::to_vec(&spec.demands()).unwrap_or_default()), "json")
    }

    fn path(&self, digest: &str, extension: &str) -> PathBuf {
        self.0.join(digest.trim_start_matches("sha256:")).with_extension(extension)
    }
}
