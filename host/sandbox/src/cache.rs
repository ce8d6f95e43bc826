//! Compiled modules on disk. They are machine code that the host runs unchecked, so the folder is private.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use wasmtime::component::Component;
use wasmtime::{Engine, Module, Precompiled};

const MAX_BYTES: u64 = 1 << 30;

pub(crate) enum Compiled {
    Component(Component),
    Core(Module),
}

pub(crate) struct Cache {
    pub folder: PathBuf,
    engine_key: u64,
    _temporary: Option<TempDir>,
}

impl Cache {
    /// With no folder, the cache lasts as long as the process.
    pub fn open(folder: Option<&Path>, engine: &Engine) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let (folder, temporary) = match folder {
            Some(folder) => {
                (make_private(folder).with_context(|| format!("cannot cache modules in {}", folder.display()))?, None)
            }
            None => {
                let private = fs::Permissions::from_mode(0o700);
                let temporary = tempfile::Builder::new().prefix("trimtab-").permissions(private).tempdir();
                let temporary = temporary.context("cannot make a temporary folder for compiled modules")?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        Ok(Self { folder, engine_key: hasher.finish(), _temporary: temporary })
    }

    pub fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{}-{:016x}.cwasm", digest.trim_start_matches("sha256:"), self.engine_key))
    }

    #[expect(unsafe_code)]
    pub fn load(&self, engine: &Engine, digest: &str) -> Result<Compiled> {
        let path = self.path(digest);
        // The time orders eviction.
        File::open(&path)?.set_modified(SystemTime::now()).ok();
        let is_core = matches!(Engine::detect_precompiled_file(&path)?, Some(Precompiled::Module));
        // SAFETY: only this user can write to the folder, and only our compiler does: it renames
        // whole files into place and never changes one.
        Ok(unsafe {
            match is_core {
                true => Compiled::Core(Module::deserialize_file(engine, path)?),
                false => Compiled::Component(Component::deserialize_file(engine, path)?),
            }
        })
    }

    /// Removes the files used longest ago. One that is mapped stays readable to its process.
    pub fn trim(&self) {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry
                .metadata()
                .ok()
                .filter(|_| entry.path().extension().is_some_and(|e| e == "cwasm" || e == "wasm"))?;
            Some((std::cmp::Reverse(metadata.modified().ok()?), metadata.len(), entry.path()))
        };
        let mut files: Vec<_> =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(describe).collect();
        files.sort();
        let mut total = 0;
        for (_, bytes, path) in files {
            total += bytes;
            if total > MAX_BYTES {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn make_private(folder: &Path) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = folder.canonicalize()?;
    let (metadata, ours) = (fs::metadata(&folder)?, tempfile::tempfile_in(&folder)?.metadata()?);
    ensure!(metadata.uid() == ours.uid() && metadata.mode() & 0o022 == 0, "other users can write to it");
    Ok(folder)
}
