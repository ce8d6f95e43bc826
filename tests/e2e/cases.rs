//! Runs `tests/cases/*.cases.yaml`, whose language `tests/cases/README.md` describes.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Api, World, documents, edited, read, repository, require};

const PARENT: &str = "Bundle/parent";

#[test]
fn basics() {
    run_file("basics");
}

#[test]
fn drift() {
    run_file("drift");
}

#[test]
fn ownership() {
    run_file("ownership");
}

#[test]
fn steady() {
    run_file("steady");
}

#[test]
fn order() {
    run_file("order");
}

#[test]
fn readiness() {
    run_file("readiness");
}

#[test]
fn replacing() {
    run_file("replacing");
}

#[test]
fn traps() {
    run_file("traps");
}

#[test]
fn mixed() {
    run_file("mixed");
}

#[test]
fn restored() {
    run_file("restored");
}

#[test]
fn versions() {
    run_file("versions");
}

#[test]
fn blocked() {
    run_file("blocked");
}

/// `CASE=word` runs only the cases with that word in their name.
fn run_file(name: &str) {
    let only = std::env::var("CASE").unwrap_or_default();
    let is_chosen = |case: &&Value| case["name"].text().contains(&only);
    let read = |name: &str| documents(&format!("tests/cases/{name}")).remove(0);
    let files = std::fs::read_dir(repository("tests/cases")).unwrap().map(|file| file.unwrap().file_name());
    let mut files = files.filter_map(|name| name.into_string().ok()).filter(|name| name.ends_with(".cases.yaml"));
    assert!(
        files.any(|name| read(&name).items().iter().any(|case| is_chosen(&case))),
        "no case has {only:?} in its name"
    );

    let cases = read(&format!("{name}.cases.yaml"));
    assert!(!cases.items().is_empty());
    let chosen = cases.items().iter().filter(is_chosen);
    let failed: Vec<_> = chosen
        .filter(|case| catch_unwind(AssertUnwindSafe(|| Case::run(case))).is_err())
        .map(|case| &case["name"])
        .collect();
    assert!(failed.is_empty(), "failed: {failed:#?}");
}

struct Case {
    world: World,
    fixtures: Value,
    uids: Mutex<HashMap<String, String>>,
}

impl Case {
    fn run(case: &Value) {
        println!("case: {}", case["name"]);
        let world = if case["collector"] == true { World::on(Api::collecting()) } else { World::new() };
        let localize = |value: &Value| {
            let text = value.to_string().replace("$ns", &world.namespace).replace("$app", "$pod.containers[name=app]");
            serde_json::from_str::<Value>(&text.replace("$pod", "spec.template.spec")).unwrap()
        };
        let (case, mut fixtures) = (localize(case), documents("tests/cases/objects.yaml").remove(0));
        case["objects"].members().for_each(|(name, object)| fixtures[name] = object.clone());
        let this = Arc::new(Self { world, fixtures, uids: Mutex::default() });

        this.configure(&case);
        this.world.start();
        case["steps"].items().iter().for_each(|step| this.perform(step));
        assert!(!this.world.relay.is_waiting_for_a_write(), "the write that the case waits for never came");
        let end = case["steps"].items().last().and_then(|step| step.get("expect")).expect("a case ends with expect");
        if end.get("parent") != Some(&Value::Null) && end["synced"].as_str().is_none_or(|reason| reason == "Synced") {
            this.check_rest();
        }
    }

    fn configure(&self, case: &Value) {
        let returned = case["steps"].items().iter().flat_map(|step| step["return"].members());
        let mut dependents = BTreeMap::new();
        for (name, _) in returned.chain(case["rules"].members()).filter(|(name, _)| case["rules"][name] != "undeclared")
        {
            let fixture = &self.fixtures[name];
            let blank = json!({"apiVersion": fixture["apiVersion"], "kind": fixture["kind"], "ignorable": ["*"]});
            let entry = dependents.entry(fixture["kind"].text()).or_insert(blank);
            *entry = edited(entry, &case["rules"][name]);
        }
        let edits = json!({"dependents": dependents.into_values().collect::<Vec<_>>()});
        self.world.configure(&[self.world.reconciler("bundle", &edits.to_string())]);
    }

    fn object(&self, name: &str) -> String {
        if name == "parent" {
            return PARENT.into();
        }
        let metadata = self.fixtures[name].metadata();
        format!(
            "{}/{}/{}",
            self.fixtures[name]["kind"].text(),
            metadata["namespace"].as_str().unwrap_or("$ns"),
            metadata["name"].text()
        )
    }

    fn in_own_version(&self, name: &str, url: &str) -> String {
        match (url.strip_prefix("/apis/"), self.fixtures[name]["apiVersion"].as_str()) {
            (Some(rest), Some(version)) => format!("/apis/{version}/{}", rest.splitn(3, '/').last().unwrap()),
            _ => url.to_owned(),
        }
    }

    fn perform(self: &Arc<Self>, step: &Value) {
        let (world, manager) = (&self.world, step["by"].as_str().unwrap_or("someone"));
        if step.get("return").or(step.get("annotate")).is_some() {
            self.declare(step);
        }
        for (verb, argument) in step.members() {
            match verb.as_str() {
                "return" | "annotate" | "by" => {}
                "set" | "status" | "scale" | "apply" | "create" | "copy" => {
                    argument.members().for_each(|(name, value)| self.interfere(verb, manager, name, value));
                }
                "refused" => argument.members().for_each(|(name, edits)| self.await_refusal(name, edits)),
                "delete" => world.delete(&self.object(argument.text())),
                "kill" => world.kill(),
                "start" => world.start(),
                "expect" => self.expect(argument),
                "ahead-of-next-write" => {
                    let (case, steps) = (self.clone(), argument.clone());
                    world.relay.ahead_of_next_write(move || steps.items().iter().for_each(|step| case.perform(step)));
                }
                _ => panic!("unknown step {verb}"),
            }
        }
    }

