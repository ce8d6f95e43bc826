//! The admission policy that keeps the garbage collector from overtaking an annotation that retains.

use serde_json::{Value, json};
use trimtab_plan::{Object, annotations};

use super::scene::{await_collector, config_map};
use crate::harness::{Api, Private, World, documents, edited, eventually, require};

pub const RETAIN: &str = r#"'metadata.annotations["trimtab.dev/deletion-policy"]': retain"#;
pub const UNOWNED: &str = "metadata.ownerReferences: null";

/// A world with the printed policy, for its namespace alone.
pub fn guarded(api: &'static Api) -> World {
    let world = World::on(api);
    let scope = world.yaml("spec.matchResources.namespaceSelector.matchLabels: {kubernetes.io/metadata.name: $ns}");
    let [_, policy, binding] = &world.manifests(&["-n", "$ns"])[..] else {
        panic!("not a CRD, a policy and a binding")
    };
    world.create(policy);
    world.create(&edited(binding, &scope));
    let marker = world.create(&dependent(&world, "marker", RETAIN));
    eventually(|| require(is_refused(&world, &marker), || "the policy is not in effect".into()));
    world
}

/// One that no host has, and whose owner exists.
fn dependent(world: &World, name: &str, edits: &str) -> Value {
    let owner = world.get("Namespace/$ns");
    let metadata = json!({
        "name": name, "labels": {"trimtab.dev/reconciler": "none"},
        "annotations": {"trimtab.dev/parent": format!("Namespace//{}", world.namespace)},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": world.namespace, "uid": owner.uid(), "controller": true}],
    });
    edited(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}), &world.yaml(edits))
}

/// Asks as the garbage collector does.
fn is_refused(world: &World, object: &Value) -> bool {
    let url = world.url(&format!("{}/{}", object["kind"].text(), object.metadata()["name"].text()));
    let options = json!({"dryRun": ["All"], "preconditions": {"uid": object.uid()}, "propagationPolicy": "Background"});
    world.api.call("DELETE", &url, &options).0 == 403
}

pub fn delete(world: &World, object: &str, propagation: &str) -> (u16, Value) {
    world.api.call("DELETE", &format!("{}?propagationPolicy={propagation}", world.url(object)), &Value::Null)
}

/// Bundles with a ConfigMap of the same name and one more, and no host.
fn bundles(world: &World, names: &[&str]) {
    world.run("bundle", "{}");
    for name in names {
        let objects = [*name, &format!("{name}-too")].map(|name| config_map(name, "")).join(", ");
        world.add(&format!("Bundle/{name}"), &format!("spec.objects: [{objects}]"));
        world.expect_reason(&format!("Bundle/{name}"), "Synced", &[]);
    }
    world.kill();
}

#[test]
fn an_annotated_dependent_outlives_a_deletion_while_no_host_runs() {
    let (world, names) = (guarded(Api::collecting()), ["background", "foreground"]);
    bundles(&world, &names);
    await_collector(world.api, &world.namespace);
    for (name, propagation) in names.into_iter().zip(["Background", "Foreground"]) {
        world.set(&format!("ConfigMap/{name}"), RETAIN);
        assert_eq!(delete(&world, &format!("Bundle/{name}"), propagation).0, 200);
        world.expect(&format!("ConfigMap/{name}-too"), "null");
    }
    await_collector(world.api, &world.namespace);
    world.start();
    for name in names {
        world.expect(&format!("ConfigMap/{name}"), UNOWNED);
        world.expect(&format!("Bundle/{name}"), "null");
    }
}

#[test]
fn a_deletion_that_the_collector_decided_on_before_the_object_was_retained_is_refused() {
    let world = guarded(Api::bare());
    let retained = world.create(&dependent(&world, "retained", &format!("{{{RETAIN}, {UNOWNED}}}")));
    assert!(!is_refused(&world, &retained));
    world.write("options.json", json!({"preconditions": {"uid": retained.uid()}}).to_string());
    let (url, options) = (world.url("ConfigMap/retained"), world.path("options.json").display().to_string());
    let collector = "--as=system:serviceaccount:kube-system:generic-garbage-collector";
    let refusal = world.api.plane.ask(&["delete", "--raw", &url, "-f", &options, collector]).unwrap_err();
    assert!(refusal.to_string().contains("it is to be retained"), "{refusal}");
}

