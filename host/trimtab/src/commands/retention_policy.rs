//! Installs the retention policy for a host that came without it.

use std::time::Duration;

use serde_json::Value;
use tracing::{info, warn};
use trimtab_cluster::{Api, ApiError, Url, WriteRequest};
use trimtab_plan::Object;

use crate::manifests::retention::{ADMISSION, SHARED_POLICY, named_retention_policy};

const PAUSE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct RetentionPolicy {
    /// Do not look for the retention policy, nor install it if it is missing
    #[arg(long, env = "TRIMTAB_SKIP_RETENTION_POLICY")]
    skip_retention_policy: bool,
}

impl RetentionPolicy {
    /// Works in the background.
    pub fn ensure(&self, api: &Api) {
        if !self.skip_retention_policy {
            tokio::spawn(ensure(api.clone()));
        }
    }
}

async fn ensure(api: Api) {
    let why = loop {
        match install(&api).await {
            Ok(()) => return,
            Err(error) if matches!(error.code(), Some(400 | 403 | 404 | 422)) => break error.to_string(),
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    };
    warn!(
        "the retention policy may be missing ({why}). Without it, a deletion can overtake \
         trimtab.dev/deletion-policy: retain. Install it with: trimtab manifests | kubectl apply -f -"
    );
}

/// That of an earlier release is brought up to date.
async fn install(api: &Api) -> Result<(), ApiError> {
    let [policies, bindings] = ["validatingadmissionpolicies", "validatingadmissionpolicybindings"]
        .map(|plural| Url::group(ADMISSION).segment(plural));
    let name =
        |binding: Value| Some(binding.metadata()["name"].text().to_owned()).filter(|name| name.ends_with(".retention"));
    let (bound, [policy, binding]) = (api.list(&bindings, true, name).await?, named_retention_policy(SHARED_POLICY));
    let [policies, bindings] = [policies, bindings].map(|all| all.segment(SHARED_POLICY));
    if !(bound.is_empty() || bound.iter().any(|name| name == SHARED_POLICY)) {
        return Ok(());
    }
    let stored: Value = api.get(&policies).await?.unwrap_or_default();
    let is_current =
        ["matchConditions", "variables", "validations"].iter().all(|name| stored["spec"][name] == policy["spec"][name]);
    for (url, body, is_due) in [(policies, policy, !is_current), (bindings, binding, bound.is_empty())] {
        if is_due {
            api.write(url, "trimtab", WriteRequest::Apply { body: &body, force: true }).await?;
            info!("installed the {} {SHARED_POLICY}", body["kind"].text());
        }
    }
    Ok(())
}