    fn declare(&self, step: &Value) {
        let annotations =
            step["annotate"].members().map(|(key, value)| (format!("metadata.annotations[\"{key}\"]"), value.clone()));
        let mut changes: Value = annotations.collect();
        if let Some(returned) = step.get("return") {
            changes["spec.objects"] =
                returned.members().map(|(name, edits)| edited(&self.fixtures[name], edits)).collect();
        }
        if self.world.get(PARENT).is_null() {
            self.world.add(PARENT, &changes.to_string());
        } else {
            self.world.set_as("user", PARENT, &changes);
        }
    }

    fn interfere(&self, verb: &str, manager: &str, name: &str, value: &Value) {
        let (world, fixture) = (&self.world, &self.fixtures[name]);
        let url = self.in_own_version(name, &world.url(&self.object(name)));
        match verb {
            "set" => world.api.update(&url, manager, |live| edited(live, value)),
            "status" => {
                // A Job that is complete needs this condition on later servers, and must not have it on 1.30.
                let is_unknown = |condition: &Value| {
                    condition["type"] == "SuccessCriteriaMet" && world.api.get("/version")["minor"] == "30"
                };
                world.api.update(&format!("{url}/status"), manager, |live| {
                    let mut object = edited(live, value);
                    if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
                        conditions.retain(|condition| !is_unknown(condition));
                    }
                    object
                });
            }
            "scale" => world
                .api
                .update(&format!("{url}/scale"), manager, |live| edited(live, &json!({"spec.replicas": value}))),
            "create" => {
                let (collection, _) = url.rsplit_once('/').unwrap();
                world.api.must("POST", &format!("{collection}?fieldManager={manager}"), &edited(fixture, value));
            }
            "apply" => {
                let blank = json!({"apiVersion": fixture["apiVersion"], "kind": fixture["kind"], "metadata": {"name": fixture.metadata()["name"]}});
                world.api.must("APPLY", &format!("{url}?fieldManager={manager}&force=true"), &edited(&blank, value));
            }
            _ => {
                let live = world.api.get(&url);
                let copied = ["labels", "annotations", "ownerReferences"]
                    .map(|key| (format!("metadata.{key}"), live.metadata()[key].clone()));
                world.create_as(manager, &edited(&self.fixtures[value.text()], &copied.into_iter().collect()));
            }
        }
    }

    /// Admission learns of a new policy or quota a little after it is stored.
    fn await_refusal(&self, name: &str, edits: &Value) {
        let (world, object) = (&self.world, edited(&self.fixtures[name], edits));
        let url = world.url(&format!("{}/{}", object["kind"].text(), object.metadata()["name"].text()));
        world.until(|| {
            let (status, _) =
                world.api.call("APPLY", &format!("{url}?fieldManager=someone&force=true&dryRun=All"), &object);
            require(status == 403, || format!("a write to {name} gets {status}"))
        });
    }

    fn expect(&self, wanted: &Value) {
        let world = &self.world;
        world.until(|| self.check(wanted));
        if wanted.get("parent") != Some(&Value::Null) {
            world.reconcile_again(PARENT);
            world.until(|| self.check(wanted));
        }
        let writes = world.relay.take_dependent_writes();
        assert!(
            wanted["writes"].as_u64().is_none_or(|most| writes.len() as u64 <= most),
            "too many writes: {writes:#?}"
        );
        for (name, _) in wanted.members().filter(|(name, _)| self.fixtures.get(name).is_some()) {
            self.uids.lock().insert(name.clone(), world.get(&self.object(name)).uid().to_owned());
        }
    }

    fn check(&self, wanted: &Value) -> Result<(), String> {
        let world = &self.world;
        if wanted.get("parent") != Some(&Value::Null) {
            let words: Vec<&str> = wanted["says"].items().iter().map(Object::text).collect();
            world.check_reason(PARENT, wanted["synced"].as_str().unwrap_or("Synced"), &words)?;
        }
        for (name, value) in wanted.members() {
            match name.as_str() {
                "synced" | "says" | "writes" | "recreated" => {}
                "drifted" => {
                    let drifted = read(&world.get(PARENT), "status.conditions[type=Drifted]").clone();
                    let holds = value.as_str().map_or(drifted["status"] != "True", |word| {
                        drifted["status"] == "True" && drifted["message"].text().contains(word)
                    });
                    require(holds, || format!("wanted drifted: {value}, found {drifted}"))?;
                }
                "event" => require(world.events().iter().any(|event| event.contains(value.text())), || {
                    format!("no Event says {value}")
                })?,
                _ => {
                    let live = world.check(&self.object(name), value)?;
                    let before = self.uids.lock().get(name).cloned().filter(|uid| !uid.is_empty() && !live.is_null());
                    let recreated = wanted["recreated"].items().contains(&name.as_str().into());
                    require(before.is_none_or(|uid| (uid != live.uid()) == recreated), || {
                        format!("{name}: wanted recreated to be {recreated}")
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Each further reconcile costs a synced parent one write, for its generation, also after a crash.
    fn check_rest(&self) {
        let world = &self.world;
        world.reconcile_again(PARENT);
        world.relay.take_writes();
        world.reconcile_again(PARENT);
        assert_eq!(world.relay.take_writes().len(), 1, "at rest");
        world.start();
        world.reconcile_again(PARENT);
        assert_eq!(world.relay.take_dependent_writes(), [""; 0], "after a restart");
    }
}
