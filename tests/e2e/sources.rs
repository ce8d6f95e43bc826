//! Modules from a real registry and from a URL, with real signatures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use trimtab_contract::digest;

use crate::harness::{Registry, Server, World, probe_version, reply};

const PARENT: &str = "Probe/parent";
const SIGN: &str = "sign -y --use-signing-config=false --tlog-upload=false";

/// Returns the reference by digest.
fn push(world: &World, version: char, reference: &str) -> String {
    world.write("probe.wasm", probe_version(version));
    world.ask(&["plugin", "push", "probe.wasm", reference]).trim().to_owned()
}

fn run_stored(world: &World, plugin: &Value) {
    world.store(&world.reconciler("probe", &json!({"plugin": plugin}).to_string()));
    world.start_in_cluster(&[]);
    world.add(PARENT, "spec.steps: [version]");
}

/// A cache of the test's own, so that the module must really be fetched.
fn start_with_own_cache(world: &World, arguments: &[&str]) {
    world.spawn(world.command(arguments).env("TRIMTAB_CACHE_DIR", world.path("cache")));
}

/// Stands in front of a registry. `intercept` may answer a request, given its URL and its authorization.
fn front(
    registry: &Registry,
    intercept: impl Fn(&str, &str, &str) -> Option<http::Response<Vec<u8>>> + Clone + Send + Sync + 'static,
) -> Server {
    let behind = registry.address.clone();
    Server::start(None, move |request| {
        let (behind, intercept) = (behind.clone(), intercept.clone());
        async move {
            let header = |name| request.headers().get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
            if let Some(answer) = intercept(&header("host"), &request.uri().to_string(), &header("authorization")) {
                return answer.map(|body| reply(200, body).into_body());
            }
            let stream = hyper_util::rt::TokioIo::new(tokio::net::TcpStream::connect(behind).await.unwrap());
            let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
            tokio::spawn(connection);
            let (head, body) = sender.send_request(request.map(http_body_util::Full::new)).await.unwrap().into_parts();
            http::Response::from_parts(head, reply(200, body.collect().await.unwrap().to_bytes()).into_body())
        }
    })
}

