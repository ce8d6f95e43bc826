use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_plan::{ApplyOrder, Object, ObjectId, Outcome, Readiness, Reason, admit, may_enter};

use crate::fixture::{self, Live, show_problem};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Given {
    options: Value,
    output: Vec<Value>,
    /// By name. Any other object is applied and ready.
    outcomes: BTreeMap<String, Applied>,
    live: Vec<Live>,
}

#[derive(Deserialize)]
enum Applied {
    NotReady,
    Refused,
    NotOwned,
}

#[test]
fn pruning() {
    crate::table::check("pruning", |given: Given| {
        let (policy, parent) = (fixture::policy(&given.options), fixture::parent(&Value::Null));
        let desired = match admit(&policy, &parent, given.output.iter().map(fixture::object).collect()) {
            Ok(desired) => desired,
            Err(problem) => return show_problem(&problem).into(),
        };
        let live = Vec::from_iter(given.live.into_iter().map(|live| live.build(&policy, &Value::Null)));
        let mut order = ApplyOrder::new(&parent, &desired);
        let (waves, mut waits) = (order.waves(), Vec::new());
        for index in waves.concat() {
            if let Some(namespace) = order.namespaces.in_doubt(&desired[index].id) {
                let live = live.iter().find(|live| ObjectId::of(live) == namespace.id);
                order.namespaces.settle(namespace, may_enter(&policy, &parent, namespace, live));
            }
            let applied = |readiness| Outcome { readiness, problem: None, findings: vec![], not_allowed: vec![] };
            let outcome = match (order.wait(index), given.outcomes.get(&desired[index].id.name)) {
                (Some(problem), _) => {
                    waits.push(show_problem(&problem));
                    Outcome::unwritten(problem)
                }
                (None, Some(Applied::Refused)) => Outcome::unwritten(Reason::ApplyFailed.because("refused")),
                (None, Some(Applied::NotOwned)) => Outcome::unwritten(Reason::ObjectNotOwned.because("theirs")),
                (None, Some(Applied::NotReady)) => applied(Readiness::Pending("is starting".into())),
                (None, None) => applied(Readiness::Ready),
            };
            order.record(index, outcome);
        }
        let pruning = order.pruning(&policy, &parent, &live);

        let wave_names = |wave: &Vec<usize>| Value::from_iter(wave.iter().map(|index| &*desired[*index].id.name));
        let names = |objects: &[&Value]| Value::from_iter(objects.iter().map(|live| live.metadata()["name"].text()));
        let waves = Value::from_iter(waves.iter().map(wave_names));
        json!({"waves": waves, "waits": waits, "due": names(&pruning.due), "heldUp": names(&pruning.held_up)})
    });
}
