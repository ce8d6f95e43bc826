//! The configuration file, the flags, and `manifests -c`.

use serde_json::json;
use trimtab_plan::Object;

use crate::harness::{World, edited, read, require};

#[test]
fn keys_match_in_any_case_unknown_ones_are_reported_and_flags_take_one_dash() {
    let world = World::new();
    let config = "\u{feff}name: x\r\nResources:\r\n- {GROUP: examples.trimtab.dev, version: v1, kind: Greeting, namespaces: [$ns], resyncperiod: 10ms,\r\n  \
        reconciler: {observe: yes, exec: {command: sh, args: [-c, 'echo $0 $PORT $INHERITED >&2', 8080], env: {PORT: 80}, timout: 1s}}}\r\n\
        - {version: v1, kind: Pod}\r\nwebhook: {port: 443}\r\n---\r\n";
    world.write("config.yaml", config.replace("$ns", &world.namespace));
    world.write(
        "elsewhere",
        std::fs::read_to_string(world.path("kubeconfig")).unwrap().replace(&world.relay.url(), "http://127.0.0.1:1"),
    );
    let mut command =
        world.command(&["-c", "config.yaml", "-kubeconfig", "elsewhere", &format!("-master={}", world.relay.url())]);
    world.spawn(command.env("INHERITED", "yes"));
    world.add("Greeting/p", "{}");
    world.await_log("plugin: 8080 80 yes", 1);
    world.await_log("resources[0].reconciler.exec.timout is unknown, and has no effect; did you mean `timeout`?", 1);
    world.await_log("resources[0].resyncPeriod is raised to 1s", 1);
    assert!(world.ask(&["-version"]).contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn bug_7_and_bug_12_a_bad_configuration_or_hook_stops_the_start_with_its_place() {
    let world = World::new();
    crate::harness::Identity::new().save(&world, "tls");
    let hook = "{exec: {command: 'true'}}";
    let with = |edits: &str| {
        let webhook = json!({"host": "127.0.0.1", "port": 1, "tls": {"certFile": "tls.crt", "keyFile": "tls.key"}});
        json!({"resources": [world.whitebox_resource(edits)], "webhook": webhook})
    };
    let validated = with(&format!("validator: {hook}"));
    for (config, words) in [
        (json!({"resources": []}), "resources needs 1 to 100"),
        (with("resyncPeriod: 0s"), "resources[0].resyncPeriod must be above zero"),
        (with("resyncPeriod: -1m"), "resources[0].resyncPeriod must be above zero"),
        (with("reconciler.requeueAfter: soon"), "resources[0].reconciler.requeueAfter: `soon` is not a duration"),
        (with("reconciler.http: {url: 'http://127.0.0.1:1'}"), "exactly one of exec, http and wasm"),
        (with("kind: null"), "resources[0].kind is required"),
        (with("dependents: [null]"), "resources[0].dependents[0] must be a map"),
        (
            with("references: [{version: v1, kind: Secret, nameFieldPath: '.a['}]"),
            "resources[0]: references[0].nameFieldPath",
        ),
        (with("dependents: [{version: v1, kind: Secret, ignoreFields: [dat]}]"), "did you mean `data`"),
        (
            edited(&validated, &json!({"resources": [validated["resources"][0], validated["resources"][0]]})),
            "Greeting has a validator already",
        ),
        (edited(&validated, &json!({"webhook": null})), "needs webhook"),
        (edited(&validated, &json!({"webhook.tls.keyFile": "missing.key"})), "cannot read missing.key"),
        (
            with("injector: {exec: {command: 'true'}, verifyKeyFile: tls.key}"),
            "tls.key holds no RSA or P-256 public key",
        ),
    ] {
        world.write("config.yaml", config.to_string());
        let output = world.trimtab(&["run", "-c", "config.yaml"]);
        assert!(output.code == 1 && output.stderr.contains(words), "wanted {words:?}: {}", output.stderr);
    }
}

#[test]
fn bug_14_manifests_apply_today_and_their_rights_suffice() {
    let world = World::new();
    let hook = json!({"exec": {"command": "true"}});
    let resource = world.whitebox_resource("{group: gen.trimtab.dev, kind: Policy, namespaces: null, finalizer: $finalizer, dependents: [{version: v1, kind: ConfigMap}, {group: networking.k8s.io, version: v1, kind: Ingress}]}");
    let webhook = json!({"port": 9443, "tls": {"certFile": "/etc/tls/tls.crt", "keyFile": "/etc/tls/tls.key"}});
    world.write(
        "config.yaml",
        json!({"resources": [resource, {"version": "v1", "kind": "Pod", "validator": hook}], "webhook": webhook})
            .to_string(),
    );
    let arguments = ["-c", "config.yaml", "-name", "$ns", "-namespace", "$ns", "-image", "example:1"];
    let printed = world.manifests(&arguments);
    let of_kind = |kind: &str| printed.iter().find(|object| object["kind"] == kind).unwrap();
    assert_eq!(
        of_kind("ValidatingWebhookConfiguration")["webhooks"][0]["clientConfig"]["service"]["path"],
        "/v1/pod/validate"
    );
    assert_eq!(read(of_kind("Deployment"), "$pod.containers[name=trimtab].ports[name=webhooks].containerPort"), 9443);

    world.api.install(of_kind("CustomResourceDefinition"));
    for object in printed.iter().filter(|object| object["apiVersion"] != "cert-manager.io/v1") {
        // In effect, that webhook would refuse the Pods of other tests, and the policy their deletions.
        let flags: &[&str] = if object["kind"].text().starts_with("Validating") { &["--dry-run=server"] } else { &[] };
        let (applied, told) = world.kubectl_apply(object, flags);
        assert!(applied, "{told}");
    }
    let discovered = world.manifests(&[&arguments[..], &["--discover"]].concat());
    assert_eq!(discovered, printed[1..], "all but the CRD that now exists");

    world.act_as(Some(&format!("system:serviceaccount:{0}:{0}", world.namespace)));
    world.run_config(&json!({"resources": [resource]}), &[]);
    world
        .add("Policy/p", r#"spec: {jq: '.dependents["configmap.v1"] = [map_named("a")]', last: '.dependents[] = []'}"#);
    world.expect_reason("Policy/p", "Synced", &[]);
    world.delete("Policy/p");
    world.expect("Policy/p", "null");
    require(world.get("ConfigMap/a").is_null(), || "the dependent is left".into()).unwrap();
}