#[test]
fn an_annotated_parent_stays_until_its_dependents_are_retained() {
    let (world, names) = (guarded(Api::collecting()), ["background", "foreground"]);
    bundles(&world, &[names[0], names[1], "orphan"]);
    let deletions = || names.into_iter().zip(["Background", "Foreground"]);
    for (name, propagation) in deletions() {
        world.set(&format!("Bundle/{name}"), RETAIN);
        let (code, refusal) = delete(&world, &format!("Bundle/{name}"), propagation);
        assert!(code == 403 && refusal["message"].text().contains("--cascade=orphan"), "{refusal}");
    }
    world.set("Bundle/orphan", RETAIN);
    assert_eq!(delete(&world, "Bundle/orphan", "Orphan").0, 200);

    world.start();
    for (name, propagation) in deletions() {
        let parent = format!("Bundle/{name}");
        world.until(|| require(delete(&world, &parent, propagation).0 == 200, || format!("{parent} is still refused")));
        world.expect(&parent, "null");
    }
    await_collector(world.api, &world.namespace);
    names.iter().for_each(|name| drop(world.expect(&format!("ConfigMap/{name}"), UNOWNED)));

    // What the host has said lasts only as long as the annotation.
    let said = "status.conditions[type=DependentsRetained].status";
    world.add("Bundle/again", &format!("{{spec.objects: [], {RETAIN}}}"));
    world.expect("Bundle/again", &format!("'{said}': 'True'"));
    world.set("Bundle/again", "metadata.annotations: null");
    world.expect("Bundle/again", &format!("'{said}': null"));
}

