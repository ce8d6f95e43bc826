//! Dependents that several parents share.

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Api, Fault, World, eventually, require};

const SHARED: &str = "dependents: [{apiVersion: v1, kind: ConfigMap, shared: true, ignoreFieldDrift: [data.password]}]";

fn wants(data: &str) -> String {
    format!("spec.objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: common}}, data: {data}}}]")
}

#[track_caller]
fn add(world: &World, parent: &str, data: &str) {
    world.add(parent, &wants(data));
    world.expect_reason(parent, "Synced", &[]);
}

#[track_caller]
fn remove(world: &World, parent: &str) {
    world.delete(parent);
    world.expect(parent, "null");
}

#[test]
fn it_has_the_fields_of_all_its_parents_and_goes_with_the_last() {
    let world = World::on(Api::collecting());
    let bindings =
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, shared: true, additiveMembers: [subjects]}";
    world.run("bundle", &SHARED.replace("}]", &format!("}}, {bindings}]")));
    for name in ["a", "b", "c"] {
        let mut spec = world.yaml(&wants(&format!("{{all: x, {name}: x, password: {name}}}")));
        spec["spec.objects"].as_array_mut().unwrap().push(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "common"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "r"},
            "subjects": [{"kind": "ServiceAccount", "name": name}],
        }));
        world.add(&format!("Bundle/{name}"), &spec.to_string());
        world.expect_reason(&format!("Bundle/{name}"), "Synced", &[]);
    }
    let subjects = |names: &str| {
        let subjects = names.chars().map(|name| json!({"kind": "ServiceAccount", "name": name}));
        world.expect("RoleBinding/common", &json!({"subjects": Value::from_iter(subjects)}).to_string());
    };
    subjects("abc");
    let uid = world.expect("ConfigMap/common", "data: {all: x, a: x, b: x, c: x, password: a}").uid().to_owned();
    world.set("ConfigMap/common", "{data.all: other, data.b: null}");
    world.expect("ConfigMap/common", "{data.all: x, data.b: x}");
    ["Bundle/a", "Bundle/b", "Bundle/c"].iter().for_each(|parent| world.reconcile_again(parent));
    world.kill();
    world.relay.take_writes();
    world.start();
    ["Bundle/a", "Bundle/b", "Bundle/c"].iter().for_each(|parent| world.reconcile_again(parent));
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    world.api.must("DELETE", &format!("{}?propagationPolicy=Foreground", world.url("Bundle/a")), &Value::Null);
    world.expect("Bundle/a", "null");
    subjects("bc");
    world.kill();
    world.set("Bundle/b", "spec.objects: []");
    let diff = world.trimtab(&["diff", "-f", "reconciler.yaml"]).stdout;
    assert!(diff.contains("gives up its share") && diff.contains("- data.b") && diff.contains("0 to delete"), "{diff}");
    world.start();
    world.expect("Bundle/b", "metadata.finalizers: null");
    subjects("c");
    assert_eq!(world.expect("ConfigMap/common", "data: {all: x, c: x, password: a}").uid(), uid);
    world.set("Bundle/c", &wants("{}"));
    world.expect("RoleBinding/common", "null");
    remove(&world, "Bundle/c");
    world.check("ConfigMap/common", &Value::Null).unwrap();
}

#[test]
fn the_loser_of_a_field_says_so_keeps_the_object_and_takes_over() {
    let world = World::new();
    world.run("probe", SHARED);
    add(&world, "Probe/a", "{x: a, only: a, password: a}");
    world.add("Probe/b", &wants("{x: b, password: b}"));
    world.expect_reason("Probe/b", "FieldConflict", &["data.x is held by trimtab/$ns:shared/$ns/a"]);
    world.relay.take_writes();
    ["Probe/a", "Probe/b"].iter().for_each(|parent| world.reconcile_again(parent));
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);
    world.expect_reason("Probe/a", "Synced", &[]);
    let uid = world.get("ConfigMap/common").uid().to_owned();
    remove(&world, "Probe/a");
    assert_eq!(world.expect("ConfigMap/common", "data: {x: b, password: a}").uid(), uid);

    add(&world, "Probe/a", "{x: b}");
    ["Probe/a", "Probe/b"].iter().for_each(|parent| world.set(parent, &wants("{x: new}")));
    ["Probe/a", "Probe/b"].iter().for_each(|parent| world.expect_reason(parent, "Synced", &[]));
    world.expect("ConfigMap/common", "data.x: new");
    world.kill();
    ["Probe/a", "Probe/b"].iter().for_each(|parent| world.delete(parent));
    world.start();
    ["Probe/a", "Probe/b", "ConfigMap/common"].iter().for_each(|object| drop(world.expect(object, "null")));
}

