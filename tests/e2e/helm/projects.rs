//! `plugin new --chart`, each source of a chart, and the output beside that of `helm template`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};
use trimtab_plan::{Object, ObjectId};

use super::{copy_chart, helm, module};
use crate::harness::{Api, Finish, Registry, Server, World, documents, edited, reply, repository, yaml};

/// Runs `trimtab plugin` as it is laid out in an archive, with the module beside it.
fn installed(world: &World, arguments: &str) -> Result<String, String> {
    if !world.path("bin").exists() {
        ["bin", "plugins"].iter().for_each(|folder| std::fs::create_dir(world.path(folder)).unwrap());
        std::fs::copy(env!("CARGO_BIN_EXE_trimtab"), world.path("bin/trimtab")).unwrap();
        std::fs::copy(module(world), world.path("plugins/helm.wasm")).unwrap();
    }
    let mut command = Command::new(world.path("bin/trimtab"));
    command.envs(world.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = command.arg("plugin").args(arguments.split(' ')).current_dir(world.path("")).env("PATH", "").finish();
    let told = String::from_utf8(output.stderr).unwrap();
    if output.status.success() { Ok(told) } else { Err(told) }
}

fn file(world: &World, path: &str) -> Value {
    yaml(&std::fs::read_to_string(world.path(path)).unwrap())
}

/// Without the host's marks, and what only the plugin stores.
fn by_id(world: &World, stream: &str) -> BTreeMap<String, Value> {
    world.write("objects.yaml", stream);
    let objects = trimtab_spec::read_objects(&[world.path("objects.yaml")]).unwrap().into_iter();
    let objects = objects.filter(|object| !object.metadata()["name"].text().starts_with("trimtab-helm."));
    let unmarked = |mut object: Value| {
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|name, value| {
            value.as_object_mut().into_iter().for_each(|map| map.retain(|key, _| !key.contains("trimtab.dev/")));
            !["namespace", "ownerReferences"].contains(&name.as_str()) && *value != json!({})
        });
        (ObjectId::of(&object).to_string(), object)
    };
    objects.map(unmarked).collect()
}

#[test]
fn the_output_equals_that_of_helm_template_and_runs() {
    let world = World::on(Api::collecting());
    copy_chart(&world, "tests/charts/features");
    helm(&world, "package chart").unwrap();
    installed(&world, "new folder --chart chart").unwrap();
    installed(&world, "new packed --chart features-1.2.3.tgz").unwrap();
    assert!(world.ask(&["test", "folder"]).ends_with("1 passed, 0 failed\n"));
    let served = "--kube-version v1.34.0 --api-versions apps/v1/Deployment --api-versions charts.trimtab.dev/v1";
    for (project, values, count) in [
        ("folder", json!({}), 5),
        ("packed", json!({"tags": {"extras": true}, "global": {"region": "south"}, "count": 3}), 6),
        ("folder", json!({"first": {"enabled": false}, "labels": {"a": null}}), 4),
    ] {
        world.write("values.yaml", values.to_string());
        let theirs =
            helm(&world, &format!("template sample chart -f values.yaml --include-crds --skip-tests {served}"));
        let parent = edited(&file(&world, &format!("{project}/parent.yaml")), &json!({"spec": values}));
        world.write("parent.yaml", parent.to_string());
        let ours = world.ask(&[
            "render",
            "-f",
            &format!("{project}/reconciler.yaml"),
            "parent.yaml",
            "-n",
            "$ns",
            "-o",
            "yaml",
            "--show-secrets",
        ]);
        let ours = by_id(&world, &ours);
        assert_eq!((ours.len(), &ours), (count, &by_id(&world, &theirs.unwrap())));
    }

    world.api.install(&file(&world, "folder/crd.yaml"));
    let edits = world.yaml("{spec.resource.namespaces: [$ns], spec.plugin.config: {count: 7, note: shared}}");
    world.write("folder/reconciler.yaml", edited(&file(&world, "folder/reconciler.yaml"), &edits).to_string());
    world.spawn(&mut world.command(&["run", "-f", "folder/reconciler.yaml"]));
    world.add("Folder/web", "spec.count: 0");
    world.expect_reason("Folder/web", "PluginError", &["/count", "minimum"]);
    world.set("Folder/web", "spec: {note: own}");
    world.expect_reason("Folder/web", "Synced", &[]);
    world.expect("ConfigMap/web-features", "{data.count: '7', data.note: own, data.lookedUp: none}");
    world.add("ConfigMap/source", "data.text: found");
    world.expect("ConfigMap/web-features", "data.lookedUp: found");
    world.delete("Folder/web");
    world.expect("ConfigMap/web-features", "null");
    world.expect("Gizmo/web", "metadata.ownerReferences: null");
}

