//! A certificate for the webhooks with no cert-manager.
//!
//! Replicas share an authority in a Secret, and each signs a serving certificate of its own with it. Every replica keeps
//! the Secret and the `caBundle` fields current, since a standby serves too. Each write has a precondition.

mod bundles;
mod rotation;
mod secret;
mod targets;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
pub use bundles::CERT_MANAGER;
use http::Uri;
use serde_json::Value;
pub use targets::Target;
use tracing::{info, warn};
use trimtab_cluster::{Cached, Stamp, Url, WriteRequest};
use trimtab_plan::Object;

use self::rotation::{Authorities, Authority};
use self::targets::Targets;
use super::webhooks::Serving;
use crate::supervisor::Supervisor;

const MANAGER: &str = "trimtab-authority";
/// How often the caches of the targets are looked at, which takes no request.
const TICK: Duration = Duration::from_millis(250);
/// How often the Secret is read, and how soon a write that failed is tried again.
const REFRESH: Duration = Duration::from_secs(10);

/// What the API server calls the host.
pub struct Name {
    pub service: String,
    pub namespace: String,
    /// For a host outside the cluster.
    pub url: Option<Uri>,
}

impl Name {
    pub fn secret(service: &str) -> String {
        format!("{service}-authority")
    }

    fn hosts(&self) -> Vec<String> {
        let outside = self.url.iter().filter_map(Uri::host).map(|host| host.trim_matches(['[', ']']).to_owned());
        [format!("{}.{}.svc", self.service, self.namespace)].into_iter().chain(outside).collect()
    }

    fn is_called_by(&self, client: &Value) -> bool {
        let (service, url) = (&client["service"], client["url"].text().parse::<Uri>());
        (service["name"] == self.service && service["namespace"] == self.namespace)
            || self.url.as_ref().is_some_and(|ours| url.is_ok_and(|url| url.authority() == ours.authority()))
    }
}

struct Keeper {
    supervisor: Arc<Supervisor>,
    name: Name,
    authorities: Authorities,
    signer: Authority,
    serving: Arc<Serving>,
    /// The version of each target that was looked at since the Secret was last read.
    seen: HashMap<String, Stamp>,
    /// The last failure that was logged, by what it was about.
    told: HashMap<String, String>,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// Returns once there is a certificate, and goes on in the background.
pub async fn start(supervisor: &Arc<Supervisor>, name: Name) -> Result<Arc<Serving>> {
    let renewed = secret::renew(&supervisor.shared.cluster.api, &name, &Authorities::default(), now()).await;
    let authorities =
        renewed.context("with no --webhook-cert, it needs the rights that `trimtab manifests --webhooks` prints")?;
    let signer = authorities.current(now()).context("there is no authority")?.clone();
    let serving = Serving::new(signer.issue(name.hosts())?);
    let (seen, told) = Default::default();
    tokio::spawn(
        Keeper { supervisor: supervisor.clone(), name, authorities, signer, serving: serving.clone(), seen, told }
            .run(),
    );
    Ok(serving)
}

impl Keeper {
    async fn run(mut self) {
        let (mut targets, mut refreshed) = (Targets::default(), Instant::now());
        loop {
            if refreshed.elapsed() > REFRESH {
                let result = self.refresh().await;
                self.tell(String::new(), result);
                self.seen.clear();
                refreshed = Instant::now();
            }
            for (url, cached) in targets.find(&self.supervisor, &self.name).await {
                if self.seen.insert(url.to_string(), cached.stamp) != Some(cached.stamp) {
                    let result = self.fill_in(&url, &cached).await;
                    self.tell(url.to_string(), result);
                }
            }
            // Last, since an authority that replaces a lost one is trusted only from here on.
            let result = self.switch();
            self.tell("certificate".into(), result);
            tokio::time::sleep(TICK).await;
        }
    }

    async fn refresh(&mut self) -> Result<()> {
        let renewed = secret::renew(&self.supervisor.shared.cluster.api, &self.name, &self.authorities, now()).await?;
        if renewed != self.authorities {
            self.authorities = renewed;
            self.seen.clear();
        }
        Ok(())
    }

    fn switch(&mut self) -> Result<()> {
        if let Some(signer) = self.authorities.current(now()).filter(|signer| **signer != self.signer) {
            self.serving.replace(signer.issue(self.name.hosts())?);
            self.signer = signer.clone();
            info!("serving a certificate from its next authority");
        }
        Ok(())
    }

    async fn fill_in(&mut self, url: &Url, cached: &Cached) -> Result<()> {
        let live = cached.value_or_cut().unwrap_or_default();
        let patch = |this: &Self| bundles::patch(&live, &this.name, |has| this.authorities.bundle(has, now()));
        if patch(self).is_none() {
            return Ok(());
        }
        let shown = format!("the caBundle of {} {}", live["kind"].text(), cached.key);
        if live.annotation(CERT_MANAGER).is_some() {
            bail!("{shown} is left to cert-manager, which does not know this host's authority; remove {CERT_MANAGER}");
        }
        // Another replica may have written it from a newer Secret.
        self.refresh().await?;
        let Some(patch) = patch(self) else { return Ok(()) };
        match self.supervisor.shared.cluster.api.write(url.clone(), MANAGER, WriteRequest::JsonPatch(&patch)).await {
            Ok(_) => info!("filled in {shown}"),
            // The watch brings the version that got in first.
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => bail!("cannot fill in {shown}: {error}"),
        }
        Ok(())
    }

    fn tell(&mut self, subject: String, result: Result<()>) {
        match result.map_err(|error| format!("{error:#}")) {
            Ok(()) => drop(self.told.remove(&subject)),
            Err(error) if self.told.insert(subject, error.clone()).as_ref() != Some(&error) => warn!("{error}"),
            Err(_) => {}
        }
    }
}
