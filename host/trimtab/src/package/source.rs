//! Makes a package of a project's folder.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tracing::warn;
use trimtab_plan::{Object, ObjectId};
use trimtab_plugins::{Artifact, Content, Loader, archive_folder, load_file, read_module};
use trimtab_spec::{Location, PluginSpec, read_file, read_objects};

use super::contents::{Contents, PREVIEW, SOURCE_FIELDS, each_file};
use super::helmignore::HelmIgnore;
use crate::project::{CRD, RECONCILER};

const OUTSIDE: &str = "leads outside the project's folder, and a package would publish it";

pub async fn assemble(folder: &Path, loader: &Loader) -> Result<Artifact> {
    let folder = &folder.canonicalize().with_context(|| format!("cannot open {}", folder.display()))?;
    let (mut artifact, mut digests, file) = (Artifact::default(), Vec::new(), folder.join(RECONCILER));
    let mut contents = Contents { reconcilers: read_objects(std::slice::from_ref(&file))?, ..Contents::default() };
    for (written, reconciler) in contents.reconcilers.iter_mut().zip(read_file(&file)?) {
        let (plugin, named) = (&reconciler.spec.plugin, || format!("Reconciler {}", reconciler.name()));
        keep_outline(written);
        written["metadata"] = json!({"name": reconciler.name()});
        reconciler.annotation(PREVIEW).inspect(|value| written["metadata"]["annotations"][PREVIEW] = json!(value));
        each_file(written, |file| file.retain(|field, _| !SOURCE_FIELDS.contains(&field.as_str())));

        digests.push(artifact.add(Content::Module, module(plugin, loader).await.with_context(named)?));
        written["spec"]["plugin"]["sha256"] = json!(digests.last());
        for (name, location) in &plugin.assets {
            let bytes = asset(folder, location, loader).await;
            digests
                .push(artifact.add(Content::Asset, bytes.with_context(|| format!("{}: the asset {name}", named()))?));
            written["spec"]["plugin"]["assets"][name]["sha256"] = json!(digests.last());
        }
    }
    contents.crds = read_objects(&present(folder, [folder.join(CRD)])?)?;
    ensure!(!contents.crds.is_empty() || !folder.join(CRD).exists(), "{CRD} holds no CRD");
    for crd in &mut contents.crds {
        keep_outline(crd);
        // The installation wires it up.
        crd["spec"].as_object_mut().map(|spec| spec.remove("conversion"));
    }
    for mut sample in read_objects(&present(folder, samples(folder)?)?)? {
        if contents.may_have_sample(&sample) {
            let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": null});
            let annotations = sample.metadata()["annotations"].is_object().then_some(applied);
            json_patch::merge(&mut sample, &json!({"metadata": {"managedFields": null, "annotations": annotations}}));
            contents.samples.push(sample);
        } else {
            warn!("the sample {} is left out", ObjectId::of(&sample));
        }
    }
    for readme in present(folder, [folder.join("README.md")])? {
        contents.readme =
            String::from_utf8_lossy(&read_module(&readme)?).trim_start_matches('\u{feff}').replace("\r\n", "\n");
    }
    contents.check(|digest| digests.iter().any(|known| known == digest))?;
    let mut config = serde_json::to_value(&contents)?;
    config.sort_all_objects();
    artifact.config = config.to_string().into();
    Ok(artifact)
}

/// Drops what `kubectl get` and generators add.
fn keep_outline(object: &mut Value) {
    let metadata =
        object.metadata().members().filter(|(key, _)| ["name", "labels", "annotations"].contains(&key.as_str()));
    object["metadata"] = metadata.map(|(key, value)| (key, value.clone())).collect();
    object.as_object_mut().map(|object| object.remove("status"));
}

async fn module(plugin: &PluginSpec, loader: &Loader) -> Result<Vec<u8>> {
    ensure!(!plugin.is_unconfined(), "only a module can be in a package, and no exec or http handler");
    match &plugin.file {
        // It may be anywhere, as in a build folder, since nothing but a module loads.
        Some(file) => Ok(load_file(file).await?.0),
        None => loader.bytes_of(&loader.offered(plugin).await?.0.pinned().location()).await,
    }
}

async fn asset(folder: &Path, location: &Location, loader: &Loader) -> Result<Vec<u8>> {
    let Some(file) = &location.file else { return Ok(loader.asset(location).await?.0) };
    let path = file.canonicalize().with_context(|| format!("cannot open {}", file.display()))?;
    ensure!(path.starts_with(folder), "{} {OUTSIDE}", file.display());
    if !path.is_dir() {
        return read_module(&path);
    }
    let ignored = HelmIgnore::of(&path)?;
    let archive = archive_folder(&path, Some((folder, "the project's folder")), |name| !ignored.covers(name))?;
    for entry in tar::Archive::new(&*archive).entries()? {
        let (mut entry, mut start) = (entry?, Vec::new());
        entry.by_ref().take(64).read_to_end(&mut start)?;
        let name = entry.path()?;
        ensure!(
            !looks_private(&name, &start),
            "{} looks private; name it in .helmignore, or to publish it make the asset an archive",
            name.display()
        );
    }
    Ok(archive)
}

/// A key, or a hidden file of the kind that tools keep credentials in.
fn looks_private(name: &Path, start: &[u8]) -> bool {
    let hidden = [".env", ".netrc", ".npmrc", ".pypirc", ".git-credentials", ".ssh", ".aws", ".kube", ".docker"];
    let is_hidden = |part: &str| hidden.contains(&part) || part.starts_with(".env.") || part == ".envrc";
    let start = String::from_utf8_lossy(start);
    name.iter().any(|part| is_hidden(&part.to_string_lossy()))
        || (start.trim_start().starts_with("-----BEGIN ") && start.contains("PRIVATE KEY"))
}

fn samples(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::from_iter(crate::project::written_files(folder)?);
    files.retain(|file| file.starts_with(folder.join("samples")));
    files
        .retain(|file| file.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|one| ending == *one)));
    files.sort();
    files.insert(0, folder.join("parent.yaml"));
    Ok(files)
}

fn present(folder: &Path, files: impl IntoIterator<Item = PathBuf>) -> Result<Vec<PathBuf>> {
    let inside = |file: PathBuf| {
        ensure!(file.canonicalize()?.starts_with(folder), "{} {OUTSIDE}", file.display());
        Ok(file)
    };
    files.into_iter().filter(|file| file.exists()).map(inside).collect()
}
