//! `render` and `test`.

use serde_json::json;

use super::edit;
use crate::harness::{World, documents, edited, plugin, repository, yaml};

/// The webapp example as a project.
fn webapp() -> World {
    let world = World::new();
    let edits = json!({"spec.plugin.file": plugin("webapp"), "spec.resource.namespaces": [world.namespace, "default"]});
    world.configure(&[edited(&documents("examples/webapp/reconciler.yaml")[0], &edits)]);
    for name in ["crd.yaml", "parent.yaml"] {
        std::fs::copy(repository(&format!("examples/webapp/{name}")), world.path(name)).unwrap();
    }
    world
}

#[test]
fn live_objects_show_the_field_rules_with_and_without_their_managers() {
    let world = webapp();
    world.start();
    documents("examples/webapp/parent.yaml").iter().for_each(|object| drop(world.create(object)));
    world.expect_reason("WebApp/shop", "Synced", &[]);
    world.kill();
    let render = |flag: &str| {
        let get = ["get", "webapps,configmaps,deployments,services", "-n", &world.namespace, "-o", "yaml", flag];
        world.write("live.yaml", world.api.plane.ask(&get).unwrap());
        world.relay.take_requests();
        let shown = world.ask(&["render", "-f", "reconciler.yaml", "live.yaml"]).replace(&world.namespace, "ns");
        assert_eq!(world.relay.take_requests(), [""; 0]);
        shown
    };
    let flags = ["--show-managed-fields=false", "--show-managed-fields=true"];
    for shown in flags.map(render) {
        assert_eq!(
            shown,
            "WebApp ns/shop: Synced\n= leave Deployment ns/shop (of WebApp ns/shop)\n= leave Service ns/shop (of WebApp ns/shop)\n"
        );
    }
    world.set("Deployment/shop", "{spec.replicas: 7, 'spec.template.spec.containers[name=app].image': other}");
    for shown in flags.map(render) {
        for line in [
            "~ update Deployment",
            "= spec.replicas: 7 (left by ignoreFieldDrift: spec.replicas)",
            "image: \"shop:1\"",
            "= leave Service",
        ] {
            assert!(shown.contains(line), "{shown}");
        }
    }
}

#[test]
fn its_objects_read_back_as_live_ones_and_what_leaves_the_output_is_deleted() {
    let world = World::new();
    world.configure(&[
        world.reconciler("bundle", "{resource.namespaces: null, dependents: [{apiVersion: v1, kind: Secret}]}")
    ]);
    let bundle = |objects| {
        format!(
            "{{apiVersion: examples.trimtab.dev/v1, kind: Bundle, metadata: {{name: b}}, spec: {{objects: [{objects}]}}}}"
        )
    };
    world.write(
        "parent.yaml",
        bundle("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: open-sesame}}"),
    );
    let render = |more: &[&str]| world.ask(&[&["render", "-f", "reconciler.yaml", "parent.yaml"], more].concat());
    assert!(render(&[]).contains("(hidden)") && yaml(&render(&["-o", "json"]))["data"]["k"] == "(hidden)");
    world.write("live.yaml", render(&["-o", "yaml", "--show-secrets"]));
    assert!(render(&["live.yaml"]).contains("= leave Secret default/s"));
    world.write("parent.yaml", bundle(""));
    assert!(render(&["live.yaml"]).contains("- delete Secret default/s"));

    world.write("parent.yaml", bundle("{apiVersion: v1, kind: Pod, metadata: {name: s}}"));
    let refused = world.trimtab(&["render", "-f", "reconciler.yaml", "parent.yaml"]);
    assert!(refused.code == 1 && refused.stderr.contains("OutputRefused"), "{}", refused.stderr);
}

#[test]
fn metadata_that_no_server_would_send_is_refused_by_file_and_field() {
    let world = webapp();
    for (field, value) in [("labels", "{version: 1}"), ("resourceVersion", "123"), ("finalizers", "one")] {
        world.write(
            "other.yaml",
            format!("{{apiVersion: v1, kind: Service, metadata: {{name: shop, {field}: {value}}}}}"),
        );
        let said = world.trimtab(&["render", "-f", "reconciler.yaml", "parent.yaml", "other.yaml"]).stderr;
        assert!(said.contains(&format!("other.yaml: document 1: Service/shop: metadata.{field} must")), "{said}");
    }
}

