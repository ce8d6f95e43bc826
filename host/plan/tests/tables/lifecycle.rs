use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_plan::{Abilities, Need, OnUnmatch, need};

use crate::fixture;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Given {
    given: Vec<Fact>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Fact {
    // The Reconciler
    Observe,
    OnUnmatchFinalize,
    // The parent
    WrongLabel,
    WrongAnnotation,
    WasSelected,
    Deleted,
    Paused,
    SkipFinalize,
    Finalizer,
    FormerFinalizer,
    OtherFinalizer,
    // The plugin
    CannotReconcile,
    Finalizes,
    CalledWhileTerminating,
}

#[test]
fn lifecycle() {
    crate::table::check("lifecycle", |Given { given }| {
        let is = |fact| given.contains(&fact);
        let mut policy = fixture::policy(&Value::Null);
        policy.observe = is(Fact::Observe);
        policy.finalizers.push("former".into());
        policy.selection.labels = serde_json::from_value(json!({"matchLabels": {"tier": "web"}})).unwrap();
        policy.selection.annotations = serde_json::from_value(json!({"matchLabels": {"team": "shop"}})).unwrap();
        policy.selection.on_unmatch = if is(Fact::OnUnmatchFinalize) { OnUnmatch::Finalize } else { OnUnmatch::Keep };

        let mut metadata = json!({"labels": {"tier": "web"}, "annotations": {"team": "shop"}});
        for fact in &given {
            match fact {
                Fact::WrongLabel => metadata["labels"]["tier"] = "db".into(),
                Fact::WrongAnnotation => metadata["annotations"]["team"] = "bank".into(),
                Fact::Deleted => metadata["deletionTimestamp"] = "2025-01-01T00:00:00Z".into(),
                Fact::Paused => metadata["annotations"]["trimtab.dev/paused"] = "true".into(),
                Fact::SkipFinalize => metadata["annotations"]["trimtab.dev/skip-finalize"] = "true".into(),
                Fact::Finalizer => metadata["finalizers"] = json!(["finalizer.trimtab.dev/apps"]),
                Fact::FormerFinalizer => metadata["finalizers"] = json!(["former"]),
                Fact::OtherFinalizer => metadata["finalizers"] = json!(["finalizer.trimtab.dev/other"]),
                _ => {}
            }
        }
        let abilities = Abilities {
            reconciles: !is(Fact::CannotReconcile),
            finalizes: is(Fact::Finalizes),
            called_while_terminating: is(Fact::CalledWhileTerminating),
            ..Abilities::default()
        };
        let parent = fixture::parent(&json!({"metadata": metadata}));
        match need(&policy, &parent.object, abilities, is(Fact::WasSelected)) {
            Need::Finalize { cause, call: Some(hook) } => format!("Finalize({cause:?}) calling {hook:?}").into(),
            Need::Finalize { cause, call: None } => format!("Finalize({cause:?}) with no call").into(),
            other => format!("{other:?}").into(),
        }
    });
}
