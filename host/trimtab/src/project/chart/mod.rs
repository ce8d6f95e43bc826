//! Makes a project of a Helm chart.

mod files;
mod kinds;
mod schema;
mod source;

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use trimtab_spec::parse_values;

use self::files::ChartFiles;
use self::kinds::Kinds;
pub use self::source::ChartSource;
use super::embedded::{self, write_all};
use super::folder::{CRD, RECONCILER};
use super::scaffold::Names;

/// Returns what the user has to look into.
pub async fn scaffold_chart(folder: &Path, source: &ChartSource) -> Result<Vec<String>> {
    let names = Names::of(folder)?;
    let (archive, remote) = source.fetch().await?;
    let mut chart = ChartFiles::read(&archive).with_context(|| format!("cannot read the chart {source}"))?;
    let (asset, copied) = match remote {
        Some(location) => (location, Vec::new()),
        None if files::is_packed(&archive) => (json!({"file": "chart.tgz"}), vec![("chart.tgz".to_owned(), archive)]),
        None => {
            chart.complete(&names.plugin);
            (
                json!({"file": "chart"}),
                chart.own.iter().map(|(name, data)| (format!("chart/{name}"), data.clone())).collect(),
            )
        }
    };
    let (kinds, spec) = (Kinds::of(&chart)?, schema::of_values(&chart)?);

    let mut files = Vec::new();
    let common = [CRD, ".gitignore"].map(|name| embedded::files(&format!("plugin-sdk/templates/common/{name}"), name));
    for (path, template) in [common.concat(), embedded::files("plugin-sdk/templates/chart/", "")].concat() {
        let mut text = names.fill_in(&template);
        if path == RECONCILER {
            text = text.replace("CHART", &asset.to_string()) + &kinds.to_yaml();
        } else if path == CRD {
            let mut crd = parse_values(text.as_bytes())?.remove(0);
            let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            let changes =
                json!({"required": null, "properties": {"spec": null, "status": {"properties": {"greeting": null}}}});
            json_patch::merge(root, &changes);
            root["properties"]["spec"] = spec.clone();
            text = serde_saphyr::to_string(&crd)?;
        } else if path == "parent.yaml" {
            files.push(("tests/defaults/input.yaml".to_owned(), text.clone().into_bytes()));
        }
        files.push((path, text.into_bytes()));
    }
    write_all(folder, files.into_iter().chain(copied))?;
    Ok(kinds.notes)
}
