//! Patches to objects that the parent does not own.

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Api, Fault, World, edited, read, require};

const MAPS: &str = "references: [{apiVersion: v1, kind: ConfigMap, writable: [data, metadata.labels]}]";

fn steps(patches: &[(&str, &str)]) -> String {
    let step = |(name, fields): &(&str, &str)| format!("{{patch: [v1, ConfigMap, {name}, {fields}]}}");
    format!("spec.steps: [{}]", Vec::from_iter(patches.iter().map(step)).join(", "))
}

fn managers(object: &Value) -> Vec<&str> {
    object.metadata()["managedFields"].items().iter().map(|entry| entry["manager"].text()).collect()
}

#[track_caller]
fn expect_unpatched(world: &World, object: &str, wanted: &str) {
    world.until(|| {
        let live = world.check(object, &world.yaml(wanted))?;
        require(!live.to_string().contains("trimtab"), || format!("the host has left a trace in {live}"))
    });
}

#[test]
fn a_patch_is_applied_once_repaired_and_withdrawn_also_across_a_restart() {
    let world = World::new();
    world.run("probe", MAPS);
    world.add("ConfigMap/theirs", "data: {kept: k, same: s}");
    let before = world.get("ConfigMap/theirs");
    world.add("Probe/p", &steps(&[("theirs", "{data: {added: a, same: s}}")]));
    let patched = world.expect("ConfigMap/theirs", "data: {kept: k, same: s, added: a}");
    assert_eq!(managers(&patched), [&format!("trimtab/{0}/{0}/p", world.namespace), "someone"]);
    for name in ["labels", "annotations", "ownerReferences"] {
        assert_eq!(patched.metadata()[name], before.metadata()[name]);
    }
    world.expect_reason("Probe/p", "Synced", &[]);
    world.relay.take_writes();
    world.start();
    world.reconcile_again("Probe/p");
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    for drift in ["data.added: null", "data.added: other"] {
        world.set("ConfigMap/theirs", drift);
        world.expect("ConfigMap/theirs", "data.added: a");
    }
    for (stop, reason) in [("{wait: later}", "Waiting"), ("{fail: broken}", "PluginError")] {
        world.set("Probe/p", &format!("spec.steps: [{stop}]"));
        world.expect_reason("Probe/p", reason, &[]);
        world.expect("ConfigMap/theirs", "data.added: a");
    }
    world.kill();
    world.set("Probe/p", "spec.steps: []");
    world.start();
    expect_unpatched(&world, "ConfigMap/theirs", "data: {kept: k, same: s}");
}

#[test]
fn a_patch_stays_out_of_a_namespace_that_the_output_declares_and_does_not_own() {
    let world = World::new();
    let reference = "{apiVersion: v1, kind: ConfigMap, namespaces: [$ns-theirs], writable: [data]}";
    world.run("probe", &format!("{{dependents: [{{apiVersion: v1, kind: Namespace}}], references: [{reference}]}}"));
    world.api.create_namespace(&format!("{}-theirs", world.namespace));
    world.add("ConfigMap/$ns-theirs/conf", "{}");
    let metadata = "{name: conf, namespace: $ns-theirs, annotations: {output.trimtab.dev/patch: 'true'}}";
    let patch = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}, data: {{a: x}}}}");
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $ns-theirs}}";
    world.add("Probe/p", &format!("spec.objects: [{namespace}, {patch}]"));
    world.expect_reason("Probe/p", "ObjectNotOwned", &[]);
    expect_unpatched(&world, "ConfigMap/$ns-theirs/conf", "data: null");
    world.set("Probe/p", &format!("spec.objects: [{patch}]"));
    world.expect("ConfigMap/$ns-theirs/conf", "data.a: x");
}