#[test]
fn files_read_the_same_however_they_are_saved() {
    let world = webapp();
    let arguments = ["render", "-f", "reconciler.yaml", "parent.yaml"];
    let clean = world.ask(&arguments);
    for name in ["reconciler.yaml", "parent.yaml"] {
        let objects: Vec<serde_json::Value> =
            serde_saphyr::from_str_multiple(&std::fs::read_to_string(world.path(name)).unwrap()).unwrap();
        let text = String::from_iter(
            objects.iter().map(|object| format!("---\n{}", serde_saphyr::to_string(object).unwrap())),
        );
        let list = json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": objects});
        let utf16 = |unit: fn(u16) -> [u8; 2]| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(unit));
        let anchored = text
            .replace("\n  name: ", "\n  name: &n ")
            .replace("\nmetadata:\n", "\nmetadata:\n  <<: {labels: &none {}, annotations: *none}\n");
        for variant in [
            format!("\u{feff}# a comment\n{text}---\n# nothing\n---\n").replace('\n', "\r\n").into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            anchored.into(),
            serde_saphyr::to_string(&list).unwrap().into(),
            format!("{list:#}").replace("  ", "\t").into(),
        ] {
            world.write(name, &variant);
            assert_eq!(world.ask(&arguments), clean, "{}", String::from_utf8_lossy(&variant));
        }

        let bomb = String::from_iter((1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)));
        let misshapen = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: 1}}".into();
        for hostile in [misshapen, format!("a0: &a0 [x]\n{bomb}"), "[".repeat(100_000), "- ".repeat(100_000)] {
            world.write(name, hostile);
            let refused = world.trimtab(&arguments);
            assert!(refused.code == 1 && refused.stderr.contains(name), "{}", refused.stderr);
        }
        world.write(name, text);
    }
}

#[test]
fn golden_files_are_written_compared_and_shown_as_a_diff() {
    let world = webapp();
    assert!(world.trimtab(&["test"]).stderr.contains("there is no input.yaml"));
    std::fs::create_dir_all(world.path("tests/one")).unwrap();
    std::fs::rename(world.path("parent.yaml"), world.path("tests/one/input.yaml")).unwrap();
    assert_eq!(world.trimtab(&["test"]).code, 1);
    assert!(world.ask(&["test", "tests", "--update"]).starts_with("updated tests/one"));
    assert_eq!(world.ask(&["test", "tests/one"]), "ok tests/one\n1 passed, 0 failed\n");

    edit(&world, "tests/one/input.yaml", "replicas: 2", "replicas: 3");
    let failed = world.trimtab(&["test"]);
    let changed = Vec::from_iter(
        failed.stdout.lines().filter(|line| line.contains("replicas")).map(|line| line.replace(' ', "")),
    );
    assert_eq!((failed.code, changed), (1, vec!["-replicas:2".to_owned(), "+replicas:3".to_owned()]));
}

#[test]
fn a_handler_without_finalize_is_called_for_a_terminating_parent() {
    let world = World::new();
    let answer = r#"echo '{"events": [{"type": "Normal", "reason": "CleanedUp", "message": "done"}]}'"#;
    let edits = json!({"plugin": {"exec": {"command": "sh", "args": ["-c", answer]}}});
    world.configure(&[world.reconciler("bundle", &edits.to_string())]);
    let metadata = json!({"name": "p", "deletionTimestamp": "2020-01-01T00:00:00Z", "finalizers": ["example.com/own"]});
    world.write(
        "parent.json",
        json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "Bundle", "metadata": metadata}).to_string(),
    );
    let shown = world.ask(&["render", "--call-handlers", "-n", "$ns", "-f", "reconciler.yaml", "parent.json"]);
    assert!(shown.contains("Event: Normal CleanedUp: done"), "{shown}");
}

#[test]
fn a_golden_file_says_only_that_a_terminating_parent_is_being_deleted() {
    let world = World::new();
    world.configure(&[world.reconciler("bundle", "resource.namespaces: null")]);
    let finalizers = [trimtab_plan::marks::finalizer(&world.namespace)];
    let metadata = json!({"name": "p", "deletionTimestamp": "2020-01-01T00:00:00Z", "finalizers": finalizers});
    std::fs::create_dir(world.path("case")).unwrap();
    world.write(
        "case/input.yaml",
        json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "Bundle", "metadata": metadata}).to_string(),
    );
    world.write(
        "case/expected.yaml",
        "{parent: Bundle default/p, reason: Waiting, message: the parent is being deleted}",
    );
    assert!(world.ask(&["test", "case"]).contains("1 passed"));
}
