//! How the host treats the API server.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::{await_probe, converge, set_bundle};
use crate::harness::{Fault, World, edited, patiently, require, yaml};

#[test]
fn a_throttled_write_is_sent_again_and_fails_nothing() {
    let world = World::new();
    world.relay.inject(Fault::Throttle, "PATCH /api/v1", 2);
    world.run("bundle", "{}");
    converge(&world, "a", "1");
    assert_eq!((world.relay.take_dependent_writes().len(), world.times_logged("ApplyFailed")), (3, 0));
}

#[test]
fn a_warning_is_logged_once_and_a_long_list_comes_in_pages() {
    let world = World::new();
    (0..501).for_each(|index| world.add(&format!("ConfigMap/c{index}"), "{}"));
    world.run(
        "bundle",
        "{dependents: [{apiVersion: v1, kind: Endpoints}], references: [{apiVersion: v1, kind: ConfigMap}]}",
    );
    world.add("Bundle/a", "spec.objects: [{apiVersion: v1, kind: Endpoints, metadata: {name: a}}]");
    world.expect_reason("Bundle/a", "Synced", &[]);
    assert_eq!(world.times_logged("the API server warns: v1 Endpoints is deprecated"), 1);
    assert!(world.relay.take_requests().iter().any(|request| request.contains("configmaps?limit=500&continue=")));
    assert_eq!(world.metric("cached_objects", "ConfigMap"), 501.0);
}

#[test]
fn a_stalled_watch_is_given_up() {
    let world = World::new();
    world.run("bundle", "{}");
    converge(&world, "a", "1");
    let _never_lifted = world.relay.stall_watches();
    set_bundle(&world, "a", "2");
    patiently(|| {
        assert!(world.metric("watch_age_seconds", "Bundle") < 300.0);
        world.check("ConfigMap/a", &yaml("data.value: '2'"))
    });
}

#[test]
fn a_watch_that_ran_its_time_goes_on_without_a_list() {
    let world = World::new();
    world.run("bundle", "{}");
    converge(&world, "a", "1");
    world.relay.take_requests();
    let is_of_bundles = |request: &String| request.starts_with("GET") && request.contains("/bundles?");
    let request =
        patiently(|| world.relay.take_requests().into_iter().find(is_of_bundles).ok_or("no new watch".into()));
    assert!(request.contains("watch=true"), "{request}");
    converge(&world, "a", "2");
}

/// A world with the service account `host`, whose first token is in the file `token`.
fn with_account() -> World {
    let world = World::new();
    world.add("ServiceAccount/host", "{}");
    world.add("Role/host", "rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    world.add(
        "RoleBinding/host",
        "{roleRef: {kind: Role, name: host}, subjects: [{kind: ServiceAccount, name: host, namespace: $ns}]}",
    );
    issue_token(&world, "first");
    world
}

fn issue_token(world: &World, bound: &str) {
    world.add(&format!("Secret/{bound}"), "{}");
    let create =
        ["create", "token", "host", "-n", &world.namespace, "--bound-object-kind=Secret", "--bound-object-name", bound];
    world.write("token", world.api.plane.ask(&create).unwrap().trim());
}

fn rotate_token(world: &World) {
    let first = std::fs::read_to_string(world.path("token")).unwrap();
    issue_token(world, "second");
    world.delete("Secret/first");
    world.until(|| {
        world.api.plane.ask(&["auth", "whoami", "--token", &first]).err().map(drop).ok_or("it is still valid".into())
    });
}

#[test]
fn a_credential_program_that_hangs_does_not_stop_the_host() {
    let world = with_account();
    let script = r#"cd "$0"; while [ -e hang ]; do touch hung; sleep 0.1; done
        printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}' "$(cat token)""#;
    let program = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "sh", "args": ["-c", script, world.path("")]});
    let admin = yaml(&std::fs::read_to_string(world.api.plane.kubeconfig()).unwrap());
    world.write("kubeconfig", edited(&admin, &json!({"users[name=admin].user": {"exec": program}})).to_string());
    world.run("bundle", "{}");
    converge(&world, "a", "1");

    world.write("hang", "");
    rotate_token(&world);
    set_bundle(&world, "a", "2");
    world.until(|| require(world.path("hung").exists(), || "the program has not been asked again".into()));
    await_probe(&world, "/healthz", "200 OK");
    std::fs::remove_file(world.path("hang")).unwrap();
    converge(&world, "a", "3");
}

#[test]
fn it_goes_through_a_proxy_and_picks_up_a_rotated_token() {
    let world = with_account();
    let admin = yaml(&std::fs::read_to_string(world.api.plane.kubeconfig()).unwrap());
    let server = admin["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("https://").to_owned();
    // Only the proxy knows where the server is.
    let edits = json!({
        "users[name=admin].user": {"tokenFile": world.path("token")},
        "clusters[name=local].cluster.server": "https://127.0.0.1:1",
    });
    world.write("kubeconfig", edited(&admin, &edits).to_string());
    world.configure(&[world.reconciler("bundle", "{}")]);
    let mut host = world.command(&["run", "-f", "reconciler.yaml"]);
    world.spawn(host.env("HTTPS_PROXY", tunnel_to(server)).env_remove("NO_PROXY").env_remove("no_proxy"));
    converge(&world, "a", "1");

    rotate_token(&world);
    converge(&world, "a", "2");
}

/// An HTTP proxy that connects every client to one address.
fn tunnel_to(server: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let upstream = TcpStream::connect(&server).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), upstream.try_clone().unwrap()), (upstream, client)]
            {
                std::thread::spawn(move || {
                    std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(std::net::Shutdown::Both))
                });
            }
        }
    });
    url
}
