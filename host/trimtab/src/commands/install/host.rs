//! `trimtab install --host`

use anyhow::Result;
use serde_json::Value;
use trimtab_cluster::Api;
use trimtab_plan::{Readiness, readiness, text};
use trimtab_spec::Gates;

use super::Options;
use super::objects::{Applier, shown, url};
use crate::commands::hosts::hosts;
use crate::commands::output::print;
use crate::manifests::webhooks::{Address, Authority};
use crate::manifests::{self, Installation};

pub async fn install(image: &str, webhooks: bool, gates: &Gates, options: &Options) -> Result<()> {
    let host = Installation {
        name: options.host_name.clone().unwrap_or("trimtab".into()),
        namespace: options.host_namespace.clone().unwrap_or("trimtab-system".into()),
    };
    let address = webhooks.then(|| Address { host: host.clone(), url: None, authority: Authority::Host });
    let mut objects = manifests::install(&host, image, &gates.to_string(), address.as_ref());
    if let Some(format) = options.output {
        return print(&format.render_objects(&objects)?);
    }
    let api = &Api::connect(&options.connection).await?;
    // Its label would keep others' pods out of a namespace that is in use.
    if !api.is_missing(&url(&objects[0])).await? {
        objects.remove(0);
    }
    let served = hosts(api).await?.remove(&host).flatten();
    anyhow::ensure!(webhooks || served.is_none(), "the host serves webhooks, which would stop; give --webhooks again");
    let applier = Applier { api, manager: "trimtab-cli", force: options.force_conflicts };
    for object in &objects {
        applier.try_out(object).await?;
    }
    let listed = String::from_iter(objects.iter().map(|object| format!("  {}\n", shown(object))));
    print(&format!(
        "The host {}, on {}, gets no right to any kind but its own:\n{listed}",
        text::line(image, 512),
        api.address()
    ))?;
    if options.dry_run {
        return Ok(());
    }
    options.confirmation.ask("Install it?")?;
    for object in &objects {
        applier.apply(object).await?;
    }
    for deployment in objects.iter().filter(|object| object["kind"] == "Deployment") {
        let pending = async || match readiness(&api.get::<Value>(&url(deployment)).await?.unwrap_or_default()) {
            Readiness::Ready => Ok(None),
            Readiness::Pending(why) => Ok(Some(format!("{}, which {why}", shown(deployment)))),
            Readiness::Failed(why) => anyhow::bail!("{} {why}", shown(deployment)),
        };
        options.patience.until(pending).await?;
    }
    print(&format!("the host runs in {}\n", host.namespace))
}
