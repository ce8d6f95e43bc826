//! A plugin author's folder: made from a template, and built with its language's toolchain.

mod hooks;
mod saves;
mod scaffold;
mod toolchains;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use saves::Saved;
pub use scaffold::scaffold;
use trimtab_plugins::{load_file, read_module};
use trimtab_spec::read_file;

pub const RECONCILER: &str = "reconciler.yaml";
/// Beside a Reconciler's file, the definition of its parents.
pub const CRD: &str = "crd.yaml";
/// What is fetched, copied or built, and no source.
const GENERATED: [&str; 3] = ["target", "node_modules", "__pycache__"];
const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    Typescript,
    Go,
}

impl Language {
    const ALL: [Self; 4] = [Self::Rust, Self::Go, Self::Typescript, Self::Python];

    /// The file that tells a project's language, and the one with its hooks.
    fn files(self) -> (&'static str, &'static str) {
        match self {
            Self::Rust => ("Cargo.toml", "src/lib.rs"),
            Self::Python => ("plugin.py", "plugin.py"),
            Self::Typescript => ("plugin.ts", "plugin.ts"),
            Self::Go => ("go.mod", "main.go"),
        }
    }
}

pub struct Project {
    pub folder: PathBuf,
    language: Language,
}

impl Project {
    pub fn open(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().with_context(|| format!("cannot open {}", folder.display()))?;
        let language = Language::ALL.into_iter().find(|language| folder.join(language.files().0).is_file());
        let language = language.with_context(|| {
            let markers = Language::ALL.map(|language| language.files().0).join(", ");
            format!(
                "{} is no plugin project, since it has none of {markers}; `trimtab plugin new` makes one",
                folder.display()
            )
        })?;
        Ok(Self { folder, language })
    }

    /// The file that its Reconciler names.
    pub fn module(&self) -> Result<PathBuf> {
        let file = self.folder.join(RECONCILER);
        let mut loader: Vec<PathBuf> = read_file(&file)?.into_iter().filter_map(|one| one.spec.plugin.file).collect();
        loader.dedup();
        ensure!(loader.len() == 1, "{} must name one module, in spec.plugin.file", file.display());
        Ok(loader.remove(0))
    }

    /// `crd.yaml`, `parent.yaml` and all in `samples/`.
    pub fn is_sample(&self, file: &Path) -> bool {
        let place = file.strip_prefix(&self.folder).unwrap_or(file);
        place == CRD || place == "parent.yaml" || place.starts_with("samples")
    }

    /// For what the commands make on the way.
    pub fn workshop(&self) -> Result<PathBuf> {
        let folder = self.folder.join(".trimtab");
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    /// Replaces the module in one step, and only with one that loads.
    pub async fn build(&self) -> Result<PathBuf> {
        let module = self.module()?;
        let scratch = tempfile::Builder::new().prefix("build-").tempdir_in(self.workshop()?)?;
        let built = toolchains::compile(self, scratch.path()).await?;
        let wasm = trimtab_sandbox::in_stable_form(read_module(&built)?).context("cannot use the built module")?;
        let staged = scratch.path().join("staged.wasm");
        fs::write(&staged, &wasm)?;
        load_file(&staged).await?;

        let place = || {
            let folder = module.parent().unwrap_or(&self.folder);
            fs::create_dir_all(folder)?;
            let beside = tempfile::NamedTempFile::new_in(folder)?;
            fs::copy(&staged, &beside)?;
            anyhow::Ok(beside.persist(&module).map(drop)?)
        };
        place().with_context(|| format!("cannot write {}", module.display()))?;
        Ok(module)
    }
}

/// The files under a folder that people write, in order. Links to folders are not followed.
pub fn written_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![(folder.to_owned(), 0)]);
    while let Some((next, depth)) = folders.pop() {
        for entry in fs::read_dir(&next).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                _ if name.starts_with(['.', '#']) || name.ends_with('~') || GENERATED.contains(&name.as_str()) => {}
                true if depth < MAX_DEPTH => folders.push((entry.path(), depth + 1)),
                true => {}
                false => files.push(entry.path()),
            }
        }
        ensure!(files.len() + folders.len() <= MAX_FILES, "{} has more than {MAX_FILES} files", folder.display());
    }
    files.sort();
    Ok(files)
}
