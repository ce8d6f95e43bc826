//! Compiled modules on disk. They are machine code that the host runs unchecked, so the folder is private.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};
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
                let mut builder = tempfile::Builder::new();
                builder.prefix("trimtab-").permissions(fs::Permissions::from_mode(0o700));
                // The image has no /tmp, but every container has /dev/shm.
                let temporary = builder.tempdir().or_else(|error| builder.tempdir_in("/dev/shm").map_err(|_| error));
                let temporary = temporary.context("cannot make a temporary folder for compiled modules")?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        Ok(Self { folder, engine_key: hasher.finish(), _temporary: temporary })
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{}-{:016x}.cwasm", digest.trim_start_matches("sha256:"), self.engine_key))
    }

    /// The machine code, if it is there and undamaged. A file ends with the SHA-256 of the rest.
    pub fn read(&self, digest: &str) -> Option<Vec<u8>> {
        make_private(&self.folder).ok()?;
        let path = self.path(digest);
        fs::metadata(&path).ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
        let mut code = fs::read(&path).ok()?;
        let sum = code.split_off(code.len().checked_sub(Sha256::output_size())?);
        // Eviction goes by modification time.
        File::open(&path).ok()?.set_modified(SystemTime::now()).ok();
        (*Sha256::digest(&code) == *sum).then_some(code)
    }

    pub fn write(&self, digest: &str, code: &[u8]) -> Result<()> {
        self.trim();
        let write =
            || anyhow::Ok(self.file_with(&[code, &Sha256::digest(code)])?.persist(self.path(digest)).map(drop)?);
        let is_full = |error: &anyhow::Error| {
            error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::StorageFull)
        };
        write().or_else(|error| {
            if is_full(&error) {
                self.trim_compiled();
                write()
            } else {
                Err(error)
            }
        })
    }

    /// Maps an unlinked copy, so that changes to the folder cannot affect running code. If the disk is full or
    /// mounted `noexec`, uses memory.
    #[expect(unsafe_code)]
    pub fn map(&self, engine: &Engine, code: &[u8]) -> Result<Compiled> {
        let is_core = matches!(Engine::detect_precompiled(code), Some(Precompiled::Module));
        let copy = self.file_with(&[code]).ok();
        // SAFETY: the code is from our compiler, directly or through a folder that only this user can write to.
        Ok(unsafe {
            if is_core {
                let mapped = copy.and_then(|copy| Module::deserialize_file(engine, copy.path()).ok());
                Compiled::Core(mapped.map_or_else(|| Module::deserialize(engine, code), Ok)?)
            } else {
                let mapped = copy.and_then(|copy| Component::deserialize_file(engine, copy.path()).ok());
                Compiled::Component(mapped.map_or_else(|| Component::deserialize(engine, code), Ok)?)
            }
        })
    }

    fn file_with(&self, parts: &[&[u8]]) -> Result<NamedTempFile> {
        let mut file = tempfile::Builder::new().suffix(".cwasm").tempfile_in(make_private(&self.folder)?)?;
        parts.iter().try_for_each(|part| file.as_file_mut().write_all(part))?;
        Ok(file)
    }

    /// Evicts machine code, which can be compiled again. A module may no longer be available from its source.
    fn trim_compiled(&self) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        files
            .filter(|file| file.extension().is_some_and(|ending| ending == "cwasm") && !is_in_making(file))
            .for_each(|file| _ = fs::remove_file(file));
    }

    /// Removes the least recently used files.
    fn trim(&self) {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry
                .metadata()
                .ok()
                .filter(|_| entry.path().extension().is_some_and(|e| e == "cwasm" || e == "wasm" || e == "manifest"))?;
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

fn is_in_making(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn make_private(folder: &Path) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = folder.canonicalize()?;
    let metadata = fs::metadata(&folder)?;
    ensure!(
        metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o002 == 0,
        "other users can write to it"
    );
    if metadata.mode() & 0o020 != 0 {
        take_back_from_group(&folder).context("its group can write to it")?;
    }
    Ok(folder)
}

/// The kubelet opens a volume to the pod's `fsGroup` at each mount. That lets in nobody new, since a pod that can
/// mount the volume can also run as our user. Outside a pod the group may be other people, so only the modules stay,
/// whose digests are checked.
fn take_back_from_group(folder: &Path) -> Result<()> {
    let is_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    ensure!(fs::metadata(folder)?.mode() & 0o022 == 0, "the file system ignores modes");
    if is_pod {
        return Ok(());
    }
    let discard = || {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_none_or(|ending| ending != "wasm") {
                fs::remove_file(path)?;
            }
        }
        std::io::Result::Ok(())
    };
    // What is left must not look private the next time.
    Ok(discard().inspect_err(|_| _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o720)))?)
}
