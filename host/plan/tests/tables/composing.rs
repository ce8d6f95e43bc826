use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_plan::{Action, FieldAction, Finding, Object, Observed, UserRules, plan_dependent};

use crate::fixture::{self, Live, show_findings, show_problem, show_write};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Given {
    #[serde(default)]
    options: Value,
    #[serde(default)]
    parent: Value,
    declared: Value,
    live: Option<Live>,
}

#[test]
fn composing() {
    crate::table::check("composing", |given: Given| {
        let (policy, parent) = (fixture::policy(&given.options), fixture::parent(&given.parent));
        let users = UserRules::read(&policy, &parent, &[]);
        let desired = fixture::desired(&policy, &parent, &given.declared);
        let live = given.live.map(|live| live.build(&policy, &given.declared));
        let [plan, brief] = [true, false].map(|verbose| {
            let observed = Observed { live: live.as_ref(), verbose, ..Observed::default() };
            plan_dependent(&policy, &parent, &users, &desired, observed)
        });
        assert_eq!(brief.action, plan.action);
        let notable = Vec::from_iter(plan.findings.iter().filter(|finding| !is_routine(finding)).cloned());
        assert_eq!(show_findings(&brief.findings), show_findings(&notable));

        let (action, write) = match &plan.action {
            Action::Create(write) => ("Create", write),
            Action::Update(write) => ("Update", write),
            Action::Unchanged(write) => ("Unchanged", write),
            Action::Supersede(patch) => panic!("{patch}"),
            Action::Blocked(problem) => {
                return json!({"blocked": show_problem(problem), "findings": show_findings(&plan.findings)});
            }
        };
        let mut result = show_write(write, &marks_and_preconditions(&desired.object, &write.body, live.is_some()));
        result["action"] = action.into();
        result["findings"] = show_findings(&plan.findings);
        result
    });
}

fn is_routine(finding: &Finding) -> bool {
    matches!(finding.action, FieldAction::InSync | FieldAction::Ignored | FieldAction::Set | FieldAction::SetOnce)
}

/// What every body must have. `stored.rs` pins the content of the state annotation.
fn marks_and_preconditions(declared: &Value, body: &Value, exists: bool) -> Value {
    let mut common = json!({"apiVersion": declared["apiVersion"], "kind": declared["kind"], "metadata": {
        "namespace": "shop",
        "name": "web",
        "resourceVersion": if exists { "7" } else { "1" },
        "labels": {"trimtab.dev/reconciler": "apps"},
        "annotations": {
            "trimtab.dev/parent": "App.example.com/shop/one",
            "state.trimtab.dev/v1": body.annotation("state.trimtab.dev/v1").unwrap(),
        },
        "ownerReferences": [{
            "apiVersion": "example.com/v1", "kind": "App", "name": "one", "uid": "parent-uid",
            "controller": true, "blockOwnerDeletion": true,
        }],
    }});
    if exists {
        common["metadata"]["uid"] = "live-uid".into();
    }
    common
}