#[test]
fn it_goes_if_the_other_parent_leaves_between_the_two_writes_of_a_withdrawal() {
    let world = World::new();
    world.run("probe", SHARED);
    add(&world, "Probe/a", "{only: a, password: a}");
    add(&world, "Probe/b", "{x: b}");
    let (api, other) = (world.api, world.url("Probe/b"));
    world.relay.ahead_of("before-first-apply", move || {
        api.must("DELETE", &other, &Value::Null);
        eventually(|| require(api.get(&other).is_null(), || "Probe/b is still there".into()));
    });
    remove(&world, "Probe/a");
    ["Probe/b", "ConfigMap/common"].iter().for_each(|object| drop(world.expect(object, "null")));
}

#[test]
fn it_survives_when_one_parent_leaves_as_another_arrives() {
    let world = World::new();
    world.run("probe", SHARED);
    add(&world, "Probe/a", "{password: first}");
    let uid = world.get("ConfigMap/common").uid().to_owned();
    let survives = || assert_eq!(world.expect("ConfigMap/common", "data.password: first").uid(), uid);
    let arrives = |steps: &str| format!("{{spec.steps: [{steps}], {}}}", wants("{password: later}"));

    // The newcomer's call is slow, while the other is finalized at once.
    world.kill();
    world.delete("Probe/a");
    world.add("Probe/b", &arrives("{spinFor: 500}, {dependents: [v1, ConfigMap]}"));
    world.start();
    world.expect("Probe/a", "null");
    world.expect("Probe/b", "status.seen: [[[common, {password: first}]]]");
    survives();

    // The newcomer cannot take its share yet.
    world.relay.inject(Fault::Fail, "%2Fc&", 1000);
    world.add("Probe/c", &arrives(""));
    world.expect_reason("Probe/c", "ApplyFailed", &[]);
    world.delete("Probe/b");
    world.expect_reason("Probe/b", "Waiting", &["not deleted before $ns/c"]);
    world.relay.disarm();
    world.expect("Probe/b", "null");
    survives();

    // Another shard's parent takes a share just ahead of the deletion.
    let (api, url, namespace) = (world.api, world.url("ConfigMap/common"), world.namespace.clone());
    world.relay.ahead_of("DELETE", move || {
        let share = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"d": "x"}});
        api.must("APPLY", &format!("{url}?fieldManager=trimtab/{namespace}:shared/{namespace}/d"), &share);
    });
    remove(&world, "Probe/c");
    assert!(!world.relay.is_waiting_for_a_write());
    survives();
}