#[test]
fn a_patch_stays_within_its_grant_and_follows_the_name_in_its_parent() {
    let world = World::new();
    let reference = "{apiVersion: v1, kind: ConfigMap, nameFieldPath: .spec.target, writable: [data.a]}";
    world.run("probe", &format!("references: [{reference}, {{apiVersion: v1, kind: Secret}}]"));
    ["one", "two"].iter().for_each(|name| world.add(&format!("ConfigMap/{name}"), "{}"));
    world.add("Probe/p", "{}");
    let ask = |target: &str, kind: &str, metadata: &str, data: &str| {
        let metadata = format!("{{{metadata}, annotations: {{output.trimtab.dev/patch: 'true'}}}}");
        let patch = format!("{{apiVersion: v1, kind: {kind}, metadata: {metadata}, data: {data}}}");
        world.set("Probe/p", &format!("{{spec.target: {target}, spec.objects: [{patch}]}}"));
    };
    for (target, kind, metadata, data, reason, words) in [
        ("one", "ConfigMap", "name: two", "{a: x}", "OutputRefused", "nameFieldPath"),
        ("one", "ConfigMap", "name: one, namespace: $ns-other", "{a: x}", "OutputRefused", "namespaces"),
        ("one", "ConfigMap", "name: one", "{b: x}", "OutputRefused", "data.b"),
        ("one", "Secret", "name: one", "{}", "OutputRefused", "no entry of references is writable"),
        ("none", "ConfigMap", "name: none", "{a: x}", "Waiting", "is gone"),
        ("one", "ConfigMap", "name: one, uid: earlier", "{a: x}", "Waiting", "is gone"),
    ] {
        ask(target, kind, metadata, data);
        world.expect_reason("Probe/p", reason, &[words]);
    }
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    ask("one", "ConfigMap", "name: one", "{a: x}");
    world.expect("ConfigMap/one", "data.a: x");
    ask("two", "ConfigMap", "name: two", "{a: x}");
    world.expect("ConfigMap/two", "data.a: x");
    expect_unpatched(&world, "ConfigMap/one", "data: null");

    // An object that goes just before the write does not come back.
    let (api, url) = (world.api, world.url("ConfigMap/two"));
    world.relay.ahead_of_next_write(move || drop(api.must("DELETE", &url, &Value::Null)));
    ask("two", "ConfigMap", "name: two", "{a: z}");
    world.expect_reason("Probe/p", "Waiting", &["is gone"]);
    world.expect("ConfigMap/two", "null");
}

#[test]
fn patches_go_in_order_and_stop_at_a_field_of_another_manager() {
    let world = World::new();
    world.run("probe", MAPS);
    world.add("ConfigMap/a", "{}");
    world.add("ConfigMap/b", "{}");
    world.add("ConfigMap/held", "data.x: theirs");
    let (primary, replica) = ("{metadata: {labels: {role: primary}}}", "{metadata: {labels: {role: replica}}}");
    world.add("Probe/p", &steps(&[("b", primary)]));
    world.expect_reason("Probe/p", "Synced", &[]);
    let written = || {
        let writes = world.relay.take_dependent_writes();
        Vec::from_iter(writes.iter().map(|write| write.split("configmaps/").nth(1).unwrap()[..1].to_owned()))
    };
    for (patches, order) in [(&[("a", primary)][..], ["b", "a"]), (&[("a", replica), ("b", primary)], ["a", "b"])] {
        written();
        world.set("Probe/p", &steps(patches));
        world.expect_reason("Probe/p", "Synced", &[]);
        assert_eq!(written(), order);
    }
    world.set("Probe/p", &steps(&[("held", "{data: {x: ours}}"), ("b", replica), ("a", primary)]));
    world.expect_reason("Probe/p", "FieldConflict", &["ConfigMap/held: data.x is held by someone"]);
    assert_eq!(written(), [""; 0]);
}

