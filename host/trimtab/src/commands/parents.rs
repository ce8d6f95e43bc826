//! `trimtab suspend`, `resume` and `reconcile`

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_cluster::{Api, Cluster, Connection, Url, WriteRequest};
use trimtab_plan::{KindInfo, Object, ObjectId, Reason, Target, annotations, marks, text};
use trimtab_spec::{Status, is_dns_label};

use super::output::print;
use super::status::stored_reconcilers;
use super::subject::named_target;
use super::waiting::Patience;
use crate::supervisor::reconciler_url;

const MANAGER: &str = "trimtab-cli";

#[derive(clap::Args)]
pub struct PauseArguments {
    /// A Reconciler in the cluster, or one parent, such as webapp/shop
    #[arg(value_name = "NAME|KIND/NAME")]
    subject: String,
    /// Return without waiting for a Reconciler's host
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct ReconcileArguments {
    /// A parent, such as webapp/shop
    #[arg(value_name = "KIND/NAME", value_parser = named_target)]
    parent: Target,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
struct Place {
    /// The parent's namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

impl Place {
    async fn find(&self, cluster: &Cluster, target: &Target) -> Result<(Url, Value)> {
        let is_named = |info: &&KindInfo| {
            target.names_kind(&info.kind)
                || (target.kind == info.plural && target.group.as_ref().is_none_or(|group| *group == info.kind.group))
        };
        let served = cluster.discovery.served().await?;
        let kinds = Vec::from_iter(served.iter().filter(is_named));
        let all = text::first_few(kinds.iter().map(|info| info.kind.to_string()), ", ");
        let info = kinds.iter().find(|info| kinds.len() == 1 || info.kind.group.is_empty());
        let info = info.with_context(|| match kinds.len() {
            0 => format!("the cluster serves no kind {}", target.kind),
            _ => format!("say which kind: {all}"),
        })?;
        let namespace =
            target.namespace.as_deref().or(self.namespace.as_deref()).unwrap_or(cluster.api.default_namespace());
        ensure!(is_dns_label(namespace), "`{namespace}` is not the name of a namespace");
        let (name, namespace) =
            (target.name.as_deref().unwrap_or_default(), if info.namespaced { namespace } else { "" });
        let (url, place) = (Url::object(info, namespace, name), if info.namespaced { " in " } else { "" });
        let object = cluster.api.get_or_cut(&url).await?;
        let object = object.with_context(|| format!("there is no {}/{name}{place}{namespace}", info.kind.kind))?;
        if let Some(parent) = object.annotation(marks::PARENT).and_then(ObjectId::from_mark) {
            let stored = stored_reconcilers(&cluster.api, None).await.unwrap_or_default();
            let is_parent = stored.iter().any(|one| trimtab_plan::GroupKind::of(&one["spec"]["resource"]) == info.kind);
            ensure!(is_parent || !info.kind.is_built_in(), "that is a dependent; name its parent, {parent}");
        }
        Ok((url, object))
    }
}

async fn annotate(api: &Api, url: &Url, key: &str, value: Option<&str>) -> Result<Value> {
    let patch = json!({"metadata": {"annotations": {key: value}}});
    let written = api.write(url.clone(), MANAGER, WriteRequest::MergePatch(&patch)).await?;
    Ok(written.cached.value_or_cut().unwrap_or_default())
}

pub async fn set_paused(is_paused: bool, PauseArguments { subject, no_wait, place }: PauseArguments) -> Result<()> {
    let cluster = Cluster::new(Api::connect(&place.connection).await?);
    let (url, object) = match subject.contains('/') {
        true => place.find(&cluster, &named_target(&subject).map_err(anyhow::Error::msg)?).await?,
        false => (reconciler_url(&subject), stored_reconcilers(&cluster.api, Some(&subject)).await?.remove(0)),
    };
    let (id, written) =
        (ObjectId::of(&object), annotate(&cluster.api, &url, marks::PAUSED, is_paused.then_some("true")).await?);
    ensure!(annotations::is_paused(&written) == is_paused, "{id} is also paused by a label or a misspelt annotation");
    if id.kind.is("trimtab.dev", "Reconciler") && !no_wait {
        let pending = async || {
            let status =
                Status::of(&cluster.api.get::<Value>(&url).await?.with_context(|| format!("{id} was deleted"))?)?;
            let has_followed = status.conditions.first().is_some_and(|ready| (ready.reason == "Paused") == is_paused);
            Ok((!has_followed).then(|| format!("a host to follow; the annotation on {id} is changed")))
        };
        place.patience.until(pending).await?;
    }
    print(&format!("{} is {}\n", text::line(&id.to_string(), 1024), if is_paused { "suspended" } else { "resumed" }))
}

pub async fn reconcile(ReconcileArguments { parent, place }: ReconcileArguments) -> Result<()> {
    let cluster = Cluster::new(Api::connect(&place.connection).await?);
    let (api, (url, object)) = (&cluster.api, place.find(&cluster, &parent).await?);
    let (id, request) = (ObjectId::of(&object), format!("{:x}", jiff::Timestamp::now().as_nanosecond()));
    let events =
        Url::group("v1").segment("namespaces").segment(object.metadata()["namespace"].as_str().unwrap_or("default"));
    let events = events
        .segment("events")
        .query("fieldSelector", &format!("reason=Reconciled,involvedObject.uid={}", object.uid()));
    annotate(api, &url, marks::RECONCILE, Some(&request)).await?;

    let mut answer = None;
    let pending = async || {
        let of_request = |event: Value| Some(event["message"].text().strip_prefix(&request)?.trim().to_owned());
        answer = api.list(&events, false, of_request).await?.pop();
        Ok(answer.is_none().then(|| format!("a host to reconcile {id}")))
    };
    let waited = place.patience.until(pending).await;
    let withdraw = |live: &Value| {
        let patch =
            json!({"metadata": {"resourceVersion": live.resource_version(), "annotations": {marks::RECONCILE: null}}});
        (live.annotation(marks::RECONCILE) == Some(&request)).then_some(patch)
    };
    api.patch_latest(&url, "", MANAGER, None, withdraw).await?;
    waited?;
    let answer = answer.unwrap_or_default();
    let (reason, message) = answer.split_once(' ').unwrap_or((&answer, ""));
    let said = format!("{id}: {reason}{}{message}", if message.is_empty() { "" } else { ": " });
    ensure!([Reason::Synced, Reason::Waiting].iter().any(|good| good.to_string() == reason), said);
    print(&format!("{}\n", text::line(&said, 4096)))
}