#[test]
fn it_is_made_from_an_ordinary_dependent_never_from_a_foreign_object_and_can_be_retained() {
    let world = World::on(Api::collecting());
    world.run("probe", "{}");
    world.add("ConfigMap/foreign", "{}");
    add(&world, "Probe/a", "{x: x, old: a}");
    let uid = world.get("ConfigMap/common").uid().to_owned();
    world.kill();
    world.set("Probe/a", &wants("{x: x}"));
    world.run("probe", SHARED);
    add(&world, "Probe/b", "{x: x}");
    world.expect("ConfigMap/common", "{data: {x: x}, metadata.ownerReferences: null}");
    world.add("Probe/c", &wants("{}").replace("common", "foreign"));
    world.expect_reason("Probe/c", "ObjectNotOwned", &["exists already"]);

    // After a restore, the marks are enough.
    world.set("ConfigMap/common", "metadata.managedFields: [{}]");
    world.until(|| {
        let entries = world.get("ConfigMap/common").metadata()["managedFields"].to_string();
        require(entries.matches(":shared/").count() == 2, || entries)
    });
    world.set("Probe/a", r#"'metadata.annotations["trimtab.dev/deletion-policy"]': retain"#);
    ["Probe/a", "Probe/b", "Probe/c"].iter().for_each(|parent| remove(&world, parent));
    assert_eq!(world.expect("ConfigMap/common", "data.x: x").uid(), uid);
    world.expect("ConfigMap/foreign", "metadata.labels: null");
}

#[test]
fn a_module_that_changes_a_shared_value_passes_its_waves() {
    let world = World::new();
    world.offer('a');
    world.store(&world.stored_probe(&format!("{{{SHARED}, rollout.soak: 0s}}")));
    world.start_in_cluster(&[]);
    let parents = ["Probe/a", "Probe/b", "Probe/c"];
    for parent in parents {
        world.add(parent, &format!("{{spec.steps: [version], {}}}", wants("{}")));
        world.expect_reason(parent, "Synced", &[]);
    }
    world.offer('b');
    world.expect("ConfigMap/common", "data.version: b");
    world.expect_state("$ns", "Running", &[]);
    parents.iter().for_each(|parent| world.expect_reason(parent, "Synced", &[]));
    assert!(world.times_logged("wave") > 0, "{}", world.log());
}

#[test]
fn a_change_to_it_calls_a_plugin_that_waits() {
    let world = World::new();
    world.run("probe", SHARED);
    add(&world, "Probe/a", "{x: x}");
    world.set("Probe/a", "spec.steps: [{wait: later}]");
    world.expect_reason("Probe/a", "Waiting", &[]);
    world.reconcile_again("Probe/a");
    let waits = || world.metric("reconciles_total", "Waiting");
    for value in 0..5 {
        let before = waits();
        world.set("ConfigMap/common", &format!("data.y: '{value}'"));
        world.until(|| require(waits() > before, || "the plugin has not been called".into()));
    }
}

#[test]
fn what_an_orphan_deletion_leaves_is_neither_overwritten_nor_deleted_by_others() {
    let world = World::on(Api::collecting());
    let orphan = |parent: &str| {
        world.api.must("DELETE", &format!("{}?propagationPolicy=Orphan", world.url(parent)), &Value::Null);
        world.expect(parent, "null");
    };
    world.run("probe", SHARED);
    add(&world, "Probe/a", "{x: a, all: old}");
    add(&world, "Probe/friend", "{all: old, friend: x}");
    world.add("Probe/rival", &wants("{x: rival}"));
    world.expect_reason("Probe/rival", "FieldConflict", &[]);
    orphan("Probe/a");
    world.expect_reason("Probe/rival", "FieldConflict", &[":shared/left:$ns/a"]);
    world.set("Probe/friend", &wants("{all: new, friend: x}"));
    world.expect("ConfigMap/common", "data: {x: a, all: new, friend: x}");
    ["Probe/rival", "Probe/friend"].iter().for_each(|parent| remove(&world, parent));
    world.expect("ConfigMap/common", "data: {x: a}");

    add(&world, "Probe/later", "{later: x}");
    remove(&world, "Probe/later");
    world.add("Probe/a", "spec.objects: []");
    world.expect_reason("Probe/a", "Synced", &[]);
    world.expect("ConfigMap/common", "data: {x: a}");
    world.set("Probe/a", &wants("{x: back}"));
    world.expect("ConfigMap/common", "data: {x: back}");
    remove(&world, "Probe/a");
    world.expect("ConfigMap/common", "null");
}

#[test]
fn a_retained_one_keeps_the_fields_of_each_parent_that_leaves() {
    let world = World::new();
    world.run("probe", SHARED);
    ["a", "b", "c"].iter().for_each(|name| add(&world, &format!("Probe/{name}"), &format!("{{{name}: x}}")));
    world.set("ConfigMap/common", r#"'metadata.annotations["trimtab.dev/deletion-policy"]': retain"#);
    world.set("Probe/a", "spec.objects: []");
    world.await_log("gave up its share", 1);
    ["Probe/b", "Probe/c"].iter().for_each(|parent| remove(&world, parent));
    world.expect("ConfigMap/common", "data: {a: x, b: x, c: x}");
}

#[test]
fn a_field_that_an_annotation_of_a_later_parent_ignores_is_set_once_and_outlasts_its_holder() {
    let world = World::new();
    let ignorable = "shared: true, ignorable: ['*']";
    world.run("probe", &format!("dependents: [{{apiVersion: v1, kind: ConfigMap, {ignorable}}}, {{apiVersion: v1, kind: Service, {ignorable}}}]"));
    let output = |data: &str| {
        let ports = "[{port: 80, protocol: TCP, appProtocol: http}]";
        let service =
            format!("{{apiVersion: v1, kind: Service, metadata: {{name: common}}, spec: {{ports: {ports}}}}}");
        wants(data).replace("objects: [", &format!("objects: [{service}, "))
    };
    world.add("Probe/a", &output("{gone: a, dropped: a, left: a}"));
    world.expect_reason("Probe/a", "Synced", &[]);
    let paths = "ConfigMap:data.dropped, ConfigMap:data.left, ConfigMap:data.own, Service:spec.ports[*].appProtocol";
    let annotation = format!(r#"'metadata.annotations["trimtab.dev/ignore-field-drift"]': '{paths}'"#);
    world.add("Probe/b", &format!("{{{annotation}, {}}}", output("{dropped: b, left: b, own: b, plain: b}")));
    world.expect_reason("Probe/b", "Synced", &[]);
    world.expect("ConfigMap/common", "data: {gone: a, dropped: a, left: a, own: b, plain: b}");

    world.set("ConfigMap/common", "data.own: null");
    world.set("Probe/a", &output("{gone: a, dropped: a, left: new}"));
    world.expect("ConfigMap/common", "data.left: new");
    world.set("Probe/a", &output("{gone: a, left: new}"));
    world.expect_reason("Probe/a", "Synced", &[]);
    remove(&world, "Probe/a");
    let annotation = r#"'metadata.annotations["trimtab.dev/ignore-field-drift"]': data.plain"#;
    world.set("ConfigMap/common", &format!("{{{annotation}, data.plain: null}}"));
    world.await_log("drift ignored: ConfigMap/common data.plain", 1);
    world.reconcile_again("Probe/b");
    world.expect("ConfigMap/common", "data: {dropped: a, left: new}");
    world.expect("Service/common", "'spec.ports[port=80].appProtocol': http");
    remove(&world, "Probe/b");
    ["ConfigMap/common", "Service/common"].iter().for_each(|object| drop(world.expect(object, "null")));
}

#[test]
fn one_whose_marks_were_changed_while_no_host_ran_is_named_when_it_stays() {
    for (change, is_deleted) in
        [("metadata.labels: null", true), ("metadata.annotations: null", true), ("metadata.annotations: null", false)]
    {
        let world = World::new();
        world.run("probe", SHARED);
        add(&world, "Probe/a", "{x: x}");
        add(&world, "Probe/b", "{x: x}");
        world.kill();
        world.set("ConfigMap/common", change);
        for parent in ["Probe/a", "Probe/b"] {
            if is_deleted { world.delete(parent) } else { world.set(parent, "spec.objects: []") }
        }
        world.start();
        world.expect_event(&["Warning Kept", "ConfigMap/common stays: someone has changed its marks"]);
        if is_deleted {
            ["Probe/a", "Probe/b"].iter().for_each(|parent| drop(world.expect(parent, "null")));
        }
        world.expect("ConfigMap/common", "data.x: x");
    }
}

#[test]
fn one_that_has_lost_its_shares_is_named_in_the_log() {
    let world = World::new();
    world.run("probe", SHARED);
    add(&world, "Probe/a", "{x: x}");
    world.kill();
    world.set("ConfigMap/common", "metadata.managedFields: [{}]");
    world.delete("Probe/a");
    world.start();
    world.expect("Probe/a", "null");
    world.await_log("no parent has a share in ConfigMap", 1);
    world.expect("ConfigMap/common", "data.x: x");
}