#[test]
fn two_parents_share_a_value_never_fight_and_can_both_change_it() {
    let world = World::new();
    world.run("probe", "references: [{apiVersion: v1, kind: ConfigMap, writable: [data], onConflict: Force}]");
    world.add("ConfigMap/theirs", "{}");
    let (long, wants) = (format!("Probe/{}", "q".repeat(200)), |value| format!("{{data: {{x: {value}}}}}"));
    for parent in ["Probe/p", &long] {
        world.add(parent, &steps(&[("theirs", &wants("old"))]));
        world.expect_reason(parent, "Synced", &[]);
    }
    world.set("Probe/p", &steps(&[("theirs", &wants("new"))]));
    world.expect_reason("Probe/p", "FieldConflict", &["data.x is held by trimtab/$ns/$ns/qqq"]);
    world.expect("ConfigMap/theirs", "data.x: old");
    world.set(&long, &steps(&[("theirs", &wants("new"))]));
    ["Probe/p", &long].iter().for_each(|parent| world.expect_reason(parent, "Synced", &[]));

    world.delete(&long);
    world.expect(&long, "null");
    world.expect("ConfigMap/theirs", "data.x: new");
    world.delete("Probe/p");
    expect_unpatched(&world, "ConfigMap/theirs", "data: null");
}

#[test]
fn the_last_of_two_parents_puts_back_what_the_first_overwrote() {
    let world = World::new();
    world.run("probe", "references: [{apiVersion: v1, kind: ConfigMap, writable: [data], onConflict: Force}]");
    world.add("ConfigMap/theirs", "data.x: original");
    for parent in ["Probe/p", "Probe/q"] {
        world.add(parent, &steps(&[("theirs", "{data: {x: patched}}")]));
        world.expect_reason(parent, "Synced", &[]);
    }
    world.delete("Probe/p");
    world.expect("Probe/p", "null");
    world.expect("ConfigMap/theirs", "data.x: patched");

    // The old value may have come from a Secret that the plugin can no longer read.
    world.kill();
    world.set("Probe/q", &steps(&[("theirs", "{data: {x: next}}")]));
    let shown = world.trimtab(&["diff", "-f", "reconciler.yaml"]).stdout;
    assert!(shown.contains("next") && !shown.contains("patched"), "{shown}");
    world.start();
    world.delete("Probe/q");
    expect_unpatched(&world, "ConfigMap/theirs", "data.x: original");
}

