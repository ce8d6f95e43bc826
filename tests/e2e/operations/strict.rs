//! What `manifests` prints, on a server that enforces all that it can.

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Private, World, documents, edited, plugin, require, yaml};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[track_caller]
fn apply(world: &World, object: &Value) {
    apply_with(world, object, "");
}

#[track_caller]
fn apply_with(world: &World, object: &Value, query: &str) {
    let metadata = object.metadata();
    let url = world.api.url(object["kind"].text(), metadata["namespace"].text(), metadata["name"].text());
    world.api.must("APPLY", &format!("{url}?fieldManager=tests&force=true&fieldValidation=Strict{query}"), object);
}

/// The RBAC for the Reconciler in the file and the host `$ns`.
fn printed(world: &World, flags: &[&str]) -> Vec<Value> {
    world.rbac(&[&["-f", "reconciler.yaml", "--discover", "--name=$ns", "-n", "$ns"], flags].concat())
}

#[test]
fn the_printed_rights_suffice_where_owner_references_are_enforced() {
    let cluster = Private::start(&["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]);
    documents("tests/cases/open-crds.yaml").iter().for_each(|crd| cluster.0.install(crd));
    let world = World::on(cluster.0);
    let installed = world.manifests(&["--install", "--webhooks", "--image=i:1", "--name=$ns", "-n", "$ns"]);
    world.api.install(&installed[1]);
    for object in &installed {
        // In effect, the webhook would have the server call a cluster IP, which is not on this machine.
        let is_webhook = object["kind"] == "ValidatingWebhookConfiguration";
        apply_with(&world, object, if is_webhook { "&dryRun=All" } else { "" });
    }
    // The admission plugin would take up to 30 seconds to learn of the new kinds.
    world.api.plane.restart_server().unwrap();
    world.api.plane.restart_controllers().unwrap();

    let reconciler = |secrets: &str| {
        let edits = format!(
            "{{plugin.file: bundle.wasm, dependents: [{{apiVersion: v1, kind: ConfigMap, onImmutable: Recreate}}, \
             {{apiVersion: v1, kind: Secret, deletionPolicy: {secrets}, adoptionPolicy: IfUnowned}}]}}"
        );
        world.reconciler("bundle", &edits)
    };
    std::fs::copy(plugin("bundle"), world.path("bundle.wasm")).unwrap();
    world.configure(&[reconciler("WithParent")]);
    let rbac = printed(&world, &[]);
    for mut object in rbac.clone() {
        if let Some(rules) = object.get_mut("rules").and_then(Value::as_array_mut) {
            rules.retain(|rule| rule["resources"][0] != "bundles/finalizers");
        }
        apply(&world, &object);
    }
    world.store(&reconciler("WithParent"));
    world.act_as(Some(&format!("system:serviceaccount:{0}:{0}", world.namespace)));
    world.spawn(&mut world.command(&["run", "--plugin-dir=.", "--host-namespace=$ns"]));
    // The right counts as missing only once the server has asked for it.
    world.expect_state(&world.namespace, "Running", &[]);

    let objects = |value: &str| {
        format!(
            "spec.objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, immutable: true, data: {{a: '{value}'}}}}, \
             {{apiVersion: v1, kind: Secret, metadata: {{name: s}}}}]"
        )
    };
    world.add("Secret/s", "{}");
    world.add("Bundle/b", &objects("1"));
    world.expect_state(&world.namespace, "PermissionMissing", &["update bundles/finalizers"]);
    rbac.iter().for_each(|object| apply(&world, object));
    world.expect_reason("Bundle/b", "Synced", &[]);
    assert_eq!(world.get("Secret/s").metadata()["ownerReferences"][0]["blockOwnerDeletion"], true);
    world.set("Bundle/b", &objects("2"));
    world.expect("ConfigMap/c", "data.a: '2'");
    world.expect_reason("Bundle/b", "Synced", &[]);

    // A second owner for the kept module.
    let second = edited(&reconciler("Retain"), &world.yaml("{spec.resource.selector.matchLabels: {nobody: has-it}}"));
    world.store(&world.renamed(second, "second"));
    world.until(|| {
        let kept = world.get("ControllerRevision/");
        let is_shared = |piece: &Value| piece.metadata()["ownerReferences"].items().len() == 2;
        require(kept["items"].items().iter().any(is_shared), || "no module has two owners".into())
    });

    world.configure(&[reconciler("Retain")]);
    printed(&world, &[]).iter().for_each(|object| apply(&world, object));
    world.set_as("someone", "Reconciler/$ns", &json!({"spec": reconciler("Retain")["spec"]}));
    world.expect("Secret/s", "metadata.ownerReferences: null");
    world.expect_state(&world.namespace, "Running", &[]);
}

#[test]
fn a_whitebox_host_gets_the_same_rights_and_spares_its_pods_too() {
    let world = World::new();
    let resource =
        world.whitebox_resource("dependents: [{group: rbac.authorization.k8s.io, version: v1, kind: RoleBinding}]");
    let pods = json!({"version": "v1", "kind": "Pod", "validator": {"exec": {"command": "true"}}});
    let webhook = json!({"port": 9443, "tls": {"certFile": "/tls/tls.crt", "keyFile": "/tls/tls.key"}});
    world.write("config.yaml", json!({"resources": [resource, pods], "webhook": webhook}).to_string());
    world.write("grants.yaml", binding("RoleBinding", "ClusterRole", "view").to_string());
    let printed = world.ask(&["manifests", "-c", "config.yaml", "--image=i:1", "--grants=grants.yaml"]);
    for words in ["greetings/finalizers", "- bind", "not-the-hosts-own"] {
        assert!(printed.contains(words), "no {words} in {printed}");
    }
}

fn binding(kind: &str, role_kind: &str, role: &str) -> Value {
    json!({
        "apiVersion": RBAC, "kind": kind, "metadata": {"name": role},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": role},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "nobody"}],
    })
}

#[test]
fn roles_and_bindings_are_made_with_the_rights_of_their_examples_and_a_refusal_names_what_is_missing() {
    let world = World::new();
    let kinds = ["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"];
    let edits = json!({
        "dependents": kinds.map(|kind| json!({"apiVersion": RBAC, "kind": kind})),
        "serviceAccount": {"namespace": "$ns", "name": "operator"},
    });
    world.configure(&[world.reconciler("bundle", &edits.to_string())]);
    let role = |kind: &str, name: &str, body: &str| {
        edited(&json!({"apiVersion": RBAC, "kind": kind, "metadata": {"name": name}}), &yaml(body))
    };
    let [logs, paths, gathered] = ["logs", "paths", "gathered"].map(|name| format!("{}-{name}", world.namespace));
    apply(&world, &role("ClusterRole", &logs, "rules: [{apiGroups: [''], resources: [pods/log], verbs: [get]}]"));
    let reader = role("Role", "reader", "rules: [{apiGroups: [''], resources: [endpoints, pods], verbs: [get]}]");
    let objects = json!([
        reader,
        binding("RoleBinding", "Role", "reader"),
        binding("RoleBinding", "ClusterRole", &logs),
        role(
            "ClusterRole",
            &paths,
            "rules: [{nonResourceURLs: [/metrics], verbs: [get]}, {apiGroups: [''], resources: [nodes], resourceNames: [a], verbs: [get]}]"
        ),
        binding("ClusterRoleBinding", "ClusterRole", &paths),
        role("ClusterRole", &gathered, "aggregationRule.clusterRoleSelectors: [{matchLabels: {nobody: has-it}}]"),
        binding("ClusterRoleBinding", "ClusterRole", &gathered),
    ]);

    assert!(world.trimtab(&["manifests", "-f", "reconciler.yaml", "--discover"]).stderr.contains("--grants"));
    printed(&world, &[]).iter().for_each(|object| apply(&world, object));
    world.start();
    world.add("Bundle/b", &json!({"spec.objects": [reader]}).to_string());
    world.expect_reason("Bundle/b", "ApplyFailed", &[r#"Resources:["endpoints"], Verbs:["get"]"#, r#"["pods"]"#]);

    world.write("grants.yaml", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    let rbac = printed(&world, &["--grants=grants.yaml"]);
    let rules = || rbac.iter().flat_map(|role| role["rules"].items());
    let names_for = |verb: &str| {
        let rules = rules().filter(|rule| rule["verbs"].items().contains(&verb.into()));
        Value::from_iter(rules.map(|rule| rule["resourceNames"].clone()))
    };
    assert_eq!((names_for("escalate"), names_for("bind")), (json!([[gathered]]), json!([[gathered], [logs]])));
    rbac.iter().for_each(|object| apply(&world, object));
    world.set("Bundle/b", &json!({"spec.objects": objects}).to_string());
    world.expect_reason("Bundle/b", "Synced", &[]);
}

#[test]
fn the_printed_webhooks_let_through_what_the_host_needs_to_start_and_nothing_else() {
    let world = World::new();
    let installed = world.manifests(&["--install", "--image=i:1", "-n", "$ns"]);
    let deployment = installed.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let template = &deployment["spec"]["template"];
    let cases = [
        (
            "v1",
            "Pod",
            json!({"metadata": {"generateName": "trimtab-", "labels": template["metadata"]["labels"]}, "spec": template["spec"]}),
        ),
        (
            "apps/v1",
            "ReplicaSet",
            json!({"metadata": {"name": "trimtab-abc", "labels": template["metadata"]["labels"]}, "spec": {"selector": deployment["spec"]["selector"], "template": template}}),
        ),
        ("apps/v1", "Deployment", json!({"metadata": {"name": "trimtab-1"}, "spec": deployment["spec"]})),
        ("v1", "Secret", json!({"metadata": {"name": "trimtab-tls"}})),
        ("v1", "Secret", json!({"metadata": {"generateName": "trimtab-tls-"}})),
        (
            "discovery.k8s.io/v1",
            "EndpointSlice",
            json!({"metadata": {"name": "e", "labels": {"kubernetes.io/service-name": "trimtab"}}, "addressType": "IPv4"}),
        ),
        ("coordination.k8s.io/v1", "Lease", json!({"metadata": {"name": "any"}})),
    ];
    let other = format!("{}-other", world.namespace);
    installed
        .iter()
        .filter(|one| one["kind"].text().starts_with("Role") && one.metadata()["namespace"] == world.namespace)
        .for_each(|one| apply(&world, one));
    for (api_version, kind, mut own) in cases {
        (own["apiVersion"], own["kind"]) = (api_version.into(), kind.into());
        let resource = json!({"resource": {"apiVersion": api_version, "kind": kind, "namespaces": ["$ns", other]}});
        world.configure(&[world.reconciler("probe", &resource.to_string())]);
        // Nothing listens there.
        let printed =
            world.manifests(&["-f", "reconciler.yaml", "--discover", "-n", "$ns", "--webhook-url=https://127.0.0.1:1"]);
        for mut hooks in printed.into_iter().filter(|object| object["kind"].text().ends_with("WebhookConfiguration")) {
            // The check on ignore paths would reach the namespaces of other tests.
            hooks["webhooks"].as_array_mut().unwrap().retain(|hook| hook["failurePolicy"] == "Fail");
            apply(&world, &hooks);
        }
        let create = |object: &Value, namespace: &str, flags: &[&str]| {
            world.write("object.json", object.to_string());
            let file = world.path("object.json").display().to_string();
            let create = ["create", "--dry-run=server", "--validate=false", "-n", namespace, "-f", &file];
            world.api.plane.ask(&[&create[..], flags].concat()).map_err(|error| error.to_string())
        };
        let is_refused = |object: &Value, namespace: &str| {
            create(object, namespace, &[]).is_err_and(|error| error.contains("failed calling webhook"))
        };
        let foreign = edited(&own, &json!({"metadata": {"name": "trimtab-other"}}));
        world.until(|| require(is_refused(&foreign, &world.namespace), || format!("another {kind} is let through")));
        assert!(is_refused(&own, &other), "a {kind} in another namespace is let through");
        let as_host = format!("--as=system:serviceaccount:{}:trimtab", world.namespace);
        create(&own, &world.namespace, &[as_host.as_str()][..usize::from(kind == "Lease")]).unwrap();
    }
}
