//! One resource has one parent, also under several Reconcilers, kinds and hosts.

use serde_json::{Value, json};
use trimtab_plan::{Object, marks};

use crate::harness::{Monitors, World, documents, edited, plugin, require};

const ADOPTING: &str = "metadata.annotations: {trimtab.dev/adoption-policy: adopt-or-create}";

fn reconciler(world: &World, monitors: &Monitors, suffix: &str, resource: &str) -> Value {
    let edits = json!({
        "spec.plugin.file": plugin("rest-api"), "spec.resource.namespaces": [world.namespace],
        "spec.external.endpoints": [{"name": "api", "url": monitors.url()}],
    });
    let mut reconciler = edited(&documents("examples/rest-api/reconciler.yaml")[0], &edits);
    json_patch::merge(&mut reconciler["spec"]["resource"], &world.yaml(resource));
    world.renamed(reconciler, suffix)
}

fn run(world: &World, reconcilers: &[Value]) {
    world.configure(reconcilers);
    world.spawn(&mut world.command(&["run", "-f", "reconciler.yaml", "--preview=ALL"]));
}

/// A second kind with the schema of a Monitor, and the `resource` for it.
fn other_kind(world: &World) -> (String, String) {
    let (group, kind) = (format!("{}.trimtab.dev", world.namespace), format!("Check{}", world.namespace));
    let names = json!({"kind": kind, "plural": "checks"});
    let edits = json!({"metadata.name": format!("checks.{group}"), "spec.group": group, "spec.names": names});
    world.api.install(&edited(&documents("examples/rest-api/crd.yaml")[0], &edits));
    let resource = format!("{{apiVersion: {group}/v1, kind: {kind}}}");
    (kind, resource)
}

fn delete(world: &World, parent: &str) {
    world.delete(parent);
    world.expect(parent, "null");
}

