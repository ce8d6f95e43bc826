//! `trimtab package`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_cluster::{Api, Cluster, Snapshot};
use trimtab_plan::{Object, text};
use trimtab_plugins::{Loader, Origin, Registry};
use trimtab_spec::OciReference;

use super::output::{Format, print};
use crate::package::{Package, Settings, assemble, powers};
use crate::project::Project;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Publish a project with its module, assets, CRDs, Reconcilers, samples and README, and print its reference by digest
    #[command(after_help = example!("package push greeter registry.example/team/greeter:1.0"))]
    Push {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Where it goes: registry/repository:tag
        reference: OciReference,
        /// Reach the registry without TLS
        #[arg(long)]
        plain_http: bool,
    },
    /// Show what a package holds, and what its operator may do
    #[command(after_help = example!("package inspect registry.example/team/greeter:1.0 --samples"))]
    Inspect {
        reference: OciReference,
        /// Reach the registry without TLS
        #[arg(long)]
        plain_http: bool,
        /// Print only its samples, for kubectl
        #[arg(long)]
        samples: bool,
        /// Print data in place of text
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
}

pub async fn package(command: Command) -> Result<()> {
    let loader = Loader::new(Cluster::new(Api::offline(Snapshot::new(Vec::new(), &[])?)), Origin::File)?;
    match command {
        Command::Push { folder, reference, plain_http } => push(&loader, &folder, reference, plain_http).await,
        Command::Inspect { reference, plain_http, samples, output } => {
            let package = Package::pull(&loader, &reference, plain_http).await?;
            print(&match samples {
                true => output.unwrap_or(Format::Yaml).render_objects(&package.contents.samples)?,
                false => describe(package, output)?,
            })
        }
    }
}

async fn push(loader: &Loader, folder: &Path, reference: OciReference, plain_http: bool) -> Result<()> {
    ensure!(reference.digest.is_none(), "push to a tag; the digest follows from the content");
    // A module from an earlier build must not pass for this source.
    if let Some(project) =
        Project::open(folder).ok().filter(|one| one.has_code() || one.module().is_ok_and(|file| !file.exists()))
    {
        project.build().await?;
    }
    let artifact = assemble(folder, loader).await.with_context(|| format!("cannot package {}", folder.display()))?;
    let push =
        async { artifact.push(&Registry::open(&reference, plain_http, Vec::new()).await?, reference.version()).await };
    let digest = push.await.with_context(|| format!("cannot push to {reference}"))?;
    print(&format!("{}\n", OciReference { tag: None, ..reference.at(&digest) }))
}

fn describe(Package { reference, contents, layers }: Package, output: Option<Format>) -> Result<String> {
    let mut placed = contents.reconcilers.clone();
    placed.iter_mut().for_each(|reconciler| Settings::default().apply_to(reconciler, &reference));
    let powers = powers(&placed, &Snapshot::new(contents.crds.clone(), &[])?);
    if let Some(format) = output {
        let mut data = json!(contents);
        json_patch::merge(
            &mut data,
            &json!({"name": contents.name(), "reference": reference.to_string(), "layers": layers, "may": powers}),
        );
        return format.render(&data);
    }
    let names = |objects: &[Value]| {
        text::line(&Vec::from_iter(objects.iter().map(|one| one.metadata()["name"].text())).join(", "), 4096)
    };
    let readme = String::from_iter(
        contents
            .readme
            .lines()
            .map(|line| format!("{}{}\n", " ".repeat(line.len() - line.trim_start().len()), text::line(line, 4096))),
    );
    Ok(format!(
        "Name:        {}\nReference:   {reference}\nSize:        {} bytes\nCRDs:        {}\nReconcilers: {}\nSamples:     {}\n{}\n{readme}",
        contents.name(),
        layers.values().fold(0, |sum, size| size.saturating_add(sum)),
        names(&contents.crds),
        names(&contents.reconcilers),
        names(&contents.samples),
        powers.text(None),
    ))
}
