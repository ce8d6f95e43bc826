use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_plan::{
    Action, Keeping, Object, Observed, UserRules, is_inherited, is_orphaned, is_ours, is_removable, plan_dependent,
    retention_patch,
};

use crate::fixture::{self, Live, remove_common, show_problem};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Given {
    options: Value,
    adopts_unmarked: bool,
    parent: Value,
    declared: Value,
    live: Live,
}

#[test]
fn owning() {
    crate::table::check("owning", |given: Given| {
        let (mut policy, parent) = (fixture::policy(&given.options), fixture::parent(&given.parent));
        policy.options.adopts_unmarked = given.adopts_unmarked;
        let desired = fixture::desired(&policy, &parent, &given.declared);
        let live = given.live.build(&policy, &given.declared);
        let observed = Observed { live: Some(&live), ..Observed::default() };
        let plan = plan_dependent(&policy, &parent, &UserRules::default(), &desired, observed);

        let action = match &plan.action {
            Action::Blocked(problem) => show_problem(problem).into(),
            Action::Supersede(patch) => {
                let entries = patch.metadata()["managedFields"].items().iter();
                json!({"Supersede": Value::from_iter(entries.map(|entry| (entry["manager"].text(), entry["fieldsV1"].clone())))})
            }
            Action::Unchanged(_) => "Unchanged".into(),
            Action::Update(write) => {
                let owners = write.body.metadata()["ownerReferences"].items().iter();
                json!({"Update": {"owners": Value::from_iter(owners.map(|owner| owner["uid"].clone()))}})
            }
            Action::Create(_) => "Create".into(),
        };
        let facts = [
            ("ours", is_ours(&policy, &parent, &live)),
            ("inherited", is_inherited(&policy, &parent, &live)),
            ("orphaned", is_orphaned(&policy, &parent, &live)),
        ];
        let facts = Vec::from_iter(facts.into_iter().filter_map(|(fact, holds)| holds.then_some(fact)));
        let mut result = json!({"is": facts, "removal": is_removable(&policy, &parent, &live), "plan": action});
        if let Some(mut patch) = retention_patch(&policy, &parent, &live, Keeping::default()) {
            remove_common(&mut patch, &json!({"metadata": {"uid": "live-uid", "resourceVersion": "7"}}));
            result["retentionPatch"] = patch;
        }
        result
    });
}
