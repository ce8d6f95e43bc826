//! A Service is not deleted for one that admission refuses because of the port or the address that it takes over.

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Fault, World, eventually, require};

fn service(name: &str, spec: &str) -> String {
    format!("spec.objects: [{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{{spec}}}}}]")
}

fn on_port(port: u16) -> String {
    format!("ports: [{{name: a, port: 80, nodePort: {port}}}, {{name: b, port: 81}}]")
}

/// Returns the Service `old`.
fn start(world: &World, spec: &str) -> Value {
    world.run("bundle", "dependents: [{apiVersion: v1, kind: Service, onImmutable: Recreate}]");
    world.add("Bundle/parent", &service("old", spec));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.get("Service/old")
}

/// Admission refuses Services of which this is true, and those named `canary`.
fn forbid(world: &World, operations: &[&str], expression: &str) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": operations, "resources": ["services"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": world.namespace}});
    let expression = format!("object.metadata.name != 'canary' && !({expression})");
    let spec = json!({
        "matchConstraints": {"namespaceSelector": here, "resourceRules": [rule]},
        "validations": [{"expression": expression, "message": "no longer allowed"}],
    });
    world.add("ValidatingAdmissionPolicy/$ns", &json!({"spec": spec}).to_string());
    world.add("ValidatingAdmissionPolicyBinding/$ns", "spec: {policyName: $ns, validationActions: [Deny]}");
    let canary = json!({"metadata": {"name": "canary"}, "spec": {"ports": [{"port": 1}]}});
    let url = format!("{}?dryRun=All", world.api.url("Service", &world.namespace, ""));
    eventually(|| require(world.api.call("POST", &url, &canary).0 == 422, || "the policy is not in effect".into()));
}

fn has_port(port: u16) -> String {
    format!("object.spec.ports.exists(port, port.?nodePort.orValue(0) == {port})")
}

#[track_caller]
fn expect_as_it_was(world: &World, old: &Value) {
    let metadata = old.metadata();
    let wanted =
        json!({"spec": old["spec"], "metadata.uid": old.uid(), "metadata.annotations": metadata["annotations"]});
    world.until(|| world.check("Service/old", &wanted));
}

#[test]
fn it_stays_as_it_was_and_is_disturbed_once() {
    let balanced = "type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30024";
    for (port, kind, name, more) in [
        (30021, "type: NodePort, externalTrafficPolicy: Local", "new", ""),
        (30022, balanced, "new", ""),
        (30023, "type: NodePort", "old", ", clusterIP: 10.0.0.23"),
    ] {
        let (world, spec) = (World::new(), format!("{kind}, {}", on_port(port)));
        let old = start(&world, &spec);
        forbid(&world, &["CREATE"], &has_port(port));
        world.set("Bundle/parent", &service(name, &format!("{spec}{more}")));
        world.expect_reason("Bundle/parent", "ApplyFailed", &["no longer allowed"]);
        expect_as_it_was(&world, &old);
        let after = world.get("Service/old");
        assert_eq!(after.metadata()["managedFields"], old.metadata()["managedFields"]);
        world.reconcile_again("Bundle/parent");
        assert_eq!(world.get("Service/old"), after);

        world.delete("ValidatingAdmissionPolicyBinding/$ns");
        let canary = json!({"metadata": {"name": "canary"}, "spec": {"ports": [{"port": 1}]}});
        let url = format!("{}?dryRun=All", world.api.url("Service", &world.namespace, ""));
        eventually(|| {
            require(world.api.call("POST", &url, &canary).0 == 201, || "the policy is still in effect".into())
        });
        world.set("Bundle/parent", &service(name, &format!("{spec}{more}, selector: {{a: b}}")));
        world.expect_reason("Bundle/parent", "Synced", &[]);
        assert_ne!(world.get("Service/old").uid(), old.uid());
    }
}

#[test]
fn it_is_not_touched_if_it_would_not_get_its_port_back_or_if_the_address_is_refused() {
    let (ported, addressed) =
        (format!("type: NodePort, {}", on_port(30025)), "clusterIP: 10.0.0.25, ports: [{port: 80}]");
    for (spec, forbidden) in [(&*ported, &*has_port(30025)), (addressed, "object.spec.clusterIP == '10.0.0.25'")] {
        let world = World::new();
        let old = start(&world, spec);
        forbid(&world, &["CREATE", "UPDATE"], forbidden);
        world.set("Bundle/parent", &service("new", spec));
        world.expect_reason("Bundle/parent", "ApplyFailed", &[]);
        world.reconcile_again("Bundle/parent");
        assert_eq!(world.get("Service/old"), old);
    }
}

#[test]
fn it_gets_its_ports_back_after_a_crash() {
    let (world, spec) = (World::new(), format!("type: NodePort, {}", on_port(30026)));
    let old = start(&world, &spec);
    forbid(&world, &["CREATE"], &has_port(30026));
    world.relay.inject_after("/services/old", Fault::Hang, "dryRun");
    world.set("Bundle/parent", &service("new", &spec));
    world.expect("Service/old", "spec.type: ClusterIP");
    world.kill();
    world.relay.disarm();
    world.start();
    world.expect_reason("Bundle/parent", "ApplyFailed", &["no longer allowed"]);
    expect_as_it_was(&world, &old);
}
