//! The lifecycle, with a closure for a plugin, the dry-run writer, and a cluster that is a list of objects.

mod closure;

use std::sync::Arc;

use closure::{Answer, Closure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_cluster::{Api, Cluster, Snapshot};
use trimtab_contract::{Cause, Hook};
use trimtab_controller::{
    Audience, Baseline, BoundSpec, DryRun, ParentChange, ParentMemory, Plugin, Reconciling, Revision, reconcile, trial,
};
use trimtab_plan::{Abilities, Object, Reason, need, parent_finalizer_patch};
use trimtab_spec::{Reconciler, TrialResult};

const FINALIZES: Abilities = Abilities {
    reconciles: true,
    finalizes: true,
    has_effects: false,
    called_while_terminating: false,
    sees_own_edits: false,
    finalizes_after_failure: true,
};
const PLAIN: Abilities = Abilities { finalizes: false, ..FINALIZES };
const CLEANS_UP_ITSELF: Abilities = Abilities { called_while_terminating: true, ..PLAIN };

const UNMATCHED: &str = "resource: {selector: {matchLabels: {tier: none}}, onUnmatch: Finalize}";
const DELETED: &str = "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}";

fn merged(mut base: Value, yaml: &str) -> Value {
    json_patch::merge(&mut base, &serde_saphyr::from_str(yaml).unwrap());
    base
}

fn parent(name: &str, is_held: bool, edits: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "ns", "uid": name, "resourceVersion": "2", "generation": 1});
    let mut parent = json!({"apiVersion": "test.example/v1", "kind": "Thing", "metadata": metadata});
    let finalizer = parent_finalizer_patch(&parent, &[trimtab_plan::marks::finalizer("r")], is_held);
    finalizer.inspect(|patch| json_patch::merge(&mut parent, patch));
    merged(parent, edits)
}

/// A dependent as the host leaves it.
fn dependent(parent: &Value, name: &str, edits: &str) -> Value {
    let owner = json!({"apiVersion": parent["apiVersion"], "kind": "Thing", "name": parent.metadata()["name"], "uid": parent.uid(), "controller": true});
    let held = json!({"f:metadata": {"f:labels": {"f:trimtab.dev/reconciler": {}}}});
    let metadata = json!({
        "name": name, "namespace": "ns", "uid": name, "resourceVersion": "2", "ownerReferences": [owner],
        "labels": {"trimtab.dev/reconciler": "r"}, "annotations": {"trimtab.dev/parent": trimtab_plan::ObjectId::of(parent).mark()},
        "managedFields": [{"manager": trimtab_plan::marks::manager("r"), "operation": "Apply", "apiVersion": "v1", "fieldsV1": held}],
    });
    merged(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}), edits)
}

async fn bind(edits: &str, objects: Vec<Value>) -> Arc<BoundSpec> {
    let spec = json!({
        "resource": {"apiVersion": "test.example/v1", "kind": "Thing", "role": "Decorator", "writable": ["*"]},
        "plugin": {"file": "unused.wasm"},
        "dependents": [{"apiVersion": "v1", "kind": "ConfigMap"}],
    });
    let reconciler = Reconciler::from_object(&json!({"metadata": {"name": "r"}}), &merged(spec, edits)).unwrap();
    let cluster = Cluster::new(Api::offline(Snapshot::new(objects, &reconciler.spec.kinds()).unwrap()));
    BoundSpec::bind(reconciler.into(), &cluster, false).await.unwrap()
}

fn maps(names: &[&str]) -> Answer {
    let map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    (Ok(Some(names.iter().map(map).collect())), ParentChange::None)
}

fn done() -> Answer {
    (Ok(None), ParentChange::None)
}

fn fails() -> Answer {
    (Err(Reason::PluginError.because("broken")), ParentChange::None)
}

struct Row {
    name: &'static str,
    spec: &'static str,
    abilities: Abilities,
    is_held: bool,
    parent: &'static str,
    /// The edits of the one live dependent, `old`.
    old: &'static str,
    answer: fn() -> Answer,
    /// The calls, the writes, and the reason.
    wanted: &'static str,
}

const ROW: Row = Row {
    name: "",
    spec: "{}",
    abilities: PLAIN,
    is_held: false,
    parent: "{}",
    old: "{}",
    answer: || maps(&["new"]),
    wanted: "",
};

