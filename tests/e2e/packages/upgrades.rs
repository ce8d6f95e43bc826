//! What an upgrade shows, keeps and refuses.

use serde_json::json;
use trimtab_plan::Object;

use super::Site;
use crate::harness::{Server, documents, edited, plugin, reply};

#[test]
fn it_shows_the_changes_keeps_the_settings_and_loses_no_field() {
    let site = Site::start();
    let user = &site.user;
    site.copy("webapp");
    let first = site.publish("webapp");
    user.write("config.yaml", "colour: red\n");
    user.ask(&["install", &first, "--yes", "--key=cosign.pub", "-n", "$ns", "--config=config.yaml"]);
    user.add("ConfigMap/settings", "{}");
    user.add("WebApp/shop", "spec: {image: shop, configMapRef: settings}");
    user.expect_reason("WebApp/shop", "Synced", &[]);
    user.set("Reconciler/webapp", "{spec.concurrency: 2, spec.plugin.config.size: 1}");
    user.expect_state("webapp", "Running", &[]);

    let schema = "spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties";
    for (edits, said) in [
        (format!("'{schema}.configMapRef': null"), "no room for spec.configMapRef of WebApp/shop"),
        ("'spec.versions[name=v1].name': v2".into(), "lacks v1"),
    ] {
        site.edit("webapp/crd.yaml", &edits);
        site.refused(&["upgrade", &site.publish("webapp"), "--yes"], said);
        site.copy("webapp");
    }

    let next =
        json!({"spec.plugin.file": plugin("webapp-next"), "spec.concurrency": 9, "spec.plugin.config.new": true});
    site.edit("webapp/reconciler.yaml", &next.to_string());
    site.edit(
        "webapp/reconciler.yaml",
        "spec.references: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Secret}]",
    );
    site.refused(&["upgrade", &site.push("webapp"), "--yes"], "it is not signed");
    let second = site.publish("webapp");
    site.refused(&["install", &second, "--yes"], "`trimtab upgrade` changes its version");
    let shown = user.ask(&["upgrade", &second, "--yes"]);
    for words in [
        "now also:\n  read      any ConfigMap",
        "any Secret",
        "no longer:",
        "update Deployment",
        "edit of spec.concurrency",
    ] {
        assert!(shown.contains(words), "{words}: {shown}");
    }
    let kept =
        "{spec.concurrency: 2, spec.plugin.config: {colour: red, size: 1, new: true}, spec.resource.namespaces: [$ns]}";
    user.check("Reconciler/webapp", &user.yaml(kept)).unwrap();

    // Rights go only once nothing needs them, and a held version leaves those of the one that runs.
    let may_read = |resource: &str| user.get("Role/$ns:trimtab:webapp")["rules"].to_string().contains(resource);
    assert!(may_read("secrets"));
    site.copy("webapp");
    site.edit("webapp/reconciler.yaml", "spec.dependents: [{apiVersion: apps/v1, kind: Deployment}]");
    let held = user.trimtab(&["upgrade", &site.publish("webapp"), "--yes"]);
    assert!(held.stderr.contains("shows Held") && may_read("services"), "{}", held.stderr);
    user.ask(&["upgrade", &first, "--yes", "--namespaces=$ns,$ns-other"]);
    assert!(!may_read("secrets") && !user.get("Role/$ns-other/$ns:trimtab:webapp").is_null());

    // A preview would send the user's Secret to an address that the new version chose.
    let outside = Server::start(None, async |_| reply(200, ""));
    let endpoint = json!({"name": "a", "url": format!("http://127.0.0.1:{}", outside.port)});
    site.copy("webapp");
    site.edit("webapp/reconciler.yaml", &json!({"spec.external.endpoints": [endpoint]}).to_string());
    let shown = user.ask(&["upgrade", &site.publish("webapp"), "--dry-run"]);
    assert!(
        shown.contains("reach     http://127.0.0.1")
            && shown.contains("There is no preview")
            && !shown.contains("parents: "),
        "{shown}"
    );

    // A copy of one of its objects is the user's.
    let mut copy = user.get("Role/$ns:trimtab:webapp");
    copy["metadata"] =
        json!({"name": "mine", "labels": copy.metadata()["labels"], "annotations": copy.metadata()["annotations"]});
    user.create(&copy);
    let shown = user.ask(&["uninstall", "webapp", "--purge", "--dry-run"]);
    assert!(
        shown.contains("1 objects of the kind WebApp") && shown.contains("1 dependents of the kind Service"),
        "{shown}"
    );
    user.ask(&["uninstall", "webapp", "--yes"]);
    assert!(user.ask(&["uninstall", "webapp", "--purge", "--yes"]).contains("stays, for the 1 objects"));
    ["Role/mine", "WebApp/shop", "Deployment/shop"].iter().for_each(|object| drop(user.expect(object, "{}")));
}

