//! Reconcilers as objects in the cluster: their CRD, their life, and whose rights they use.

use serde_json::{Value, json};

use crate::harness::{Finish, World, edited, plugin, require};

const PARENT: &str = "Probe/parent";
const SCRIPT: &str = "spec: {steps: [version], objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}]}";

fn running(edits: &str) -> World {
    let world = World::new();
    world.offer('a');
    world.store(&world.stored_probe(edits));
    world.start_in_cluster(&[]);
    world.add(PARENT, SCRIPT);
    world.expect_version(PARENT, 'a');
    world
}

#[test]
fn the_crd_validates_explains_and_prints() {
    let world = running("{limits: {memory: 64Mi, timeout: 1m30s}, plugin.config: {any: [1, null]}}");
    world.expect_state("$ns", "Running", &[]);
    let url = world.url("Reconciler/$ns");
    for (edits, words) in [
        ("spec.resource.kind: Bundle", "immutable"),
        ("spec.resource.apiVersion: other.example.com/v1", "immutable"),
        ("spec.plugin.url: https://127.0.0.1/a", "exactly one of"),
        ("spec.concurrency: 0", "spec.concurrency"),
        ("spec.resyncPeriod: soon", "spec.resyncPeriod"),
        ("'spec.dependents[kind=ConfigMap].onConflict': Shrug", "Unsupported value"),
        ("spec.dependants: []", "unknown field"),
    ] {
        let changed = edited(&world.api.get(&url), &world.yaml(edits));
        let (code, answer) = world.api.call("PUT", &format!("{url}?dryRun=All&fieldValidation=Strict"), &changed);
        assert!(code >= 400 && answer["message"].to_string().contains(words), "{edits}: {answer}");
    }
    let kubectl =
        |arguments: &[&str]| String::from_utf8(world.api.plane.kubectl().args(arguments).finish().stdout).unwrap();
    assert!(kubectl(&["explain", "reconciler.spec.external.endpoints.commands"]).contains("--preview=PodExec"));
    let table = kubectl(&["get", "reconciler", &world.namespace]);
    assert_eq!(table.split_whitespace().skip(6).take(3).collect::<Vec<_>>(), ["Probe", "True", "Running"]);

    fn undescribed(schema: &Value) -> Vec<&String> {
        let fields = [schema, &schema["items"]]
            .into_iter()
            .flat_map(|node| node["properties"].as_object().into_iter().flatten());
        fields
            .flat_map(|(name, field)| {
                undescribed(field).into_iter().chain(field.get("description").is_none().then_some(name))
            })
            .collect()
    }
    let crd = world.get("CustomResourceDefinition/reconcilers.trimtab.dev");
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    assert_eq!([undescribed(&schema["spec"]), undescribed(&schema["status"])].concat(), [""; 0]);
}

#[test]
fn a_reconciler_starts_changes_and_stops() {
    let world = running("plugin.config: one");
    world.set(PARENT, "spec.steps: [config]");
    world.set("Reconciler/$ns", "spec.plugin.config: two");
    world.expect(PARENT, "status.seen: [two]");
    assert!(world.ask(&["explain", "configmap/conf"]).contains("ConfigMap/conf, next: nothing"));
    world.configure(&[world.get("Reconciler/$ns")]);
    assert!(world.ask(&["diff", "-f", "reconciler.yaml"]).starts_with("1 parents: 0 to delete"));
    assert!(world.trimtab(&["run", "-f", "reconciler.yaml"]).stderr.contains("would prune each other's objects"));

    world.delete("Reconciler/$ns");
    world.expect("Reconciler/$ns", "null");
    assert!(world.get(PARENT)["metadata"]["finalizers"].is_null() && !world.get("ConfigMap/conf").is_null());
    world.until(|| require(world.relay.open_watches() == 1, || "more is watched than Reconcilers".into()));
    let maps = format!("/proc/{}/maps", world.with_host(|host| host.id()));
    world.until(|| {
        require(!std::fs::read_to_string(&maps).unwrap().contains(".cwasm"), || "its module is still mapped".into())
    });
}

#[test]
fn a_broken_reconciler_says_so_and_disturbs_no_other() {
    let world = running("{}");
    let config_map =
        |namespace: &str| format!("plugin: {{configMap: {{namespace: {namespace}, name: module, key: other}}}}");
    for (name, edits, reason, words) in [
        ("path", "'dependents[kind=ConfigMap].ignoreFields': [dta]".to_owned(), "InvalidSpec", "did you mean `data`?"),
        (
            "kind",
            "resource: {apiVersion: none.example.com/v1, kind: Absent}".into(),
            "KindNotServed",
            "is its CRD installed?",
        ),
        ("key", config_map("$ns"), "PluginUnavailable", "no such key"),
        ("foreign", config_map("$ns-other"), "InvalidSpec", "needs sha256"),
        ("url", "plugin: {url: 'https://127.0.0.1/a.wasm'}".into(), "InvalidSpec", "needs sha256"),
        ("file", format!("plugin: {{file: {:?}}}", plugin("probe")), "InvalidSpec", "--plugin-dir"),
    ] {
        let spec = edited(&world.stored_probe("{}")["spec"], &world.yaml(&edits));
        world.store(&world.renamed(edited(&world.stored_probe("{}"), &json!({"spec": spec})), name));
        world.expect_state(&format!("$ns-{name}"), reason, &[words]);
        world.expect_version(PARENT, 'a');
        world.delete(&format!("Reconciler/$ns-{name}"));
        world.expect(&format!("Reconciler/$ns-{name}"), "null");
    }
}