const ROWS: &[Row] = &[
    Row { name: "pruning comes last", wanted: "Reconcile Changed, Create new, Delete old, Synced", ..ROW },
    Row {
        name: "the finalizer comes first",
        abilities: FINALIZES,
        wanted: "Reconcile Changed, Patch p, Create new, Delete old, Synced",
        ..ROW
    },
    Row { name: "a failure writes nothing", answer: fails, wanted: "Reconcile Changed, PluginError", ..ROW },
    Row {
        name: "a finalizer that is no longer needed comes off",
        is_held: true,
        wanted: "Reconcile Changed, Create new, Delete old, Patch p, Synced",
        ..ROW
    },
    Row {
        name: "retention works while the parent is paused",
        parent: "metadata: {annotations: {trimtab.dev/paused: 'true'}}",
        old: "metadata: {annotations: {trimtab.dev/deletion-policy: retain}}",
        wanted: "Patch old, Paused",
        ..ROW
    },
    Row {
        name: "a name that is taken holds up pruning",
        old: "metadata: {labels: null, annotations: null, ownerReferences: null, managedFields: null}",
        answer: || maps(&["old"]),
        wanted: "Reconcile Changed, ObjectNotOwned",
        ..ROW
    },
    Row {
        name: "an unmatched parent is kept by default",
        spec: "resource: {selector: {matchLabels: {tier: none}}}",
        is_held: true,
        wanted: "released",
        ..ROW
    },
    Row {
        name: "an unmatched parent is finalized",
        spec: UNMATCHED,
        abilities: FINALIZES,
        is_held: true,
        answer: done,
        wanted: "Finalize Unmatched, Delete old, Patch p, released",
        ..ROW
    },
    Row {
        name: "a failing finalize keeps everything",
        spec: UNMATCHED,
        abilities: FINALIZES,
        is_held: true,
        answer: fails,
        wanted: "Finalize Unmatched, PluginError",
        ..ROW
    },
    Row {
        name: "a deleted parent's dependents are the garbage collector's",
        is_held: true,
        parent: DELETED,
        wanted: "Patch p, released",
        ..ROW
    },
    Row { name: "a deleted parent without the finalizer needs nothing", parent: DELETED, wanted: "released", ..ROW },
    Row {
        name: "a plugin with a finalizer of its own is called without ours",
        abilities: CLEANS_UP_ITSELF,
        parent: DELETED,
        answer: done,
        wanted: "Reconcile Deleted, released",
        ..ROW
    },
    Row { name: "an observer writes nothing", spec: "observe: true", wanted: "Reconcile Changed, Synced", ..ROW },
    Row {
        name: "the parent is deleted after its output is applied",
        answer: || (maps(&[]).0, ParentChange::Delete { why: "the test says so" }),
        wanted: "Reconcile Changed, Delete old, Delete p, Synced",
        ..ROW
    },
];

#[tokio::test]
async fn a_reconcile_takes_its_steps_in_order() {
    for row in ROWS {
        let parent = parent("p", row.is_held, row.parent);
        let bound = bind(row.spec, vec![dependent(&parent, "old", row.old), parent.clone()]).await;
        let (steps, writer) = (Mutex::new(Vec::new()), DryRun::new(&bound));
        let plugin = Closure(row.abilities, |hook: &Hook, cause: Cause, _: &Value| {
            steps.lock().push(format!("{hook:?} {cause}"));
            (row.answer)()
        });
        let audience = Audience::Caller { every_field: false };
        let with = Reconciling {
            bound: &bound,
            plugin: &plugin,
            writer: &writer,
            audience,
            interests: None,
            router: None,
            braking: None,
            ticket: None,
            parents_version: 0,
        };
        let need = need(&bound.policy, &parent, plugin.abilities(), false);
        let reason = reconcile(with, parent, need, &mut ParentMemory::default()).await.reason;

        let mut steps = steps.into_inner();
        steps.extend(writer.into_writes().iter().map(|write| format!("{:?} {}", write.verb, write.id.name)));
        steps.push(reason.map_or("released".into(), |reason| reason.to_string()));
        assert_eq!(steps.join(", "), row.wanted, "{}", row.name);
    }
}

#[tokio::test]
async fn a_trial_counts_every_deletion_that_the_change_would_bring() {
    const PAUSED: &str = "metadata: {annotations: {trimtab.dev/paused: 'true'}}";
    let with_effects = Abilities { has_effects: true, ..FINALIZES };
    let rows: [(_, _, _, fn() -> Answer, _); 10] = [
        ("{}", "{}", PLAIN, || maps(&[]), Some("delete 12 of 12")),
        ("{}", PAUSED, PLAIN, || maps(&[]), Some("delete 12 of 12")),
        ("rollout: {maxDeletions: 12}", "{}", PLAIN, || maps(&[]), None),
        ("{}", DELETED, PLAIN, || maps(&[]), None),
        ("{}", "{}", PLAIN, fails, Some("where the running one does not")),
        ("dependents: []", "{}", PLAIN, || maps(&[]), Some("abandon 12 objects")),
        ("resource: {namespaces: [other]}", "{}", with_effects, || panic!("it is called"), Some("abandon 12 objects")),
        (UNMATCHED, "{}", FINALIZES, || panic!("finalize is called"), Some("delete 12 of 12")),
        (UNMATCHED, "{}", with_effects, || panic!("it is called"), Some("delete 12 of 12")),
        ("{}", "{}", with_effects, || panic!("it is called"), None),
    ];
    for (spec, edits, abilities, answer, wanted) in rows {
        let parents = (0..12).map(|number| parent(&format!("p{number}"), true, edits));
        let objects = parents.flat_map(|parent| [dependent(&parent, parent.uid(), "{}"), parent]);
        let objects = Vec::from_iter(objects);
        let plugin = Arc::new(Closure(abilities, move |_: &Hook, _, _: &Value| answer()));
        let new = Revision { bound: bind(spec, objects.clone()).await, plugin };
        let plugin = Arc::new(Closure(PLAIN, |_: &Hook, _, parent: &Value| maps(&[parent.uid()])));
        let old = Revision { bound: bind("{}", objects).await, plugin };
        let held = match trial(&new, Baseline { old: Some(&old), is_new_module: true, is_known_to_differ: false }).await
        {
            TrialResult::Held { why, .. } => Some(why),
            _ => None,
        };
        let agrees =
            held.as_ref().zip(wanted).map_or(held.is_none() == wanted.is_none(), |(held, words)| held.contains(words));
        assert!(agrees, "{spec}, {edits}, {abilities:?}: {held:?}");
    }
}
