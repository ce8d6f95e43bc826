//! What releases have stored and built still works, and no dependent is written. See `tests/fixtures`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_plan::{Object, ObjectId, marks};

use crate::harness::{Server, World, reply, repository, require};

#[test]
fn the_fixtures_of_every_release_run_and_rewrite_no_dependent() {
    let releases = std::fs::read_dir(repository("tests/fixtures")).unwrap().map(|entry| entry.unwrap().path());
    for release in releases.filter(|path| path.join("objects.jsonl").exists()) {
        let world = World::new();
        let monitor = std::fs::read_to_string(release.join("service.json")).unwrap();
        let service = Server::start(None, move |request| {
            assert_eq!(request.method(), "GET");
            std::future::ready(reply(200, monitor.clone()))
        });
        let text = std::fs::read_to_string(release.join("objects.jsonl"))
            .unwrap()
            .replace("127.0.0.1:18080", &format!("127.0.0.1:{}", service.port));
        let objects = Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        objects.iter().for_each(|object| restore(&world, object.clone()));

        // Each parent that is held gets the entry that shows an orphan deletion, once.
        let lacks_entry = |object: &&Value| {
            let mut finalizers = object.metadata()["finalizers"].items().iter();
            let has_entry =
                |name: &Value| object.metadata()["managedFields"].items().iter().any(|entry| entry["manager"] == *name);
            object["kind"] != "Reconciler" && finalizers.any(|name| !has_entry(name))
        };
        let url = |object: &Value| {
            let ObjectId { kind, namespace, name } = ObjectId::of(object);
            format!("PATCH {}", world.api.url(&kind.kind, &namespace, &name))
        };
        // Each claim gets the address of its resource, which has a new port here.
        let claimants = objects.iter().filter(|object| object.annotation(marks::CLAIM).is_some());
        let mut first = Vec::from_iter(objects.iter().filter(lacks_entry).chain(claimants).map(url));
        // The CRDs of these parents have room for the generation.
        let has_room = objects.iter().filter(|object| ["Bundle", "Monitor"].contains(&object["kind"].text()));
        let undated = has_room.filter(|object| object["status"]["observedGeneration"].is_null());
        first.extend(undated.map(|object| format!("{}/status", url(object))));
        for mut wanted in [first, Vec::new()] {
            // The modules are those of the first release until the contract grows.
            let modules =
                if release.join("core.wasm").exists() { release.clone() } else { release.with_file_name("v1") };
            world.start_in_cluster(&["--preview=ALL", "--plugin-dir", modules.to_str().unwrap()]);
            objects.iter().filter(|object| object["kind"] == "Reconciler").for_each(|one| await_synced(&world, one));
            let mut writes = Vec::from_iter(
                world.relay.take_writes().iter().map(|write| write.split('?').next().unwrap().to_owned()),
            );
            writes.sort();
            wanted.sort();
            assert_eq!(writes, wanted);
        }

        // They are still known to be ours, too.
        let namespace = objects.iter().find(|object| object["kind"] == "Namespace").unwrap().metadata()["name"].text();
        world.delete(&format!("Bundle/{namespace}/core"));
        world.expect(&format!("Bundle/{namespace}/core"), "null");
        world.expect(&format!("ConfigMap/{namespace}-other/elsewhere"), "null");
    }
}

#[test]
fn modules_that_act_and_convert_still_load_and_give_the_same() {
    let (world, folder) = (World::new(), repository("tests/fixtures/acting-v1").display().to_string());
    let tested = world.trimtab(&["test", &folder]);
    assert_eq!(tested.code, 0, "{}{}", tested.stdout, tested.stderr);
    let inspected = world.trimtab(&["plugin", "inspect", &format!("{folder}/schedule.wasm")]);
    assert!(inspected.code == 0 && inspected.stdout.contains("convert"), "{}{}", inspected.stdout, inspected.stderr);
}

#[test]
fn a_recorded_case_and_one_with_steps_still_give_the_same() {
    let tested = World::new().trimtab(&["test", &repository("tests/fixtures/cases-v1").display().to_string()]);
    assert!(tested.stdout.ends_with("2 passed, 0 failed\n"), "{}{}", tested.stdout, tested.stderr);
}

fn await_synced(world: &World, reconciler: &Value) {
    let name = reconciler.metadata()["name"].text();
    let synced = format!(r#"reconciler="{name}",result="Synced""#);
    world.until(|| require(world.metric("reconciles_total", &synced) > 0.0, || format!("{name} has synced no parent")));
    world.until(|| require(world.metric("ready", &format!("\"{name}\"")) == 1.0, || format!("{name} is not ready")));
}

/// Straight into etcd, since the API server would give it another UID and other managers.
fn restore(world: &World, mut object: Value) {
    let ObjectId { kind, namespace, name } = ObjectId::of(&object);
    if kind.kind == "Reconciler" {
        object["metadata"]["labels"]["test"] = world.namespace.as_str().into();
    }
    let url = world.api.url(&kind.kind, &namespace, &name);
    let group = if kind.is_built_in() { "" } else { &kind.group };
    let key = Vec::from_iter(
        ["registry", group, url.rsplit('/').nth(1).unwrap(), &namespace, &name]
            .into_iter()
            .filter(|part| !part.is_empty()),
    );
    world.api.etcd(
        "kv/put",
        &json!({"key": STANDARD.encode(format!("/{}", key.join("/"))), "value": STANDARD.encode(object.to_string())}),
    );
    assert_eq!(world.api.get(&url).uid(), object.uid());
}