#[test]
fn a_withdrawal_leaves_what_was_there_before() {
    let world = World::new();
    let accounts =
        "{apiVersion: v1, kind: ServiceAccount, writable: [imagePullSecrets], additiveMembers: [imagePullSecrets]}";
    let maps = "{apiVersion: v1, kind: ConfigMap, writable: [data], onConflict: Force, ignoreFieldDrift: [data.once]}";
    world.run("probe", &format!("references: [{accounts}, {maps}]"));
    world.add("ConfigMap/forced", "data: {x: theirs}");
    // As what a webhook adds, these fields have no manager.
    world.add("ConfigMap/unheld", "{data: {same: s, beside: b}, metadata.labels: {a: b}}");
    world.set("ConfigMap/unheld", r#"'metadata.managedFields[manager=someone].fieldsV1["f:data"]': null"#);
    world.add("ConfigMap/wiped", "data: {same: s, x: theirs}");
    world.set("ConfigMap/wiped", "metadata.managedFields: [{}]");
    world.add("ServiceAccount/app", "imagePullSecrets: [{name: theirs}, {name: both}]");
    let pulls = |name| {
        format!("{{patch: [v1, ServiceAccount, app, {{imagePullSecrets: [{{name: both}}, {{name: {name}}}]}}]}}")
    };
    let fields = "{data: {x: ours, same: s, once: o}}";
    let all = steps(&[("forced", fields), ("unheld", fields), ("wiped", fields)]);
    for (parent, edits) in
        [("p", all), ("q", format!("spec.steps: [{}]", pulls("q"))), ("r", format!("spec.steps: [{}]", pulls("r")))]
    {
        world.add(&format!("Probe/{parent}"), &edits);
        world.expect_reason(&format!("Probe/{parent}"), "Synced", &[]);
    }
    world.expect("ConfigMap/forced", "data: {x: ours, same: s, once: o}");
    world.expect("ServiceAccount/app", "imagePullSecrets: [{name: theirs}, {name: both}, {name: q}, {name: r}]");

    world.kill();
    ["Probe/p", "Probe/q", "Probe/r"].iter().for_each(|parent| world.delete(parent));
    world.start();
    expect_unpatched(&world, "ConfigMap/forced", "data: {x: theirs, once: o}");
    expect_unpatched(&world, "ConfigMap/unheld", "data: {same: s, beside: b, once: o}");
    expect_unpatched(&world, "ConfigMap/wiped", "data: {same: s, x: theirs, once: o}");
    expect_unpatched(&world, "ServiceAccount/app", "imagePullSecrets: [{name: theirs}, {name: both}]");
}

#[test]
fn the_end_of_a_parent_withdraws_its_patches_unless_it_leaves_things_behind() {
    let world = World::on(Api::collecting());
    // Without `finalize`, only the patch asks for the finalizer.
    world.run("bundle", "references: [{apiVersion: v1, kind: ConfigMap, writable: [data, immutable]}]");
    let finalizer = json!([format!("finalizer.trimtab.dev/{}", world.namespace)]);
    for name in ["deleted", "paused", "orphaned", "retained", "emptied", "frozen"] {
        world.add(&format!("ConfigMap/{name}"), "{}");
        let metadata = json!({"name": name, "annotations": {"output.trimtab.dev/patch": "true"}});
        let patch = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "x"}});
        world.add(&format!("Bundle/{name}"), &json!({"spec.objects": [patch]}).to_string());
        world.expect(&format!("ConfigMap/{name}"), "data.a: x");
        assert_eq!(*read(&world.get(&format!("Bundle/{name}")), "metadata.finalizers"), finalizer);
    }
    world.set("Bundle/emptied", "spec.objects: []");
    world.expect("Bundle/emptied", "metadata.finalizers: null");
    world.set("Bundle/paused", r#"{'metadata.annotations["trimtab.dev/paused"]': 'true', spec.objects: []}"#);
    world.expect_reason("Bundle/paused", "Paused", &[]);
    world.expect("ConfigMap/paused", "data.a: x");
    world.set("Bundle/retained", r#"'metadata.annotations["trimtab.dev/deletion-policy"]': retain"#);
    world.set("ConfigMap/frozen", "immutable: true");

    world.kill();
    world.api.must("DELETE", &format!("{}?propagationPolicy=Orphan", world.url("Bundle/orphaned")), &Value::Null);
    world.expect("Bundle/orphaned", &json!({"metadata.finalizers": finalizer}).to_string());
    ["deleted", "paused", "retained", "frozen"].iter().for_each(|name| world.delete(&format!("Bundle/{name}")));
    world.start();
    for (name, data) in
        [("deleted", "null"), ("paused", "null"), ("orphaned", "{a: x}"), ("retained", "{a: x}"), ("frozen", "{a: x}")]
    {
        world.expect(&format!("Bundle/{name}"), "null");
        expect_unpatched(&world, &format!("ConfigMap/{name}"), &format!("data: {data}"));
    }
    world.expect_event(&["Warning Kept", "cannot be withdrawn from ConfigMap/frozen"]);
}

#[test]
fn a_patch_that_no_cache_has_seen_is_withdrawn_with_its_parent() {
    let world = World::new();
    world.run("probe", MAPS);
    world.add("ConfigMap/theirs", "{}");
    world.add("Probe/p", &steps(&[("theirs", "{}")]));
    world.expect_reason("Probe/p", "Synced", &[]);
    let _stall = world.relay.stall_watch_of("configmaps");
    world.relay.inject(Fault::LoseResponse, "/configmaps/theirs?", 1);
    world.set("Probe/p", &steps(&[("theirs", "{data: {a: x}}")]));
    world.expect("ConfigMap/theirs", "data.a: x");
    world.delete("Probe/p");
    world.expect("Probe/p", "null");
    assert_eq!(world.get("ConfigMap/theirs")["data"], Value::Null);
}

#[test]
fn a_spec_that_would_abandon_patches_is_held() {
    let world = World::new();
    world.offer('a');
    world.store(&world.stored_probe(MAPS));
    world.start_in_cluster(&[]);
    world.add("ConfigMap/theirs", "{}");
    world.add("Probe/p", "spec.objects: [{apiVersion: v1, kind: ConfigMap, data: {a: x}, metadata: {name: theirs, annotations: {output.trimtab.dev/patch: 'true'}}}]");
    world.expect_reason("Probe/p", "Synced", &[]);
    world.set("Reconciler/$ns", "spec.references: [{apiVersion: v1, kind: ConfigMap}]");
    world.expect_state("$ns", "Held", &["it would abandon 1", "ConfigMap/theirs"]);
    assert_eq!(world.trimtab(&["promote", "$ns"]).code, 0);
    world.set("Probe/p", "spec.objects: []");
    world.expect_event(&["Warning Kept", "the patch of ConfigMap/theirs stays"]);
}

#[test]
fn previews_show_patches_and_evictions_and_send_none() {
    let world = World::new();
    let secrets = "{apiVersion: v1, kind: Secret, writable: [data]}";
    world.run("probe", &format!("references: [{secrets}, {{apiVersion: v1, kind: Pod, evictable: true}}]"));
    ["Secret/old", "Secret/new"].iter().for_each(|secret| world.add(secret, "{}"));
    world.add("Pod/a", "spec.containers: [{name: app, image: app}]");
    let patch = |name| format!("{{patch: [v1, Secret, {name}, {{stringData: {{key: hunter22}}}}]}}");
    world.add("Probe/p", &format!("spec.steps: [{}]", patch("old")));
    world.expect("Secret/old", "data.key: aHVudGVyMjI=");
    world.expect_reason("Probe/p", "Synced", &[]);
    world.kill();
    world.set(
        "Probe/p",
        &format!("spec.steps: [{}, {{evict: ['', 1]}}, {{setStatusOnSuccess: {{count: 7}}}}]", patch("new")),
    );
    world.relay.take_writes();
    let objects =
        ["Probe/p", "Secret/old", "Secret/new", "Pod/a"].map(|object| format!("---\n{}\n", world.get(object)));
    world.write("objects.yaml", objects.concat());

    let changes = [
        "patch Secret $ns/old (of Probe $ns/p): the patch is withdrawn",
        "patch Secret $ns/new",
        "- evict Pod $ns/a",
        "+ status.count: 7",
    ];
    for (command, said) in [
        ("diff -f reconciler.yaml", &[&changes[..], &["2 to patch, 1 to evict"]].concat()[..]),
        ("render -f reconciler.yaml objects.yaml", &changes),
        ("explain probe/p -f reconciler.yaml", &["Secret/new, next: patch", "Pod/a, next: evict"]),
        (
            "explain secret/old -f reconciler.yaml",
            &["Secret/old, next: patch: the patch is withdrawn", "trimtab/$ns/$ns/p"],
        ),
        ("manifests -f reconciler.yaml", &["pods/eviction", "patch"]),
    ] {
        let output = world.trimtab(&Vec::from_iter(command.split(' ')));
        let shown = output.stdout + &output.stderr;
        assert!(said.iter().all(|words| shown.contains(&words.replace("$ns", &world.namespace))), "{command}: {shown}");
        assert!(!shown.contains("hunter22") && !shown.contains("aHVudGVyMjI"), "{shown}");
    }
    assert_eq!(world.relay.take_writes(), [""; 0]);
}

#[test]
fn a_module_that_changes_only_patches_goes_in_waves() {
    let world = World::new();
    world.offer('a');
    world.store(&world.stored_probe(&format!("{{{MAPS}, rollout.soak: 1h}}")));
    world.start_in_cluster(&[]);
    for name in ["a", "b", "c"] {
        world.add(&format!("ConfigMap/{name}"), "{}");
        let metadata = json!({"name": name, "annotations": {"output.trimtab.dev/patch": "true"}});
        let patch = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "x"}});
        world.add(&format!("Probe/{name}"), &json!({"spec.objects": [patch]}).to_string());
        world.expect_reason(&format!("Probe/{name}"), "Synced", &[]);
    }
    world.offer('l');
    world.expect_state("$ns", "RollingOut", &["1 of 3 parents"]);
    let labelled =
        || world.get("ConfigMap/")["items"].items().iter().filter(|map| map.label("version").is_some()).count();
    world.until(|| require(labelled() == 1, || format!("{} have the label", labelled())));
}