#[test]
fn neither_a_dropped_reconciler_nor_a_purge_takes_what_should_stay() {
    let site = Site::start();
    let user = &site.user;
    ["bundle", "schedule"].iter().for_each(|example| site.copy(example));
    let first = |file: &str| documents(&format!("examples/{file}.yaml")).remove(0);
    let publish = |reconcilers: &[&serde_json::Value], crds: &[&str]| {
        let file = |objects: Vec<String>| objects.join("\n---\n");
        user.write("examples/bundle/reconciler.yaml", file(reconcilers.iter().map(ToString::to_string).collect()));
        user.write(
            "examples/bundle/crd.yaml",
            file(crds.iter().map(|name| first(&format!("{name}/crd")).to_string()).collect()),
        );
        site.push("bundle")
    };
    let kept = "spec.dependents: [{apiVersion: examples.trimtab.dev/v1, kind: WebApp, deletionPolicy: Retain, readyWhen: 'true'}]";
    let (bundle, schedule) = (edited(&first("bundle/reconciler"), &user.yaml(kept)), first("schedule/reconciler"));
    user.ask(&["install", &publish(&[&bundle, &schedule], &["bundle", "schedule", "webapp"]), "--yes", "-n", "$ns"]);
    let app = "{apiVersion: examples.trimtab.dev/v1, kind: WebApp, metadata: {name: kept}, spec: {image: a}}";
    user.add("Bundle/a", &format!("spec.objects: [{app}]"));
    user.add("Bundle/$ns-other/unmanaged", "spec.objects: []");
    user.expect_reason("Bundle/a", "Synced", &[]);
    let schedules = format!("/apis/examples.trimtab.dev/v1/namespaces/{}/schedules", user.namespace);
    user.api.must("POST", &schedules, &edited(&first("schedule/parent"), &json!({"spec.suspend": true})));

    let reordered = publish(&[&schedule, &bundle], &["bundle", "schedule", "webapp"]);
    assert!(user.ask(&["upgrade", &reordered, "--yes"]).contains("bundle runs"));
    let (without, crd) =
        (publish(&[&bundle], &["bundle", "webapp"]), "CustomResourceDefinition/schedules.examples.trimtab.dev");
    let store = |versions: &[&str]| {
        user.api.must("PATCH", &format!("{}/status", user.url(crd)), &json!({"status": {"storedVersions": versions}}))
    };
    store(&["v1", "v2"]);
    site.refused(&["upgrade", &without, "--yes"], "objects in several versions");
    site.refused(&["uninstall", "bundle", "--yes"], "several versions");
    store(&["v1"]);
    user.ask(&["upgrade", &without, "--yes"]);
    user.expect(crd, "{spec.conversion.strategy: None, 'spec.versions[name=v2].served': false}");

    user.ask(&["uninstall", "bundle", "--purge", "--yes"]);
    user.check("Bundle/a", &json!(null)).unwrap();
    ["WebApp/kept", "Bundle/$ns-other/unmanaged"].iter().for_each(|object| drop(user.expect(object, "{}")));
    assert_eq!(user.api.get(&schedules)["items"].items().len(), 1);
}
