//! A Helm repository: an `index.yaml` that lists the versions of its charts, and where their archives are.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use semver::Version;
use serde::Deserialize;
use trimtab_contract::digest;
use trimtab_sandbox::MAX_MODULE_BYTES;
use trimtab_spec::{HelmChart, is_loopback};

use super::cache::ModuleCache;
use super::download;

#[derive(Deserialize)]
struct Index {
    entries: HashMap<String, Option<Vec<Entry>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Entry {
    version: String,
    urls: Vec<String>,
    digest: Option<String>,
}

/// The archive and its version.
pub async fn pull(repository: &Url, wanted: &HelmChart, cache: &ModuleCache) -> Result<(Vec<u8>, String)> {
    let mut index_url = repository.clone();
    index_url.set_path(&format!("{}/index.yaml", repository.path().trim_end_matches('/')));
    let (index, chart) = (download::get(index_url.clone(), MAX_MODULE_BYTES).await?, wanted.clone());
    let entry = tokio::task::spawn_blocking(move || choose(&index, &chart)).await??;
    let listed = entry.digest.filter(|digits| !digits.is_empty());
    let listed = listed.map(|digits| format!("sha256:{}", digits.trim_start_matches("sha256:")));
    if let Some(archive) = listed.as_ref().and_then(|listed| cache.module(listed)) {
        return Ok((archive, entry.version));
    }
    // A relative address keeps the repository's credentials, and another server's gets none.
    let mut url = index_url.join(entry.urls.first().context("its index has no address for it")?)?;
    ensure!(url.scheme() != "oci", "its index points to {url}; name that under oci");
    if url.origin() == repository.origin() && url.username().is_empty() {
        _ = url.set_username(repository.username()).and(url.set_password(repository.password()));
    }
    ensure!(
        listed.is_some() || url.scheme() == "https" || is_loopback(repository) || url.origin() == repository.origin(),
        "its index has no digest for it, and an address without TLS"
    );
    let archive = download::get(url, MAX_MODULE_BYTES).await?;
    ensure!(listed.is_none_or(|listed| listed == digest(&archive)), "it does not have the digest in its index");
    Ok((archive, entry.version))
}

fn choose(index: &[u8], wanted: &HelmChart) -> Result<Entry> {
    // The size of the download bounds all but aliases, which have a limit of their own.
    let mut options = serde_saphyr::Options::default();
    if let Some(budget) = &mut options.budget {
        (budget.max_events, budget.max_nodes, budget.max_total_scalar_bytes) = (usize::MAX, usize::MAX, usize::MAX);
    }
    options.with_snippet = false;
    let mut index: Index = serde_saphyr::from_slice_with_options(index, options).context("index.yaml")?;
    let entries = index.entries.remove(&wanted.chart).flatten().context("the repository has no such chart")?;
    let (range, version) =
        (wanted.range()?, |entry: &Entry| Version::parse(entry.version.trim_start_matches('v')).ok());
    let fitting = entries.into_iter().filter(|entry| version(entry).is_some_and(|version| range.matches(&version)));
    fitting
        .max_by_key(|entry| (entry.version == wanted.version, version(entry)))
        .context("the chart has no such version")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_version_in_the_range_is_chosen() {
        let versions = ["1.2.0", "1.2.5", "v1.10.0", "2.0.0-rc.1", "latest"].map(|one| format!("{{version: {one}}}"));
        let index = format!("entries:\n  none:\n  web: [{}]\n", versions.join(", "));
        for (version, chosen) in [
            ("1.2.0", Some("1.2.0")),
            ("1.2", Some("1.2.5")),
            ("1.2.x", Some("1.2.5")),
            ("^1.2", Some("v1.10.0")),
            ("*", Some("v1.10.0")),
            (">=1.0, <1.3", Some("1.2.5")),
            ("v2.0.0-rc.1", Some("2.0.0-rc.1")),
            ("1.2.1", None),
        ] {
            let wanted = HelmChart { repository: String::new(), chart: "web".into(), version: version.into() };
            assert_eq!(
                choose(index.as_bytes(), &wanted).ok().map(|entry| entry.version).as_deref(),
                chosen,
                "{version}"
            );
        }
    }
}
