//! Retention of dependents whose marks someone has changed.

use trimtab_plan::Object;

use super::collector::{RETAIN, UNOWNED, delete, guarded};
use super::scene::{await_collector, config_map};
use crate::harness::{Api, Fault, World, require};

const CHANGES: [&str; 5] = [
    r#"metadata.managedFields: [{}], 'metadata.annotations["trimtab.dev/parent"]': null"#,
    "metadata.labels: null",
    "metadata.labels: {trimtab.dev/reconciler: other}",
    r#"'metadata.annotations["trimtab.dev/parent"]': null"#,
    r#"metadata.labels: null, 'metadata.annotations["trimtab.dev/parent"]': Bundle.examples.trimtab.dev/x/y"#,
];

/// One Bundle for each change, with a ConfigMap of its name. The order of the two gives it the finalizer.
fn bundles(world: &World, prefix: &str, is_held: bool) -> Vec<String> {
    let names = Vec::from_iter((0..CHANGES.len()).map(|index| format!("{prefix}{index}")));
    for name in &names {
        let after = format!("annotations: {{output.trimtab.dev/after: ConfigMap/{name}}}");
        let other = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}-too, {}}}}}",
            if is_held { &after } else { "" }
        );
        world.add(&format!("Bundle/{name}"), &format!("spec.objects: [{}, {other}]", config_map(name, "")));
        world.expect_reason(&format!("Bundle/{name}"), "Synced", &[]);
        assert_eq!(world.get(&format!("Bundle/{name}")).metadata()["finalizers"].is_array(), is_held);
    }
    names
}

fn stray(world: &World, names: &[String]) {
    for (name, change) in names.iter().zip(CHANGES) {
        world.set(&format!("ConfigMap/{name}"), &format!("{{{change}}}"));
    }
}

fn expect_outlived(world: &World, names: &[String]) {
    names.iter().for_each(|name| _ = world.expect(&format!("Bundle/{name}"), "null"));
    await_collector(world.api, &world.namespace);
    for name in names {
        assert!(!world.expect(&format!("ConfigMap/{name}"), UNOWNED).uid().is_empty(), "{name} is gone");
    }
}

#[test]
fn a_retained_parent_keeps_those_that_strayed_while_no_host_ran() {
    let world = guarded(Api::collecting());
    world.run("bundle", "{}");
    let (held, staying) = (bundles(&world, "held", true), bundles(&world, "staying", false));
    world.kill();
    [&held, &staying].into_iter().for_each(|names| stray(&world, names));
    for (held, staying) in held.iter().zip(&staying) {
        world.set(&format!("Bundle/{held}"), RETAIN);
        assert_eq!(delete(&world, &format!("Bundle/{held}"), "Background").0, 200);
        world.set(&format!("Bundle/{staying}"), &format!("{{{RETAIN}, spec.objects: []}}"));
    }
    world.start();
    for name in &staying {
        world.expect(&format!("Bundle/{name}"), "'status.conditions[type=DependentsRetained].status': 'True'");
        assert!(world.get(&format!("ConfigMap/{name}")).metadata()["ownerReferences"].is_null(), "{name}");
    }
    expect_outlived(&world, &held);
}

#[test]
fn an_annotated_one_outlives_its_parent_and_holds_up_no_deletion() {
    let world = guarded(Api::collecting());
    world.run("bundle", "{}");
    let [early, behind, ahead, seen] = ["early", "behind", "ahead", "seen"].map(|name| bundles(&world, name, false));
    let annotate = |names: &[String]| names.iter().for_each(|name| world.set(&format!("ConfigMap/{name}"), RETAIN));
    let remove = |names: &[String], propagation| {
        names.iter().for_each(|name| assert_eq!(delete(&world, &format!("Bundle/{name}"), propagation).0, 200));
    };
    for name in [&behind, &ahead, &seen].into_iter().flatten() {
        world.set(&format!("Bundle/{name}"), r#"'metadata.annotations["trimtab.dev/paused"]': 'true'"#);
    }
    world.kill();
    for names in [&early, &behind, &ahead] {
        stray(&world, names);
        annotate(names);
    }
    await_collector(world.api, &world.namespace);
    remove(&early, "Background");
    early.iter().for_each(|name| _ = world.expect(&format!("ConfigMap/{name}-too"), "null"));
    world.start();
    seen.iter().for_each(|name| world.expect_reason(&format!("Bundle/{name}"), "Paused", &[]));
    remove(&behind, "Background");
    remove(&ahead, "Foreground");
    [&early, &behind, &ahead].into_iter().for_each(|names| expect_outlived(&world, names));

    // The list has been made, so only the watch can tell of these.
    stray(&world, &seen);
    annotate(&seen);
    remove(&seen, "Foreground");
    expect_outlived(&world, &seen);

    // The parent goes before the host can read what the watch has told of.
    let unread = &bundles(&world, "unread", false)[1..2];
    world.relay.inject(Fault::Fail, "/configmaps/unread1", 1000);
    world.set("ConfigMap/unread1", &format!("{{{}}}", CHANGES[1]));
    world.until(|| require(world.relay.armed() < 1000, || "the host has not tried to read it".into()));
    annotate(unread);
    remove(unread, "Background");
    world.expect("ConfigMap/unread1-too", "null");
    world.relay.disarm();
    expect_outlived(&world, unread);
}

#[test]
fn a_retained_parent_keeps_one_that_strays_after_the_list_has_passed_it() {
    let world = guarded(Api::collecting());
    world.run("bundle", "dependents: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Secret}]");
    let held = &bundles(&world, "held", true)[..1];
    world.kill();
    world.set("Bundle/held0", RETAIN);
    assert_eq!(delete(&world, "Bundle/held0", "Background").0, 200);
    world.relay.inject(Fault::Throttle, "/secrets?limit=", 1000);
    world.start();
    let await_attempt = || {
        let armed = world.relay.armed();
        world.until(|| require(world.relay.armed() < armed, || "the host does not list the Secrets".into()));
    };
    await_attempt();
    world.set("ConfigMap/held0", &format!("{{{}}}", CHANGES[1]));
    await_attempt();
    world.relay.disarm();
    expect_outlived(&world, held);
}
