//! `trimtab install`, `upgrade` and `uninstall`

mod crds;
mod host;
mod objects;
mod plan;
mod removal;
mod review;
mod steps;

use anyhow::{Context, Result, ensure};
use trimtab_cluster::{Api, Cluster, Connection};
use trimtab_plugins::{Loader, Origin};
use trimtab_spec::{Gates, OciReference, is_dns_label};

use self::plan::Plan;
pub use self::removal::{UninstallArguments, uninstall};
use super::output::{Format, print};
use super::waiting::{Confirmation, Patience};
use crate::package::{Package, SettingFlags};

#[derive(clap::Args)]
pub struct InstallArguments {
    /// The package: registry/repository:tag
    #[arg(required_unless_present = "host")]
    reference: Option<OciReference>,
    /// Install the host itself, with the objects that the Helm chart has
    #[arg(long, requires = "image", conflicts_with_all = ["reference", "SettingFlags"])]
    host: bool,
    /// The host's image
    #[arg(long, requires = "host", conflicts_with = "reference")]
    image: Option<String>,
    /// Let the host serve admission and conversion hooks
    #[arg(long, requires = "host", conflicts_with = "reference")]
    webhooks: bool,
    #[command(flatten)]
    settings: SettingFlags,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct UpgradeArguments {
    /// The new version of a package that is installed
    reference: OciReference,
    #[command(flatten)]
    settings: SettingFlags,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// The host's namespace [default: that of the cluster's only host; for a new one, trimtab-system]
    #[arg(long, value_name = "NS")]
    host_namespace: Option<String>,
    /// The name of the host's Deployment and service account [default: the same; for a new one, trimtab]
    #[arg(long, value_name = "NAME")]
    host_name: Option<String>,
    /// Show it, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the objects, as for Flux or Argo CD
    #[arg(short, long, value_name = "FORMAT", requires = "dry_run")]
    output: Option<Format>,
    /// Take over fields, roles and webhooks that another tool has set
    #[arg(long)]
    force_conflicts: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Install,
    Upgrade,
}

pub async fn install(arguments: InstallArguments, gates: &Gates) -> Result<()> {
    let InstallArguments { reference, image, webhooks, settings, options, .. } = arguments;
    for name in options.host_namespace.iter().chain(&options.host_name) {
        ensure!(is_dns_label(name), "`{name}` must be at most 63 lower-case letters, digits and dashes");
    }
    match reference {
        Some(reference) => install_package(Mode::Install, &reference, settings, &options).await,
        None => host::install(&image.unwrap_or_default(), webhooks, gates, &options).await,
    }
}

pub async fn upgrade(UpgradeArguments { reference, settings, options }: UpgradeArguments) -> Result<()> {
    install_package(Mode::Upgrade, &reference, settings, &options).await
}

async fn install_package(mode: Mode, reference: &OciReference, flags: SettingFlags, options: &Options) -> Result<()> {
    let (plain_http, given) = (flags.plain_http, flags.read()?);
    let cluster = Cluster::new(Api::connect(&options.connection).await?);
    let loader = Loader::new(cluster.clone(), Origin::File)?;
    let package = Package::pull(&loader, reference, plain_http).await?;
    let plan = Plan::new(&cluster, &loader, &package, given, (mode, options)).await?;
    review::check_crds(&cluster.api, &plan).await?;
    if let Some(format) = options.output {
        return print(&format.render_objects(&plan.objects)?);
    }
    steps::try_out(&cluster.api, &plan, options).await?;
    print(&review::summary(&cluster, &plan).await)?;
    if options.dry_run {
        return Ok(());
    }
    options.confirmation.ask(if mode == Mode::Install { "Install it?" } else { "Upgrade it?" })?;
    // The question may have been open for long.
    review::check_crds(&cluster.api, &plan).await?;
    let name = &plan.name;
    steps::carry_out(&cluster, &plan, options).await.with_context(|| match mode {
        Mode::Install => format!("{name} is partly installed; run this again, or `trimtab uninstall {name}`"),
        Mode::Upgrade => format!("{name} is partly upgraded; run this again, or upgrade to the version before"),
    })?;
    print(&format!("{name} runs {}\n", package.reference))
}
