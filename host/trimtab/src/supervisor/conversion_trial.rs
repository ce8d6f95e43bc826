//! Tries a new module's `convert` before it takes over. A broken one would make the kind unreadable for everyone.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::to_raw_value;
use trimtab_cluster::{Cluster, Url, is_outline};
use trimtab_controller::BoundSpec;
use trimtab_plan::Object;
use trimtab_plugins::{Converter, Module};
use trimtab_spec::TrialResult;

use super::active_config::ActiveConfig;

const MAX_PARENTS: usize = 100;

/// Holds the new module if it cannot make a conversion of a live parent that the running one can.
pub async fn try_conversion(
    cluster: &Arc<Cluster>,
    running: &ActiveConfig,
    new: &Module,
    bound: &BoundSpec,
) -> Option<TrialResult> {
    let module = running.stable.as_ref().filter(|running| running.digest() != new.digest())?;
    let old = Converter::new(module, &running.bound.reconciler)?;
    let held = |why: String, may_pass| Some(TrialResult::Held { why, may_pass });
    let failed = |error: &dyn Display| held(format!("its trial of convert met an error: {error}"), true);
    let Some(new) = Converter::new(new, &bound.reconciler) else {
        return held("it does not export convert, and the running one does".into(), false);
    };
    let everywhere = match running.bound.for_all_shards(cluster).await {
        Ok(everywhere) => everywhere,
        Err(error) => return failed(&error),
    };
    let (parents, host) = (&everywhere.parents, bound.cluster.host());
    if let Some(error) = parents.failure(None) {
        return failed(&error);
    }
    let group = match host.api.get::<Value>(&Url::fixed("/apis").segment(&parents.info.kind.group)).await {
        Ok(group) => group.unwrap_or_default(),
        Err(error) => return failed(&error),
    };
    let versions = Vec::from_iter(group["versions"].items().iter().map(|version| version["groupVersion"].text()));
    let all = parents.list(None);
    for parent in all.iter().step_by(all.len().div_ceil(MAX_PARENTS).max(1)) {
        let whole = match parent.value() {
            Some(outline) if is_outline(&outline) => {
                everywhere.fetch(&parents.info, &parent.key.id(&parents.info)).await
            }
            whole => Ok(whole),
        };
        let object = match whole {
            Ok(whole) => whole.and_then(|object| to_raw_value(&object).ok()),
            Err(problem) => return failed(&problem.message),
        };
        let Some(object) = object else { continue };
        for version in &versions {
            let Ok(there) = old.convert(&object, version).await else { continue };
            for (object, version) in [(&object, *version), (&there, &parents.info.api_version)] {
                if let Err(why) = new.convert(object, version).await
                    && old.convert(object, version).await.is_ok()
                {
                    return held(format!("unlike the running one, it {why}"), false);
                }
            }
        }
    }
    None
}
