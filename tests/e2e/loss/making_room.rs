//! What the host must not remove so that a write goes through.

use serde_json::json;

use crate::harness::World;

#[test]
fn anothers_values_do_not_make_room_in_an_object_that_is_too_large() {
    let world = World::new();
    world.run("bundle", "dependents: [{apiVersion: v1, kind: Secret}]");
    let declaring = |bytes: usize| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"ours": "x".repeat(bytes)}});
        json!({"spec.objects": [secret]})
    };
    world.add("Bundle/parent", &declaring(1).to_string());
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.set_as("user", "Secret/s", &json!({"data.theirs": "eHh4".repeat(240_000)}));
    world.set_as("user", "Bundle/parent", &declaring(400_000));
    world.expect_reason("Bundle/parent", "ApplyFailed", &[]);
    assert!(world.get("Secret/s")["data"]["theirs"].is_string());
}

#[test]
fn a_service_stays_if_its_successor_has_a_port_out_of_range() {
    let world = World::new();
    world.run("bundle", "dependents: [{apiVersion: v1, kind: Service}]");
    let service = |name: &str, more: &str| {
        let spec = format!("{{type: NodePort, ports: [{{name: a, port: 80, nodePort: 30017}}{more}]}}");
        format!("spec.objects: [{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {spec}}}]")
    };
    world.add("Bundle/parent", &service("old", ""));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.set("Bundle/parent", &service("new", ", {name: b, port: 81, nodePort: 80}"));
    world.expect_reason("Bundle/parent", "ApplyFailed", &["not pruned meanwhile: Service/old"]);
    world.reconcile_again("Bundle/parent");
    world.expect("Service/old", "{}");
}

#[test]
fn a_list_hands_its_instruction_to_retain_to_its_items() {
    let world = World::new();
    world.run("bundle", "{}");
    let list = json!({
        "apiVersion": "v1", "kind": "List", "metadata": {"annotations": {"output.trimtab.dev/deletion-policy": "Retain"}},
        "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "item"}}],
    });
    world.add("Bundle/parent", &json!({"spec.objects": [list]}).to_string());
    world.expect("ConfigMap/item", "metadata.ownerReferences: null");
}