#[test]
fn the_last_good_spec_runs_on_through_a_restart() {
    let world = running("{}");
    world.set("Reconciler/$ns", "'spec.dependents[kind=ConfigMap].ignoreFields': [dta]");
    world.expect_state("$ns", "InvalidSpec", &["the last good one runs on"]);
    world.start_in_cluster(&[]);
    world.expect_version(PARENT, 'a');

    world.add("Probe/failing", "spec.steps: [{fail: on purpose}]");
    world.expect_reason("Probe/failing", "PluginError", &[]);
    let shown = world.ask(&["status", "$ns"]).split_whitespace().collect::<Vec<_>>().join(" ");
    for words in [
        "Probe.cases.trimtab.dev False InvalidSpec sha256:",
        " - 2 1 1 0 0 1 ",
        "did you mean",
        "/failing PluginError on purpose",
    ] {
        assert!(shown.contains(words), "{shown}");
    }
    let data: Value = serde_json::from_str(&world.ask(&["status", "-o", "json"])).unwrap();
    assert_eq!(data["items"][0]["parents"], 2);
}

#[test]
fn a_file_must_lie_under_the_plugin_dir() {
    let world = World::new();
    std::fs::create_dir(world.path("plugins")).unwrap();
    for name in ["outside.wasm", "plugins/inside.wasm"] {
        std::fs::copy(plugin("probe"), world.path(name)).unwrap();
    }
    std::os::unix::fs::symlink("../outside.wasm", world.path("plugins/link.wasm")).unwrap();
    world.store(&world.reconciler("probe", "plugin.file: ../outside.wasm"));
    world.start_in_cluster(&["--plugin-dir=plugins"]);
    for file in ["../outside.wasm", "link.wasm", world.path("outside.wasm").to_str().unwrap()] {
        world.set("Reconciler/$ns", &format!("spec.plugin.file: {file}"));
        world.expect_state("$ns", "PluginUnavailable", &["no such file under --plugin-dir"]);
    }
    world.set("Reconciler/$ns", "spec.plugin.file: inside.wasm");
    world.expect_state("$ns", "Running", &[]);
}

#[test]
fn a_weak_account_cannot_read_through_a_strong_ones_cache_or_write_with_the_hosts_rights() {
    let world = World::new();
    world.offer('a');
    world.add("ConfigMap/private", "data.a: hidden");
    let probes = "{apiGroups: [cases.trimtab.dev], resources: [probes, probes/status], verbs: ['*']}";
    let accounts = "{apiGroups: [''], resources: [serviceaccounts], verbs: [get, list, watch]}";
    for (account, rules) in [
        ("strong", "{apiGroups: ['*'], resources: ['*'], verbs: ['*']}".to_owned()),
        ("weak", format!("{probes}, {accounts}")),
    ] {
        world.add(&format!("Role/{account}"), &format!("rules: [{rules}]"));
        let subjects = format!("[{{kind: ServiceAccount, name: {account}, namespace: $ns}}]");
        world.add(
            &format!("RoleBinding/{account}"),
            &format!("{{roleRef: {{kind: Role, name: {account}}}, subjects: {subjects}}}"),
        );
        let kinds =
            "references: [{apiVersion: v1, kind: ConfigMap}], dependents: [{apiVersion: v1, kind: ServiceAccount}]";
        let edits = format!(
            "{{{kinds}, serviceAccount: {{namespace: $ns, name: {account}}}, resource.selector.matchLabels.for: {account}}}"
        );
        world.store(&world.renamed(world.stored_probe(&edits), account));
    }
    world.start_in_cluster(&[]);
    for (account, seen, reason) in
        [("strong", "[[private, {a: hidden}]]", "Synced"), ("weak", "Forbidden", "ApplyFailed")]
    {
        let object = format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: by-{account}}}}}");
        let parent = format!("Probe/{account}");
        world.add(&parent, &format!("{{metadata.labels.for: {account}, spec: {{steps: [{{get: [v1, ConfigMap, null, private]}}], objects: [{object}]}}}}"));
        world.expect(&parent, &format!("status.seen: [{seen}]"));
        world.expect_reason(&parent, reason, &[]);
    }
    assert!(world.get("ServiceAccount/by-weak").is_null());
    world.expect_state(
        "$ns-weak",
        "WatchFailed",
        &[r#"system:serviceaccount:$ns:weak" cannot list resource "configmaps""#],
    );
}

#[test]
fn release_frees_the_parents_of_a_reconciler_that_is_gone() {
    let world = running("{}");
    assert!(world.trimtab(&["release", "$ns"]).stderr.contains("still exists"));
    world.kill();
    world.delete("Reconciler/$ns");
    assert!(world.ask(&["release", "$ns"]).starts_with("released 1 parents"));
    assert!(world.get("Reconciler/$ns").is_null() && world.get(PARENT)["metadata"]["finalizers"].is_null());

    // Nothing in the cluster says which kind a file's Reconciler had.
    world.set(PARENT, "metadata.finalizers: [finalizer.trimtab.dev/$ns-file, example.com/theirs]");
    assert!(world.ask(&["release", "$ns-file", "-n", "$ns"]).starts_with("released 1 parents"));
    world.expect(PARENT, "metadata.finalizers: [example.com/theirs]");
}
