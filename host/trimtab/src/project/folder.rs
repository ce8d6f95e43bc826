//! A project's folder, and the build of its module.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use trimtab_plugins::load_file;
use trimtab_spec::read_file;

use super::files::replace;
use super::language::Language;
use super::progress::step;
use super::toolchains::{Build, Built, helm_plugin};
use super::{api, crd};

pub const RECONCILER: &str = "reconciler.yaml";
/// The CRD of the parents, in the same folder as the Reconciler.
pub const CRD: &str = "crd.yaml";

pub struct Project {
    pub folder: PathBuf,
    /// `None` for a chart, which the `helm` plugin runs.
    pub language: Option<Language>,
}

impl Project {
    pub fn open(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().with_context(|| format!("cannot open {}", folder.display()))?;
        let language = Language::ALL.into_iter().find(|language| folder.join(language.files().0).is_file());
        let has_chart = || -> Result<bool> {
            let file = folder.join(RECONCILER);
            Ok(file.is_file() && read_file(&file)?.iter().any(|one| one.spec.plugin.assets.contains_key("chart")))
        };
        ensure!(
            language.is_some() || has_chart()?,
            "{} is no plugin project, since it has no chart and none of {}; `trimtab plugin new` makes one",
            folder.display(),
            Language::ALL.map(|language| language.files().0).join(", ")
        );
        Ok(Self { folder, language })
    }

    /// Whether an edit may call for another build.
    pub fn has_code(&self) -> bool {
        self.language.is_some()
    }

    /// The module file that its Reconciler names.
    pub fn module(&self) -> Result<PathBuf> {
        let file = self.folder.join(RECONCILER);
        let mut modules: Vec<PathBuf> = read_file(&file)?.into_iter().filter_map(|one| one.spec.plugin.file).collect();
        modules.dedup();
        ensure!(modules.len() == 1, "{} must name one module, in spec.plugin.file", file.display());
        Ok(modules.remove(0))
    }

    /// `crd.yaml`, `parent.yaml` and all in `samples/`.
    pub fn is_sample(&self, file: &Path) -> bool {
        let place = file.strip_prefix(&self.folder).unwrap_or(file);
        place == CRD || place == "parent.yaml" || place.starts_with("samples")
    }

    /// The folder for the commands' intermediate files.
    pub fn workshop(&self) -> Result<PathBuf> {
        let folder = self.folder.join(".trimtab");
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    /// The API version and the kind of its first Reconciler's parents.
    fn parent(&self) -> Result<(String, String)> {
        let resource = read_file(&self.folder.join(RECONCILER))?.remove(0).spec.resource;
        Ok((resource.api_version, resource.kind))
    }

    /// If they come from `crd.yaml`.
    pub fn generate_types(&self) -> Result<()> {
        let (api_version, kind) = self.parent()?;
        self.language.map_or(Ok(()), |language| api::keep_current(&self.folder, language, (&api_version, &kind)))
    }

    /// Replaces the module atomically, and only with one that loads.
    pub async fn build(&self) -> Result<PathBuf> {
        let (module, crd) = (self.module()?, self.folder.join(CRD));
        self.generate_types()?;
        let scratch = tempfile::Builder::new().prefix("build-").tempdir_in(self.workshop()?)?;
        let build = Build { folder: &self.folder, scratch: scratch.path(), derives: crd::is_generated(&crd) };
        let (wasm, derived) = match self.language {
            Some(language) => {
                let Built { wasm, derived } = build.run(language).await?;
                (trimtab_sandbox::in_stable_form(wasm).context("cannot use the built module")?, derived)
            }
            None => (helm_plugin(scratch.path()).await?, None),
        };
        let staged = scratch.path().join("staged.wasm");
        fs::write(&staged, &wasm)?;
        step("compiling to machine code", load_file(&staged)).await?;

        if let Some(derived) = derived {
            let (api_version, kind) = self.parent()?;
            crd::keep_current(&crd, (&api_version, &kind), derived)?;
        }
        replace(&module, &wasm).map(|()| module)
    }
}
