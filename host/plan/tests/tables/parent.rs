use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_plan::{ParentWriter, Part, Reason, Summary, UserRules};

use crate::fixture::{self, Managers, show_findings, show_problem, show_write, with_managers};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Given {
    decorator: bool,
    forces_parent_fields: bool,
    declared: Option<Value>,
    reconcile: Option<Reconcile>,
    live: Value,
    managers: Managers,
}

#[derive(Deserialize)]
enum Reconcile {
    Succeeded,
    Failed,
}

#[test]
fn parent() {
    crate::table::check("parent", |given: Given| {
        let mut policy = fixture::policy(&Value::Null);
        policy.parent.controller = !given.decorator;
        policy.options.forces_parent_fields = given.forces_parent_fields;
        let mut parent = fixture::parent(&given.live);
        parent.object = with_managers(parent.object, &given.managers);
        let summary = given.reconcile.map(|reconcile| match reconcile {
            Reconcile::Succeeded => Summary::default(),
            Reconcile::Failed => Reason::PluginError.because("it failed").into(),
        });
        let writer = ParentWriter {
            policy: &policy,
            parent: &parent,
            users: &UserRules::read(&policy, &parent, &[]),
            fields: given.declared.as_ref(),
            summary: summary.as_ref(),
            now: "now",
            verbose: false,
        };
        let identity = fixture::parent(&Value::Null).object;
        let show = |part| {
            let plan = writer.plan(part, &parent.object, None);
            let mut shown = plan.write.map_or(json!({}), |write| show_write(&write, &identity));
            if let Some(problem) = &plan.problem {
                shown["problem"] = show_problem(problem).into();
            }
            if !plan.findings.is_empty() {
                shown["findings"] = show_findings(&plan.findings);
            }
            shown
        };
        json!({"main": show(Part::Main), "status": show(Part::Status)})
    });
}
