//! News of a dependent's status, for a parent that is at rest.

use serde_json::json;

use crate::harness::{Fault, World, require};

const APP: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: $name}, spec: {selector: {matchLabels: {a: b}}, \
    template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}}";

const DEPLOYMENTS: &str = "dependents: [{apiVersion: apps/v1, kind: Deployment}]";
const READY: &str = "{observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}";
const UNREADY: &str =
    "{observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 0, availableReplicas: 0}";
const IS_READY: &str = "'status.conditions[type=Ready].status': 'True'";
const IS_UNREADY: &str = "'status.conditions[type=Ready].status': 'False'";

fn app(name: &str) -> String {
    APP.replace("$name", name)
}

fn report(world: &World, name: &str, status: &str) {
    world.api.must(
        "PATCH",
        &format!("{}/status", world.url(&format!("Deployment/{name}"))),
        &json!({"status": world.yaml(status)}),
    );
}

#[test]
fn a_status_calls_only_a_plugin_that_reads_it() {
    let world = World::new();
    world.run("probe", DEPLOYMENTS);
    for (name, step) in [("blind", "{log: blind}"), ("reader", "{dependents: [apps/v1, Deployment]}, {log: reader}")] {
        world.add(&format!("Probe/{name}"), &format!("spec: {{steps: [{step}], objects: [{}]}}", app(name)));
        world.expect_reason(&format!("Probe/{name}"), "Synced", &[]);
        report(&world, name, READY);
        world.expect(&format!("Probe/{name}"), IS_READY);
    }
    let calls = |name| world.times_logged(&format!("plugin: {name}"));
    let before = calls("blind");
    // One watch has both, so the first change has been routed once the second has had its call.
    for count in 1..=10 {
        let known = calls("reader");
        ["blind", "reader"].iter().for_each(|name| report(&world, name, &format!("collisionCount: {count}")));
        world.until(|| require(calls("reader") > known, || "the reader is not called".into()));
    }
    // The first may have met the end of the last reconcile.
    assert!(calls("blind") <= before + 1, "{} calls", calls("blind") - before);

    report(&world, "blind", UNREADY);
    world.expect("Probe/blind", IS_UNREADY);
    world.set("Deployment/blind", "'spec.template.spec.containers[name=c].image': other");
    world.expect("Deployment/blind", "'spec.template.spec.containers[name=c].image': c");
}

/// A Probe with these objects, once its host has nothing left to do.
fn resting(edits: &str, steps: &str, objects: &[String]) -> World {
    let world = World::new();
    world.run("probe", edits);
    world.add("Probe/p", &format!("spec: {{steps: [{{log: called}}, {steps}], objects: [{}]}}", objects.join(", ")));
    world.until(|| world.synced("Probe/p"));
    world.until(|| require(world.metric("parents", "") == 1.0, || "its reconcile has not ended".into()));
    world
}

#[test]
fn ready_follows_the_dependents_without_a_call_and_as_a_reconcile_would_have_it() {
    const COUNT: usize = 12;
    let names = Vec::from_iter((0..COUNT).map(|index| format!("d{}", COUNT - index)));
    let world = resting(DEPLOYMENTS, "config", &Vec::from_iter(names.iter().map(|name| app(name))));
    let (seen, mut random) = (world.get("Probe/p")["status"]["seen"].clone(), fastrand::Rng::with_seed(1));
    let mut are_ready = [false; COUNT];
    let flips = Vec::from_iter((0..COUNT).chain(std::iter::repeat_with(|| random.usize(..COUNT)).take(40)));
    for index in flips {
        are_ready[index] ^= true;
        report(&world, &names[index], if are_ready[index] { READY } else { UNREADY });
        let unready = names.iter().zip(are_ready).filter(|(_, is_ready)| !is_ready);
        let unready =
            Vec::from_iter(unready.map(|(name, _)| format!("Deployment/{name} has replicas that are not ready")));
        let message = trimtab_plan::text::first_few(&unready, "; ");
        let wanted = json!({"status.conditions[type=Ready].message": message, "status.seen": seen});
        world.until(|| world.check("Probe/p", &wanted));
        let label = format!("ready=\"{}\"", unready.is_empty());
        world.until(|| require(world.metric("parents", &label) == 1.0, || format!("no parent has {label}")));
    }
    assert!(world.times_logged("plugin: called") <= 2, "{}", world.log());

    world.relay.take_writes();
    world.start();
    world.until(|| require(world.metric("reconciles_total", "Synced") > 0.0, || "no reconcile".into()));
    assert_eq!(world.relay.take_writes(), [""; 0]);
}

#[test]
fn a_failure_a_refused_status_and_an_awaited_dependent_each_get_a_reconcile() {
    let follower = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, annotations: {output.trimtab.dev/after: Deployment/first}}}";
    let kinds = "dependents: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: ConfigMap}]";
    let world = resting(kinds, "config", &[app("first"), app("free"), follower.into()]);
    ["first", "free"].iter().for_each(|name| report(&world, name, READY));
    world.expect("Probe/p", IS_READY);

    report(&world, "first", UNREADY);
    world.expect_reason("Probe/p", "Waiting", &["waits for Deployment/first"]);
    report(&world, "first", READY);
    world.expect("Probe/p", IS_READY);

    world.relay.inject(Fault::Fail, "/probes/p/status", 1);
    report(&world, "free", UNREADY);
    world.expect("Probe/p", "'status.conditions[type=Ready].reason': DependentsNotReady");
    assert_eq!(world.relay.armed(), 0);

    report(&world, "free", "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]");
    world.expect_reason("Probe/p", "DependentFailed", &["Deployment/free"]);
}

#[test]
fn changes_of_readiness_do_not_put_off_the_call_that_is_due() {
    for (edits, step) in [("", "{requeueAfter: 1500}"), (", resyncPeriod: 2s", "config")] {
        let world = resting(&format!("{{{DEPLOYMENTS}{edits}}}"), step, &[app("d")]);
        let wanted = world.times_logged("plugin: called") + 2;
        world.until(|| {
            for (status, shown) in [(READY, IS_READY), (UNREADY, IS_UNREADY)] {
                report(&world, "d", status);
                world.expect("Probe/p", shown);
            }
            require(world.times_logged("plugin: called") >= wanted, || "it is not called again".into())
        });
    }
}

#[test]
fn the_end_of_a_pods_run_is_news_although_the_pod_was_ready() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: once, annotations: {output.trimtab.dev/run: one}}, \
        spec: {containers: [{name: c, image: c}]}}";
    let world = resting("dependents: [{apiVersion: v1, kind: Pod}]", "config", &[pod.into()]);
    let running = "{phase: Running, conditions: [{type: Ready, status: 'True'}]}";
    for (status, message) in [(running, "Pod/once is still running"), ("phase: Succeeded", "")] {
        world.api.must("PATCH", &format!("{}/status", world.url("Pod/once")), &json!({"status": world.yaml(status)}));
        world.expect("Probe/p", &format!("'status.conditions[type=Ready].message': '{message}'"));
    }
}
