//! `trimtab tree`: a parent, its dependents and their pods.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use trimtab_cluster::{Api, Key, Url};
use trimtab_controller::{Intent, PreviewedObject};
use trimtab_plan::{FieldAction, Object, ObjectId, Readiness, readiness};

use super::output::{Format, print, table};
use super::subject::{Previewed, Subject, preview};

/// Pods, and what stands between them and a workload.
const DESCENDANTS: [(&str, &str, &str); 3] =
    [("v1", "Pod", "pods"), ("apps/v1", "ReplicaSet", "replicasets"), ("batch/v1", "Job", "jobs")];
const MAX_DEPTH: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// Print data in place of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
struct Node {
    object: String,
    ready: bool,
    /// The fields that differ from what the plugin declares.
    drift: Vec<String>,
    message: String,
    children: Vec<Node>,
}

/// By the UID of their owner.
type Owned = HashMap<String, Vec<Value>>;

pub async fn tree(Arguments { subject, output }: Arguments) -> Result<()> {
    let mut roots = Vec::new();
    for previewed in preview(subject).await? {
        roots.push(root(&previewed).await);
    }
    let mut rows = Vec::new();
    roots.iter().for_each(|root| root.add_rows("", "", &mut rows));
    print(&match output {
        Some(format) => format.render(&json!({"items": roots}))?,
        None => table("", ["OBJECT", "READY", "DRIFT", "MESSAGE"], rows).replace(BLANK, " "),
    })
}

async fn root(Previewed { bound, preview, .. }: &Previewed) -> Node {
    let parent = &preview.parent.id;
    let live = |id: &ObjectId| bound.dependents_of(&id.kind)?.get(&Key::of(id))?.value_or_cut();
    let may_have_pods = |id: &&ObjectId| ["apps", "batch"].contains(&&*id.kind.group) || !id.kind.is_built_in();
    let homes = preview.objects().map(|one| &one.id).filter(|id| may_have_pods(id) && !id.namespace.is_empty());
    let owned = descendants(&bound.cluster.api, homes.map(|id| &*id.namespace).collect()).await;
    let drift = |object: &PreviewedObject| {
        let drifted = object.findings.iter().filter(|one| one.is_drift() || one.action == FieldAction::Correct);
        drifted.map(|one| preview.secrets.hide(&one.path.to_string())).collect()
    };
    let dependent = |object: &PreviewedObject| {
        let (live, kind) = (live(&object.id), bound.policy.dependent(&object.id.kind));
        let (ready, why) = match (live.as_ref().zip(kind), &object.intent) {
            (Some((live, kind)), _) => judged(kind.readiness(live)),
            (None, Intent::Create) => (false, "does not exist yet".into()),
            // A resource outside the cluster, or an object that is another's.
            (None, intent) => (matches!(intent, Intent::Nothing | Intent::Update), String::new()),
        };
        let message = match &object.intent {
            Intent::Blocked(problem) if preview.stopped_by.is_none() => problem.message.clone(),
            Intent::Delete(_) | Intent::DeleteLater => "is to be deleted".into(),
            _ => why,
        };
        let children = live.map(|live| children(&live, parent, &owned, MAX_DEPTH)).unwrap_or_default();
        Node {
            object: object.id.shown_to(parent),
            ready,
            drift: drift(object),
            message: preview.secrets.hide(&message),
            children,
        }
    };
    // Only the host has seen what the server refuses.
    let shown = bound.parents.get(&Key::of(parent)).and_then(|cached| cached.value_or_cut()).unwrap_or_default();
    let mut conditions = shown["status"]["conditions"].items().iter().filter(|_| bound.policy.parent.controller);
    let unsynced = conditions.find(|one| one["type"] == "Synced" && one["status"] == "False");
    let unsynced = unsynced.map(|one| format!("{}: {}", one["reason"].text(), one["message"].text()));
    let unready = unsynced.or_else(|| preview.summary.why_unready());
    Node {
        object: parent.to_string(),
        ready: unready.is_none(),
        drift: drift(&preview.parent),
        message: preview.secrets.hide(&unready.unwrap_or_default()),
        children: preview.objects().filter(|one| !matches!(one.intent, Intent::Act(_))).map(dependent).collect(),
    }
}

fn judged(readiness: Readiness) -> (bool, String) {
    match readiness {
        Readiness::Ready => (true, String::new()),
        Readiness::Pending(why) | Readiness::Failed(why) => (false, why),
    }
}

async fn descendants(api: &Api, namespaces: BTreeSet<&str>) -> Owned {
    let mut owned = Owned::new();
    for (namespace, (api_version, kind, plural)) in
        namespaces.into_iter().flat_map(|name| DESCENDANTS.map(|kind| (name, kind)))
    {
        let url = Url::group(api_version).segment("namespaces").segment(namespace).segment(plural);
        let note = |mut object: Value| {
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
            let owners = object.metadata()["ownerReferences"].items();
            let owner = owners.iter().find(|owner| owner["controller"] == true)?["uid"].text().to_owned();
            owned.entry(owner).or_default().push(object);
            None::<()>
        };
        if let Err(error) = api.list(&url, false, note).await {
            tracing::warn!("{plural} are left out: {error}");
        }
    }
    owned
}

fn children(owner: &Value, parent: &ObjectId, owned: &Owned, depth: usize) -> Vec<Node> {
    let node = |object: &Value| {
        let ((ready, message), children) = (judged(readiness(object)), children(object, parent, owned, depth - 1));
        let is_history = object["kind"] == "ReplicaSet" && object["spec"]["replicas"] == 0 && children.is_empty();
        let object = ObjectId::of(object).shown_to(parent);
        (!is_history).then_some(Node { object, ready, drift: Vec::new(), message, children })
    };
    owned.get(owner.uid()).filter(|_| depth > 0).into_iter().flatten().filter_map(node).collect()
}

/// Stands for a space in an indentation, which a table's cell would trim.
const BLANK: char = '\u{2800}';

impl Node {
    fn add_rows(&self, branch: &str, indent: &str, rows: &mut Vec<[String; 4]>) {
        let ready = if self.ready { "True" } else { "False" }.into();
        rows.push([format!("{branch}{}", self.object), ready, self.drift.join(", "), self.message.clone()]);
        for (index, child) in self.children.iter().enumerate() {
            let (branch, stem) = if index + 1 == self.children.len() { ('└', BLANK) } else { ('├', '│') };
            child.add_rows(&format!("{indent}{branch}─"), &format!("{indent}{stem}{BLANK}"), rows);
        }
    }
}