/// `second` may not adopt the resource of a Monitor. With a claim all the same, neither deletes it while both exist.
fn contest(world: &World, monitors: &Monitors, second: &str, (finalizer, labels): (&str, &str)) {
    let name = &world.namespace;
    world.add("Monitor/first", "spec: {name: $ns, url: /first}");
    world.expect_reason("Monitor/first", "Synced", &[]);
    world.add(second, &format!("{{spec: {{name: $ns, url: /second}}, metadata.labels: {labels}, {ADOPTING}}}"));
    world.expect_reason(second, "ObjectNotOwned", &["belongs to Monitor $ns/first"]);
    assert_eq!(monitors.get(name)["url"], "/first");

    // As an earlier release would have left it.
    world.set(second, "metadata.annotations: {trimtab.dev/paused: 'true'}");
    world.expect_reason(second, "Paused", &[]);
    let claim = json!({"uid": world.get(second).uid(), "identity": {"name": name}, "adopted": true, "proven": true});
    let marks = json!({
        format!(r#"metadata.annotations["{}"]"#, marks::CLAIM): claim.to_string(),
        "metadata.finalizers": [format!("finalizer.trimtab.dev/$ns-{finalizer}")], "spec.url": "/first",
    });
    world.set(second, &marks.to_string());
    world.expect_reason(second, "Paused", &[]);
    delete(world, "Monitor/first");
    world.expect_event(&["Warning Kept", "may belong to", "/second"]);
    assert_eq!(monitors.get(name)["url"], "/first");
    delete(world, second);
    assert_eq!(monitors.get(name), Value::Null);
}

#[test]
fn with_other_selectors() {
    let (world, monitors) = (World::new(), Monitors::start());
    let selecting = |suffix, operator| {
        let resource = format!("selector: {{matchExpressions: [{{key: second, operator: {operator}}}]}}");
        reconciler(&world, &monitors, suffix, &resource)
    };
    run(&world, &[selecting("a", "DoesNotExist"), selecting("b", "Exists")]);
    contest(&world, &monitors, "Monitor/second", ("b", "{second: 'yes'}"));
}

#[test]
fn in_other_namespaces_and_hosts() {
    let (world, monitors) = (World::new(), Monitors::start());
    let twin = world.twin();
    run(&world, &[reconciler(&world, &monitors, "a", "{}")]);
    run(&twin, &[reconciler(&world, &monitors, "b", "namespaces: [$ns-other]")]);
    contest(&world, &monitors, "Monitor/$ns-other/second", ("b", "{}"));
}

#[test]
fn of_other_kinds_in_one_host() {
    let (world, monitors) = (World::new(), Monitors::start());
    let (kind, resource) = other_kind(&world);
    run(&world, &[reconciler(&world, &monitors, "a", "{}"), reconciler(&world, &monitors, "b", &resource)]);
    contest(&world, &monitors, &format!("{kind}/second"), ("b", "{}"));
}

#[test]
fn of_other_kinds_in_the_cluster_and_not_while_those_cannot_be_read() {
    let (world, monitors) = (World::new(), Monitors::start());
    let (kind, resource) = other_kind(&world);
    let (twin, second) = (world.twin(), format!("{kind}/second"));
    let stored = edited(&reconciler(&world, &monitors, "b", &resource), &json!({"spec.plugin.file": "rest-api.wasm"}));
    world.store(&stored);
    twin.start_in_cluster(&["--preview=ALL", "--plugin-dir", plugin("rest-api").parent().unwrap().to_str().unwrap()]);
    twin.add(&second, "spec.name: $ns");
    twin.expect_reason(&second, "Synced", &[]);

    let own = [reconciler(&world, &monitors, "a", "{}")];
    world.configure(&own);
    let rbac = world.rbac(&["-f", "reconciler.yaml", "--name=$ns", "-n", "$ns"]);
    rbac.iter().for_each(|object| drop(world.create(object)));
    world.add("ClusterRole/$ns", "rules: [{apiGroups: [trimtab.dev], resources: [reconcilers], verbs: [get, list]}]");
    world.add(
        "ClusterRoleBinding/$ns",
        "{roleRef: {kind: ClusterRole, name: $ns}, subjects: [{kind: ServiceAccount, namespace: $ns, name: $ns}]}",
    );
    let account = format!("system:serviceaccount:{0}:{0}", world.namespace);
    let may_list = || world.api.plane.ask(&["auth", "can-i", "list", "reconcilers", "--as", &account]).is_ok();
    world.until(|| require(may_list(), || "the role is not in effect".into()));
    world.act_as(Some(&account));
    run(&world, &own);
    world.add("Monitor/new", "spec.name: $ns-new");
    world.expect_reason("Monitor/new", "Synced", &[]);
    world.delete("Monitor/new");
    world.add("Monitor/first", &format!("{{spec.name: $ns, {ADOPTING}}}"));
    for parent in ["Monitor/new", "Monitor/first"] {
        world.until(|| {
            let synced = world.synced(parent)?;
            require(synced["message"].text().contains("under the Reconciler"), || synced.to_string())
        });
    }
    assert_eq!(monitors.state.lock().stored.len(), 2);

    world.set("ClusterRole/$ns", "rules: [{apiGroups: ['*'], resources: [reconcilers, checks], verbs: [get, list]}]");
    world.expect("Monitor/new", "null");
    assert_eq!(monitors.state.lock().stored.len(), 1);
    world.expect_reason("Monitor/first", "ObjectNotOwned", &[&format!("belongs to {kind} $ns/second")]);
}

#[test]
fn one_name_in_two_services_is_two_resources() {
    let (world, services) = (World::new(), [Monitors::start(), Monitors::start()]);
    let elsewhere = reconciler(&world, &services[1], "b", "namespaces: [$ns-other]");
    run(&world, &[reconciler(&world, &services[0], "a", "{}"), elsewhere]);
    let parents = ["Monitor/it", "Monitor/$ns-other/it"];
    for parent in parents {
        world.add(parent, "spec.name: $ns");
        world.expect_reason(parent, "Synced", &[]);
    }
    delete(&world, parents[0]);
    assert_eq!(services.each_ref().map(|service| service.get(&world.namespace).is_null()), [true, false]);
}