#[test]
fn oras_pulls_what_we_push_and_we_run_what_it_pushes() {
    let world = World::new();
    let registry = Registry::start(&world);
    let tag = format!("{}/team/probe:1", registry.address);
    let pinned = push(&world, 'a', &tag);
    world.tool("oras", &format!("pull --plain-http -o pulled {pinned}"));
    assert_eq!(std::fs::read(world.path("pulled/probe.wasm")).unwrap(), probe_version('a'));
    assert!(world.tool("crane", &format!("manifest {tag}")).contains("application/vnd.wasm.config.v0+json"));

    run_stored(&world, &json!({"oci": tag, "interval": "1s"}));
    world.expect_version(PARENT, 'a');
    world.write("other.wasm", probe_version('b'));
    world.write("config.json", r#"{"architecture":"wasm","os":"wasip2"}"#);
    world.tool("oras", &format!("push --plain-http {tag} --config config.json:application/vnd.wasm.config.v0+json other.wasm:application/wasm"));
    world.expect_version(PARENT, 'b');
    world.expect("Reconciler/$ns", &format!("status.plugin.digest: '{}'", digest(&probe_version('b'))));

    // With an empty cache, the previous module comes from the registry by its digest.
    start_with_own_cache(&world, &["run"]);
    world.ask(&["rollback", "$ns"]);
    world.expect_version(PARENT, 'a');
    let refused = world.trimtab(&["plugin", "push", "config.json", &tag]);
    assert!(refused.code == 1 && refused.stderr.contains("not WebAssembly"), "{}", refused.stderr);
}

#[test]
fn only_a_signed_and_unaltered_module_takes_over() {
    let world = World::new();
    let registry = Registry::start(&world);
    let repository = format!("{}/probe", registry.address);
    let keys = ["spare", "ours", "theirs"].map(|name| {
        world.tool("cosign", &format!("generate-key-pair --output-key-prefix {name}"));
        std::fs::read_to_string(world.path(&format!("{name}.pub"))).unwrap()
    });
    let publish = |version: char, flags: &str| {
        let pinned = push(&world, version, &format!("{repository}:{version}"));
        if !flags.is_empty() {
            world.tool("cosign", &format!("{SIGN} {flags} {pinned}"));
        }
        pinned
    };
    let signed = publish('a', "--key ours.key");
    run_stored(&world, &json!({"oci": signed, "verify": {"publicKeys": keys[..2]}}));
    start_with_own_cache(&world, &["run"]);
    world.expect_version(PARENT, 'a');
    let refused = |reference: &str, words: &str| {
        world.set("Reconciler/$ns", &format!("spec.plugin.oci: '{reference}'"));
        world.expect_state("$ns", "PluginUnavailable", &[words, "the last good one runs on"]);
        world.expect_version(PARENT, 'a');
    };
    refused(&publish('b', ""), "it is not signed");
    refused(&publish('c', "--key theirs.key"), "none of its signatures");
    refused(&publish('d', "--key theirs.key --new-bundle-format=false"), "none of its signatures");

    // Good signatures of another module, copied to where this one's would be.
    let signature_tag = |pinned: &str| pinned.replace("@sha256:", ":sha256-");
    let (older, unsigned) = (publish('e', "--key ours.key --new-bundle-format=false"), publish('f', ""));
    world.tool("crane", &format!("copy {} {}", signature_tag(&signed), signature_tag(&unsigned)));
    world.tool("crane", &format!("copy {}.sig {}.sig", signature_tag(&older), signature_tag(&unsigned)));
    refused(&unsigned, "none of its signatures");

    let (altered, layer) = (publish('g', "--key ours.key"), digest(&probe_version('g')));
    let swapper =
        front(&registry, move |_, url, _| url.ends_with(&layer).then(|| http::Response::new(probe_version('h'))));
    refused(&altered.replace(&registry.address, &format!("127.0.0.1:{}", swapper.port)), "has been altered");
    world.set("Reconciler/$ns", &format!("spec.plugin.oci: '{older}'"));
    world.expect_version(PARENT, 'e');
}

#[test]
fn a_rollback_must_meet_todays_demand_for_a_signature() {
    let world = World::new();
    let registry = Registry::start(&world);
    let [old, new] = ['a', 'b'].map(|version| push(&world, version, &format!("{}/probe:{version}", registry.address)));
    run_stored(&world, &json!({"oci": old}));
    world.expect_version(PARENT, 'a');
    world.tool("cosign", "generate-key-pair");
    world.tool("cosign", &format!("{SIGN} --key cosign.key {new}"));
    let key = std::fs::read_to_string(world.path("cosign.pub")).unwrap();
    world.set_as("user", "Reconciler/$ns", &json!({"spec.plugin": {"oci": new, "verify": {"publicKeys": [key]}}}));
    world.expect_state("$ns", "Running", &[]);
    assert_eq!(world.trimtab(&["rollback", "$ns"]).code, 1);
    world.expect_version(PARENT, 'b');
    world.tool("cosign", &format!("{SIGN} --key cosign.key {old}"));
    world.ask(&["rollback", "$ns"]);
    world.expect_version(PARENT, 'a');
}

#[test]
fn a_signature_is_found_through_the_referrers_api() {
    let world = World::new();
    let registry = Registry::start(&world);
    let pinned = push(&world, 'a', &format!("{}/probe:1", registry.address));
    world.tool("cosign", "generate-key-pair");
    world.tool("cosign", &format!("{SIGN} --key cosign.key {pinned}"));
    // This registry has only the fallback tag, so its front serves that index as the API and hides the tag.
    let index = world.tool("crane", &format!("manifest {}", pinned.replace("@sha256:", ":sha256-")));
    let front = front(&registry, move |_, url, _| {
        let status =
            [("/referrers/", 200), ("/manifests/sha256-", 404)].into_iter().find(|(part, _)| url.contains(part))?.1;
        http::Response::builder().status(status).body(index.clone().into()).ok()
    });
    let key = std::fs::read_to_string(world.path("cosign.pub")).unwrap();
    run_stored(&world, &json!({"oci": format!("127.0.0.1:{}/probe:1", front.port), "verify": {"publicKeys": [key]}}));
    world.expect_version(PARENT, 'a');
}

#[test]
fn credentials_come_from_the_docker_configuration_or_a_pull_secret() {
    for bearer in [false, true] {
        let world = World::new();
        let registry = Registry::start(&world);
        let password = STANDARD.encode("robot:open-sesame");
        let basic = format!("Basic {password}");
        let front = front(&registry, move |host, url, authorization| {
            let challenge = if bearer {
                format!(r#"Bearer realm="http://{host}/token",service="test""#)
            } else {
                r#"Basic realm="test""#.into()
            };
            let wants_token = url.starts_with("/token?service=test&scope=repository%3Aprobe%3Apull");
            match authorization == if bearer && !wants_token { "Bearer granted" } else { &basic } {
                true => wants_token.then(|| http::Response::new(br#"{"token":"granted"}"#.to_vec())),
                false => {
                    http::Response::builder().status(401).header("WWW-Authenticate", challenge).body(Vec::new()).ok()
                }
            }
        });
        let host = format!("127.0.0.1:{}", front.port);
        let configuration = json!({"auths": {&host: {"auth": password}}}).to_string();
        std::fs::create_dir(world.path("docker")).unwrap();
        world.write("docker/config.json", &configuration);
        let pinned = push(&world, 'a', &format!("{host}/probe:1"));
        std::fs::remove_file(world.path("docker/config.json")).unwrap();

        run_stored(&world, &json!({"oci": pinned}));
        world.expect_state("$ns", "PluginUnavailable", &[if bearer { "401" } else { "asks for a password" }]);
        world.create(&json!({"kind": "Secret", "metadata": {"name": "pull"}, "stringData": {".dockerconfigjson": configuration}}));
        world.set("Reconciler/$ns", "spec.plugin.pullSecrets: [{namespace: $ns, name: pull}]");
        world.expect_version(PARENT, 'a');
    }
}

#[test]
fn a_restart_with_the_registry_down_runs_from_the_cache() {
    for in_cluster in [false, true] {
        let world = World::new();
        let registry = Registry::start(&world);
        push(&world, 'a', &format!("{}/probe:1", registry.address));
        let down = Arc::new(AtomicBool::new(false));
        let is_down = down.clone();
        let front = front(&registry, move |_, _, _| {
            http::Response::builder().status(503).body(Vec::new()).ok().filter(|_| is_down.load(Ordering::Relaxed))
        });
        let reconciler = world.reconciler("probe", &format!("plugin: {{oci: '127.0.0.1:{}/probe:1'}}", front.port));
        let arguments = if in_cluster { &["run"][..] } else { &["run", "-f", "reconciler.yaml"] };
        if in_cluster {
            world.store(&reconciler)
        } else {
            world.configure(&[reconciler])
        }
        start_with_own_cache(&world, arguments);
        world.add(PARENT, "spec.steps: [version]");
        world.expect_version(PARENT, 'a');

        down.store(true, Ordering::Relaxed);
        start_with_own_cache(&world, arguments);
        world.await_log("running from the cache", 1);
        world.expect_version(PARENT, 'a');
        push(&world, 'b', &format!("{}/probe:1", registry.address));
        down.store(false, Ordering::Relaxed);
        world.expect_version(PARENT, 'b');
    }
}

#[test]
fn a_url_is_checked_against_its_digest_and_bounded() {
    let world = World::new();
    let server = Server::start(None, |request| async move {
        match request.uri().path() {
            "/a.wasm" => reply(200, probe_version('a')),
            "/huge" => reply(200, vec![0; (128 << 20) + 1]),
            "/loop" => http::Response::builder()
                .status(302)
                .header("Location", "/loop")
                .body(reply(200, "").into_body())
                .unwrap(),
            _ => reply(404, ""),
        }
    });
    let url = |path: &str| format!("http://127.0.0.1:{}/{path}?token=private", server.port);
    run_stored(&world, &json!({"url": url("a.wasm"), "sha256": digest(&probe_version('a'))}));
    start_with_own_cache(&world, &["run"]);
    world.expect_version(PARENT, 'a');
    for (path, words) in [
        ("a.wasm", "which is not spec.plugin.sha256"),
        ("huge", "larger than 128Mi"),
        ("loop", "too many redirects"),
        ("none", "404"),
    ] {
        world.set_as("user", "Reconciler/$ns", &json!({"spec.plugin": {"url": url(path), "sha256": "0".repeat(64)}}));
        world.expect_state("$ns", "PluginUnavailable", &[words]);
    }
    world.expect_version(PARENT, 'a');
    assert_eq!(world.times_logged("private"), 0);
}