#[test]
fn a_chart_comes_from_a_registry_or_a_repository_and_a_new_version_is_followed() {
    let world = World::new();
    copy_chart(&world, "examples/helm/chart");
    std::fs::remove_file(world.path("chart/templates/hooks.yaml")).unwrap();
    let publish = |version: &str| {
        helm(&world, &format!("package chart -d charts --version {version} --app-version {version}")).unwrap();
        helm(&world, "repo index charts").unwrap();
    };
    publish("1.0.0");
    let (registry, folder) = (Registry::start(&world), world.path(""));
    helm(&world, &format!("push --plain-http charts/shop-1.0.0.tgz oci://{}/team", registry.address)).unwrap();
    let server = Server::start(None, move |request| {
        let found = std::fs::read(folder.join(&request.uri().path()[1..]));
        std::future::ready(found.map_or_else(|_| reply(404, ""), |contents| reply(200, contents)))
    });
    let repository = format!("http://127.0.0.1:{}/charts", server.port);
    installed(&world, &format!("new pulled --chart oci://{}/team/shop:1.0.0", registry.address)).unwrap();
    installed(&world, &format!("new listed --chart {repository}/shop")).unwrap();
    let assets = ["pulled", "listed"]
        .map(|name| file(&world, &format!("{name}/reconciler.yaml"))["spec"]["plugin"]["assets"].take());
    assert_eq!(assets[0]["chart"]["sha256"], assets[1]["chart"]["sha256"]);
    assert_eq!(assets[1]["chart"]["helm"], json!({"repository": repository, "chart": "shop", "version": "1.0.0"}));
    let refused = installed(&world, &format!("new none --chart {repository}/shop --chart-version 2")).unwrap_err();
    assert!(refused.contains("no such version") && !world.path("none").exists(), "{refused}");

    let source = json!({"helm": {"repository": repository, "chart": "shop", "version": "^1"}, "interval": "1s"});
    super::run(&world, &json!({"spec.plugin.assets.chart": source}).to_string());
    world.add("Shop/web", "spec: {}");
    world.expect_reason("Shop/web", "Synced", &[]);
    publish("2.0.0");
    publish("1.1.0");
    world.expect("Deployment/web", "'spec.template.spec.containers[name=shop].image': 'example.com/shop:1.1.0'");
}

#[test]
fn a_bare_folder_of_templates_is_a_chart_and_the_module_is_built_or_asked_for() {
    let world = World::new();
    std::fs::create_dir(world.path("bare")).unwrap();
    world.write("bare/a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\n");
    installed(&world, "new small --chart bare").unwrap();
    assert_eq!(file(&world, "small/tests/defaults/expected.yaml")["writes"][0]["create"], "ConfigMap default/sample");

    ["plugins/helm.wasm", "small/helm.wasm"].iter().for_each(|file| std::fs::remove_file(world.path(file)).unwrap());
    let told = installed(&world, "build small").unwrap_err();
    assert!(told.contains("install Go 1.26") && told.contains("plugins/helm.wasm"), "{told}");
    let mut command = Command::new(world.path("bin/trimtab"));
    command.envs(world.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("PATH", trimtab_testbed::language_path().unwrap()).env_remove("GOROOT");
    let built = command.args(["plugin", "build", "small"]).current_dir(world.path("")).finish();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    assert!(world.ask(&["test", "small"]).ends_with("1 passed, 0 failed\n"));
}

#[test]
fn an_archive_that_expands_without_bound_is_refused() {
    let world = World::new();
    let mut header = tar::Header::new_gnu();
    header.set_path("bomb/files/zeros").unwrap();
    header.set_size(4 << 20);
    header.set_cksum();
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..20).for_each(|_| member.write_all(&[header.as_bytes(), &*vec![0; 4 << 20]].concat()).unwrap());
    world.write("bomb.tgz", member.finish().unwrap());
    assert!(installed(&world, "new bomb --chart bomb.tgz").unwrap_err().contains("more than 48Mi"));
    super::run(&world, "spec.plugin.assets.chart.file: bomb.tgz");
    world.add("Shop/web", "spec: {}");
    world.expect_reason("Shop/web", "PluginError", &["larger than the maximum size"]);
}

#[test]
fn the_example_and_what_the_first_release_stored_give_what_they_gave() {
    let world = World::new();
    for folder in ["examples/helm", "tests/fixtures/helm-v1"] {
        let reconciler = &documents(&format!("{folder}/reconciler.yaml"))[0];
        let named = repository(folder).join(reconciler["spec"]["plugin"]["file"].text());
        let built = std::fs::canonicalize(module(&world)).unwrap();
        assert_eq!(named.canonicalize().unwrap(), built);
        world.ask(&["test", repository(folder).to_str().unwrap()]);
    }
}
