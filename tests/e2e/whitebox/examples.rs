//! The examples, from their own files.

use serde_json::{Value, json};
use trimtab_plan::Object;
use trimtab_testbed::{Process, language_tool, run};

use crate::harness::{World, documents, edited, read, repository, require};

/// With the example's files in the test's folder, and kept to its namespace.
fn run_example(world: &World, folder: &str, config: &str, edits: Value) {
    for file in std::fs::read_dir(repository(&format!("examples/whitebox/{folder}"))).unwrap().flatten() {
        if file.path().extension().is_some_and(|extension| extension == "sh") {
            std::os::unix::fs::symlink(file.path(), world.path(file.file_name().to_str().unwrap())).unwrap();
        }
    }
    let resource = &documents(&format!("examples/whitebox/{folder}/{config}"))[0]["resources"][0];
    world.run_config(
        &json!({"resources": [edited(&edited(resource, &edits), &json!({"namespaces": [world.namespace]}))]}),
        &[],
    );
}

fn greet(world: &World) -> Value {
    world.create(&documents("examples/whitebox/greeting.yaml")[0]);
    world.expect("Greeting/hello", "status.phase: Greeted");
    world.expect("ConfigMap/hello", "data: {message: 'Hello, world!'}")
}

#[test]
fn bash_with_jq_greets_and_repairs() {
    let world = World::new();
    run_example(&world, "bash", "config.yaml", json!({}));
    greet(&world);
    world.set("ConfigMap/hello", "data.message: Bye");
    world.expect("ConfigMap/hello", "data.message: 'Hello, world!'");
}

#[test]
fn python_over_http_edits_an_echo_and_leaves_the_autoscaler_and_a_sidecar_alone() {
    let world = World::new();
    let mut python = language_tool("python3").unwrap();
    let service = Process::spawn(
        python.arg(repository("examples/whitebox/python/handler.py")).arg("0"),
        &world.path("python.log"),
    )
    .unwrap();
    let port: u16 = world.until(|| {
        service.log().split_whitespace().nth(3).and_then(|port| port.parse().ok()).ok_or_else(|| service.log())
    });
    let start = || {
        run_example(
            &world,
            "python",
            "config.yaml",
            json!({"reconciler.http.url": format!("http://127.0.0.1:{port}/reconcile")}),
        )
    };
    start();
    world.create(&documents("examples/whitebox/site.yaml")[0]);
    world.expect("Site/docs", "status.available: 0");
    world.expect_event(&["Normal Deployed"]);
    assert_eq!(world.relay.take_dependent_writes().len(), 1, "the echo of the server's defaults needs no write");

    world.set_as(
        "autoscaler",
        "Deployment/docs",
        &json!({"spec.replicas": 7, "$pod.containers[name=sidecar]": {"image": "proxy"}}),
    );
    world.set("Site/docs", "spec.image: 'docs:2'");
    world.expect("Deployment/docs", "{'$pod.containers[name=site].image': 'docs:2', spec.replicas: 7, '$pod.containers[name=sidecar].image': proxy}");
    assert_eq!(
        read(&world.relay.applied().pop().unwrap(), "$pod.containers"),
        &json!([{"name": "site", "image": "docs:2"}])
    );

    world.kill();
    world.relay.take_writes();
    start();
    world.api.must(
        "PATCH",
        &format!("{}/status", world.url("Deployment/docs")),
        &json!({"status": {"replicas": 7, "readyReplicas": 7, "availableReplicas": 7}}),
    );
    world.expect("Site/docs", "status.available: 7");
    assert_eq!(world.relay.take_writes().len(), 1);
}

#[test]
fn the_observer_notes_changes_and_deletions() {
    let world = World::new();
    run_example(&world, "observer", "config.yaml", json!({}));
    let expect = |line: &str| {
        let line = line.replace("$ns", &world.namespace);
        world.until(|| {
            require(std::fs::read_to_string(world.path("changes.log")).is_ok_and(|log| log.contains(&line)), || {
                format!("no {line}")
            })
        });
    };
    world.add("ConfigMap/a", "{}");
    expect("seen $ns/a");
    world.delete("ConfigMap/a");
    expect("gone $ns/a");
}

#[test]
fn go_gives_the_same_result_natively_and_as_wasm() {
    let world = World::new();
    for (file, target) in [("handler", &[][..]), ("handler.wasm", &[("GOOS", "wasip1"), ("GOARCH", "wasm")])] {
        let mut build = language_tool("go").unwrap();
        build.args(["build", "-trimpath", "-buildvcs=false", "-o"]).arg(world.path(file)).envs(target.iter().copied());
        run(build.current_dir(repository("examples/whitebox/go"))).unwrap();
    }
    let mut made = Vec::new();
    for config in ["config.yaml", "wasm.yaml"] {
        run_example(&world, "go", config, json!({}));
        let dependent = greet(&world);
        made.push((
            dependent["data"].clone(),
            dependent.metadata()["labels"].clone(),
            world.get("Greeting/hello").metadata()["finalizers"].clone(),
        ));
        world.delete("Greeting/hello");
        world.expect("Greeting/hello", "null");
        assert!(world.get("ConfigMap/hello").is_null());
        world.until(|| {
            require(world.events().concat().matches("Parted").count() == made.len(), || "no farewell".into())
        });
    }
    assert_eq!(made[0], made[1]);
    world.add("Greeting/broken", "{}");
    world.expect_reason("Greeting/broken", "PluginError", &["exited with 2: panic: interface conversion"]);
}
