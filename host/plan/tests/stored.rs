//! What the host stores on a dependent. If this changes, an upgrade rewrites every dependent in the cluster.

use std::sync::Arc;

use serde_json::{Value, json};
use trimtab_plan::{
    Action, DependentKind, GroupKind, KindInfo, Observed, Parent, ParentKind, Policy, Reason, Schema, UserRules, admit,
    parse_output, plan_dependent,
};

fn plan(spec: Value) -> Action {
    let info = |kind| {
        let (api_version, kind) = ("example.com/v1".into(), GroupKind::new("example.com/v1", kind));
        Arc::new(KindInfo {
            api_version,
            kind,
            plural: String::new(),
            namespaced: true,
            status_subresource: false,
            schema: Schema::default(),
        })
    };
    let options = json!({"apiVersion": "example.com/v1", "kind": "Part", "ignoreFieldDrift": ["spec.size"], "additiveMembers": ["spec.members"]});
    let kind = DependentKind::new(serde_json::from_value(options).unwrap(), Some(info("Part")));
    let policy = Policy::new("parts", ParentKind::new(info("Whole"), true, None, &[]).unwrap(), vec![kind.into()]);
    let parent = Parent::new(
        json!({"apiVersion": "example.com/v1", "kind": "Whole", "metadata": {"namespace": "shop", "name": "one", "uid": "1"}}),
    );
    let metadata = json!({"name": "part", "annotations": {"output.trimtab.dev/deletion-policy": "WithParent"}});
    let desired = admit(
        &policy,
        &parent,
        vec![json!({"apiVersion": "example.com/v1", "kind": "Part", "metadata": metadata, "spec": spec})],
    );
    plan_dependent(&policy, &parent, &UserRules::default(), &desired.unwrap()[0], Observed::default()).action
}

#[test]
fn marks_and_state_keep_their_form() {
    let Action::Create(write) = plan(json!({"size": 1, "members": [{"name": "a"}], "colour": "red"})) else { panic!() };
    let metadata = &write.body["metadata"];
    assert_eq!(metadata["labels"], json!({"trimtab.dev/reconciler": "parts"}));
    let state = r#"{"digest":"hdO-6AcnzVHHjhQ7y0sCToWV","set":["98cjhaxP"],"shared":{".\"spec\".\"members\"":[{"name":"a"}]},"deletionPolicy":"WithParent","secrets":false,"after":[]}"#;
    assert_eq!(
        metadata["annotations"],
        json!({"trimtab.dev/parent": "Whole.example.com/shop/one", "state.trimtab.dev/v1": state})
    );
}

#[test]
fn the_state_and_the_output_have_limits() {
    assert!(matches!(plan(json!({"members": ["x".repeat(127 << 10)]})), Action::Create(_)));
    assert!(
        matches!(plan(json!({"members": ["x".repeat(128 << 10)]})), Action::Blocked(problem) if problem.reason == Reason::LimitExceeded)
    );
    assert!(parse_output(&vec!["{}".to_owned(); 10_000]).is_ok());
    assert_eq!(parse_output(&vec!["{}".to_owned(); 10_001]).unwrap_err().reason, Reason::LimitExceeded);
}