#[test]
fn a_withdrawal_takes_its_own_items_out_of_a_workload_and_leaves_an_ignored_field() {
    let world = World::new();
    let writable = "writable: [spec.minReadySeconds, 'spec.template.spec.containers[*]'], ignoreFieldDrift: [spec.minReadySeconds]";
    world.run("probe", &format!("references: [{{apiVersion: apps/v1, kind: Deployment, {writable}}}]"));
    let containers = "[{name: app, image: app}, {name: injected, image: proxy}]";
    world.add(
        "Deployment/web",
        &format!(
            "{{spec.selector.matchLabels.a: b, spec.template.metadata.labels.a: b, $pod.containers: {containers}}}"
        ),
    );
    let held = r#"metadata.managedFields[manager=someone].fieldsV1.f:spec.f:template.f:spec.f:containers"#;
    world.api.update(&world.url("Deployment/web"), "someone", |live| {
        let app = read(live, held).members().filter(|(key, _)| !key.contains("injected"));
        edited(live, &json!({held: Value::from_iter(app.map(|(key, fields)| (key, fields.clone())))}))
    });
    let before = read(&world.get("Deployment/web"), "$pod").clone();
    let env = "env: [{name: A, value: a}]";
    let pod = format!("{{containers: [{{name: app, {env}}}, {{name: injected, {env}}}, {{name: ours, image: ours}}]}}");
    let fields = format!("{{spec: {{minReadySeconds: 5, template: {{spec: {pod}}}}}}}");
    world.add("Probe/p", &format!("spec.steps: [{{patch: [apps/v1, Deployment, web, {fields}]}}]"));
    world.expect("Deployment/web", "{'$pod.containers[name=ours].image': ours, '$app.env[name=A].value': a}");
    world.delete("Probe/p");
    expect_unpatched(&world, "Deployment/web", &json!({"$pod": before, "spec.minReadySeconds": 5}).to_string());
}

