//! Keeps `crd.yaml` current with the parent's type.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trimtab_object::{parent_schema, with_conditions};
use trimtab_plan::Object;
use trimtab_spec::parse_values;

use super::files::{replace, starts_with_line};

/// Users' files start with it, so it must stay as it is.
const HEADER: &str =
    "# Generated from the parent's type by trimtab plugin build. Delete this line to edit the file by hand.";

/// What a toolchain makes of the parent's type.
pub enum Derived {
    /// The JSON Schemas of `spec` and `status`. The rest of the file stays.
    Schemas(Value),
    Crds(Vec<Value>),
}

pub fn is_generated(file: &Path) -> bool {
    starts_with_line(file, HEADER)
}

pub fn without_header(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').strip_prefix(HEADER).map_or(text, str::trim_start)
}

/// `parent` is an API version and a kind. The file is written only if it says something else.
pub fn keep_current(file: &Path, parent: (&str, &str), derived: Derived) -> Result<()> {
    let stored = fs::read(file).map_err(anyhow::Error::from).and_then(|text| parse_values(&text));
    let stored = stored.with_context(|| format!("cannot read {}", file.display()))?;
    let wanted =
        updated(&stored, parent, derived).with_context(|| format!("cannot keep {} current", file.display()))?;
    if wanted != stored {
        let documents = wanted.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;
        replace(file, format!("{HEADER}\n{}", documents.join("---\n")).as_bytes())?;
        tracing::info!("wrote {}", file.display());
    }
    Ok(())
}

fn updated(stored: &[Value], (api_version, kind): (&str, &str), derived: Derived) -> Result<Vec<Value>> {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let is_parents = |crd: &Value| crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == kind;
    let (mut crds, schemas) = match derived {
        Derived::Schemas(schemas) => (stored.to_vec(), Some(schemas)),
        Derived::Crds(made) => {
            let is_made = |crd: &Value| made.iter().any(|one| one.metadata()["name"] == crd.metadata()["name"]);
            let others = Vec::from_iter(stored.iter().filter(|crd| !is_made(crd) && !is_parents(crd)).cloned());
            ([made, others].concat(), None)
        }
    };
    let versions =
        crds.iter_mut().filter(|crd| is_parents(crd)).filter_map(|crd| crd["spec"]["versions"].as_array_mut());
    let mut has_parents = false;
    for defined in versions.flatten().filter(|defined| defined.is_object()) {
        let is_wanted = defined["name"] == version;
        has_parents |= is_wanted;
        match (&schemas, defined.pointer_mut("/schema/openAPIV3Schema/properties")) {
            (Some(schemas), _) if is_wanted => {
                defined["schema"] =
                    serde_json::json!({"openAPIV3Schema": parent_schema(&schemas["spec"], &schemas["status"])});
            }
            (None, Some(fields)) => fields["status"] = with_conditions(fields["status"].take()),
            _ => {}
        }
    }
    ensure!(has_parents, "there is no definition of {kind} in {api_version}, which the Reconciler names");
    Ok(crds)
}
