//! Where `plugin new` takes a chart from.

use std::fmt;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_cluster::{Api, Cluster, Snapshot};
use trimtab_plan::Object;
use trimtab_plugins::{Loader, Origin};
use trimtab_spec::{HelmChart, Location, OciReference};
use url::Url;

#[derive(clap::Args)]
pub struct ChartSource {
    /// Run this Helm chart: a folder, a .tgz, oci://registry/chart:version, or https://repository/chart
    #[arg(long, value_name = "SOURCE")]
    chart: Option<String>,
    /// Of a chart in a repository or a registry [default: the highest in a repository]
    #[arg(long, value_name = "VERSION", requires = "chart")]
    chart_version: Option<String>,
    /// Reach the registry without TLS
    #[arg(long, requires = "chart")]
    plain_http: bool,
}

impl ChartSource {
    pub fn is_given(&self) -> bool {
        self.chart.is_some()
    }

    /// The archive, and unless it is a local one, the entry for `plugin.assets` that pins it.
    pub(super) async fn fetch(&self) -> Result<(Vec<u8>, Option<Value>)> {
        let location = self.location()?;
        location.validate().context("--chart")?;
        let loader = Loader::new(Cluster::new(Api::offline(Snapshot::new(Vec::new(), &[])?)), Origin::File)?;
        let (archive, mut pinned) = loader.asset(&location).await?;
        // The tag says more than the digest of a manifest, and `sha256` pins the content anyway.
        pinned.oci.clone_from(&location.oci);
        let entry = json!(pinned);
        let given = entry.members().filter(|(_, value)| ![json!(null), json!([]), json!(false)].contains(value));
        let entry = Value::from_iter(given.map(|(key, value)| (key, value.clone())));
        Ok((archive, location.file.is_none().then_some(entry)))
    }

    fn location(&self) -> Result<Location> {
        let source = self.chart.as_deref().unwrap_or_default();
        let mut location = Location { plain_http: self.plain_http, ..Location::default() };
        if source.starts_with("oci://") {
            let mut reference: OciReference = source.parse().context("--chart")?;
            // A tag cannot have a plus, so Helm writes an underscore.
            reference.tag = self.chart_version.as_ref().map(|version| version.replace('+', "_")).or(reference.tag);
            ensure!(
                reference.tag.is_some() || reference.digest.is_some(),
                "a chart in a registry needs a tag or --chart-version"
            );
            return Ok(Location { oci: Some(reference.to_string()), ..location });
        }
        match Url::parse(source).ok().filter(|url| url.scheme().starts_with("http")) {
            Some(url) if url.path().ends_with(".tgz") => location.url = Some(source.into()),
            Some(mut url) => {
                let path = url.path().trim_end_matches('/').to_owned();
                let (base, chart) =
                    path.rsplit_once('/').context("--chart needs the chart's name after the repository")?;
                url.set_path(base);
                let version = self.chart_version.clone().unwrap_or("*".into());
                location.helm = Some(HelmChart { repository: url.into(), chart: chart.into(), version });
            }
            None => location.file = Some(source.into()),
        }
        ensure!(
            self.chart_version.is_none() || location.helm.is_some(),
            "--chart-version is for a repository or a registry"
        );
        Ok(location)
    }
}

impl fmt::Display for ChartSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location().ok().iter().flat_map(Location::source).try_for_each(|source| source.fmt(f))
    }
}