#[test]
fn a_reconciler_with_a_grant_that_cannot_work_is_refused() {
    let world = World::new();
    let map = "apiVersion: v1, kind: ConfigMap";
    for (edits, words) in [
        (format!("references: [{{{map}, evictable: true}}]"), "only Pods are evictable"),
        (format!("references: [{{{map}, onConflict: Force}}]"), "need writable"),
        (format!("references: [{{{map}, writable: [dta]}}]"), "spec.references[0] (ConfigMap): writable"),
        (format!("references: [{{{map}, writable: [data]}}, {{{map}, writable: [data], yieldTo: [a]}}]"), "the same"),
        (format!("dependents: [{{{map}, shared: true, onImmutable: Recreate}}]"), "shared goes with neither"),
    ] {
        world.configure(&[world.reconciler("probe", &edits)]);
        let output = world.trimtab(&["diff", "-f", "reconciler.yaml"]);
        assert!(output.code == 2 && output.stderr.contains(words), "{edits}: {}", output.stderr);
    }
}

#[test]
fn a_patch_waits_for_what_it_comes_after_and_holds_up_pruning() {
    let world = World::new();
    world.run("probe", MAPS);
    world.add("ConfigMap/theirs", "{}");
    let output = |name: &str| {
        let annotations =
            json!({"output.trimtab.dev/patch": "true", "output.trimtab.dev/after": format!("ConfigMap/{name}")});
        let patch = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs", "annotations": annotations}, "data": {"uses": name}});
        json!({"spec.objects": [patch, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}]})
            .to_string()
    };
    world.add("Probe/p", &output("old"));
    world.expect("ConfigMap/theirs", "data.uses: old");
    world.set("Probe/p", &output("Refused"));
    world.expect_reason("Probe/p", "ApplyFailed", &["ConfigMap/theirs waits for ConfigMap/Refused"]);
    world.relay.inject(Fault::Fail, "/configmaps/theirs?", 1000);
    world.set("Probe/p", &output("new"));
    world.expect_reason("Probe/p", "ApplyFailed", &["ConfigMap/theirs", "not pruned meanwhile: ConfigMap/old"]);
    world.relay.disarm();
    world.expect("ConfigMap/old", "null");
    world.expect("ConfigMap/theirs", "data.uses: new");
}