#[test]
fn a_dependent_without_the_label_is_retained_before_its_parent_says_so() {
    let (world, names) = (World::new(), ["seen", "unseen"]);
    bundles(&world, &names);
    let unlabel = |name| world.set(&format!("ConfigMap/{name}"), "metadata.labels: null");
    for name in names {
        world.set(&format!("Bundle/{name}"), r#"'metadata.annotations["trimtab.dev/paused"]': 'true'"#);
    }
    unlabel("unseen");
    world.start();
    names.iter().for_each(|name| world.expect_reason(&format!("Bundle/{name}"), "Paused", &[]));
    world.relay.take_requests();
    unlabel("seen");
    world.until(|| require(world.relay.has_seen("/configmaps/seen", 0).1, || "it was not read".into()));
    world.set("ConfigMap/seen", RETAIN);
    world.set("Bundle/seen", "metadata.labels.again: 'yes'");
    world.expect("ConfigMap/seen", UNOWNED);

    world.set("Bundle/unseen", RETAIN);
    world.expect("Bundle/unseen", "'status.conditions[type=DependentsRetained].status': 'True'");
    assert!(world.get("ConfigMap/unseen").metadata()["ownerReferences"].is_null());
}

#[test]
fn it_reads_annotations_as_the_host_does_and_leaves_other_objects_alone() {
    let world = guarded(Api::bare());
    let keys = [
        "trimtab.dev/deletion-policy",
        "trimtab.dev/deletionPolicy",
        "trimtab.dev/deletion-polcy",
        "trimtab.dev/paused",
        "trimtab.dev/ignore-fields",
        "trimtab.dev/keep",
        "trimtab.io/deletion-policy",
        "output.trimtab.dev/hold",
        "state.trimtab.dev/v1",
        "example.com/deletion-policy",
    ];
    for map in ["annotations", "labels"] {
        let values = ["retain", "Delete", ""].map(|value| (keys[0], value));
        for (index, (key, value)) in keys.map(|key| (key, "delete")).into_iter().chain(values).enumerate() {
            let edits = format!(r#"'metadata.{map}["{key}"]': '{value}'"#);
            let object = world.create(&dependent(&world, &format!("{map}-{index}"), &edits));
            assert_eq!(is_refused(&world, &object), annotations::retains(&object), "{edits}");
        }
    }
    let of_another = "'metadata.ownerReferences[kind=Namespace].name': another, metadata.labels: null";
    for (index, edits) in [UNOWNED, of_another].into_iter().enumerate() {
        let object = world.create(&dependent(&world, &format!("other-{index}"), &format!("{{{RETAIN}, {edits}}}")));
        assert!(!is_refused(&world, &object), "{edits}");
    }
    // It may be a Decorator's parent, until a host has seen the annotation.
    assert_eq!(delete(&world, "ConfigMap/marker", "Background").0, 403);
    world.set("ConfigMap/marker", UNOWNED);
    world.delete("ConfigMap/marker");

    // It has the annotations of its Deployment.
    let template = "{metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}";
    let owners = dependent(&world, "", "{}").metadata()["ownerReferences"].clone();
    let spec = format!("spec.selector.matchLabels.a: b, spec.template: {template}");
    world.add("ReplicaSet/copy", &format!("{{{RETAIN}, metadata.ownerReferences: {owners}, {spec}}}"));
    world.delete("ReplicaSet/copy");
    // No host has made it a parent yet, but Kubernetes' controllers are not held up.
    world.add("Pod/alone", &format!("{{{RETAIN}, spec.containers: [{{name: a, image: a}}]}}"));
    assert_eq!(delete(&world, "Pod/alone", "Background").0, 403);
    let controller = ["--as=system:serviceaccount:kube-system:node-controller", "--as-group=system:masters"];
    world
        .api
        .plane
        .ask(&[&["delete", "pod/alone", "--wait=false", "-n", &world.namespace], &controller[..]].concat())
        .unwrap();
}

#[test]
fn an_annotated_parent_without_conditions_stays_until_its_dependents_are_retained() {
    let (world, names) = (guarded(Api::collecting()), ["background", "foreground", "again"]);
    world.run("bundle", "{resource.role: Decorator, resource.writable: [status.objects]}");
    for name in names {
        world.add(&format!("Bundle/{name}"), &format!("spec.objects: [{}]", config_map(name, "")));
        world.expect(&format!("ConfigMap/{name}"), "{}");
    }
    world.kill();
    let deletions = || names.into_iter().zip(["Background", "Foreground"]);
    for (name, propagation) in deletions() {
        world.set(&format!("Bundle/{name}"), RETAIN);
        let (code, refusal) = delete(&world, &format!("Bundle/{name}"), propagation);
        assert!(code == 403 && refusal["message"].text().contains("--cascade=orphan"), "{refusal}");
    }
    world.start();
    for (name, propagation) in deletions() {
        let parent = format!("Bundle/{name}");
        world.until(|| require(delete(&world, &parent, propagation).0 == 200, || format!("{parent} is still refused")));
        world.expect(&parent, "null");
    }
    await_collector(world.api, &world.namespace);
    deletions().for_each(|(name, _)| drop(world.expect(&format!("ConfigMap/{name}"), UNOWNED)));

    let said = "'metadata.managedFields[manager=retained.trimtab.dev].operation'";
    world.set("Bundle/again", RETAIN);
    world.expect("Bundle/again", &format!("{{{said}: Apply, metadata.finalizers: null}}"));
    world.set("Bundle/again", "metadata.annotations: null");
    world.expect("Bundle/again", &format!("{said}: null"));
}

#[test]
fn a_host_installs_it_if_it_may_and_otherwise_says_how() {
    let cluster = Private::start(&[]);
    documents("tests/cases/open-crds.yaml").iter().for_each(|crd| cluster.0.install(crd));
    let (world, policy) = (World::on(cluster.0), "ValidatingAdmissionPolicy/trimtab.retention");
    let run = |user, edits| {
        world.act_as(user);
        world.configure(&[world.reconciler("bundle", edits)]);
        world.spawn(world.command(&["run", "-f", "reconciler.yaml"]).env_remove("TRIMTAB_SKIP_RETENTION_POLICY"));
    };
    let (everywhere, advice) = ("resource.namespaces: null", "trimtab manifests | kubectl apply -f -");
    run(Some("weak"), everywhere);
    world.await_log(advice, 1);
    world.expect(policy, "null");

    // A host for one namespace needs it as much.
    run(None, "{}");
    world.expect("ValidatingAdmissionPolicyBinding/trimtab.retention", "{}");
    let marker = world.create(&dependent(&world, "marker", RETAIN));
    eventually(|| require(is_refused(&world, &marker), || "the policy is not in effect".into()));
    // As that of an earlier release.
    let current = world.get(policy)["spec"].clone();
    world.set(policy, "spec.validations: [{expression: 'true'}]");
    run(None, everywhere);
    world.until(|| world.check(policy, &json!({"spec": current})));
    assert_eq!(world.times_logged(advice), 1);

    let printed = world.manifests(&["-f", "reconciler.yaml"]);
    assert!(printed.iter().any(|object| object["spec"]["validations"] == current["validations"]));
}

#[test]
fn it_holds_up_no_deletion_of_a_namespace_or_a_crd() {
    let world = guarded(Api::collecting());
    bundles(&world, &["it"]);
    world.set("Bundle/it", RETAIN);
    world.set("ConfigMap/it", RETAIN);
    assert!(is_refused(&world, &world.get("Bundle/it")));
    world.delete("Namespace/$ns");
    world.expect("Namespace/$ns", "null");

    let world = guarded(Api::bare());
    let (group, kind) = (format!("{}.trimtab.dev", world.namespace), format!("Gone{}", world.namespace));
    let names = json!({"kind": kind, "plural": "gones"});
    let edits = json!({"metadata.name": format!("gones.{group}"), "spec.group": group, "spec.names": names});
    world.api.install(&edited(&documents("examples/rest-api/crd.yaml")[0], &edits));
    let parent = format!("{kind}/it");
    world.add(&parent, &format!("{{spec.name: it, {RETAIN}}}"));
    let status = json!({"status": {"conditions": [{"type": "Synced", "status": "True"}]}});
    world.api.must("PATCH", &format!("{}/status?fieldManager=trimtab/gone", world.url(&parent)), &status);
    assert!(is_refused(&world, &world.get(&parent)));
    world.delete(&format!("CustomResourceDefinition/gones.{group}"));
    world.expect(&format!("CustomResourceDefinition/gones.{group}"), "null");
}
