//! Modules from a real registry and from a URL, with real signatures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use trimtab_contract::digest;
use trimtab_spec::PublicKey;

use crate::harness::{Finish, Output, Registry, Server, World, probe_version, reply, require};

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

/// Stands in front of a registry. `intercept` may answer a request, given its host, its method and
/// URL, and its authorization.
fn front(
    registry: &Registry,
    intercept: impl Fn(&str, &str, &str) -> Option<http::Response<Vec<u8>>> + Clone + Send + Sync + 'static,
) -> Server {
    let behind = registry.address.clone();
    Server::start(None, move |request| {
        let (behind, intercept) = (behind.clone(), intercept.clone());
        async move {
            let header = |name| request.headers().get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
            if let Some(answer) =
                intercept(&header("host"), &format!("{} {}", request.method(), request.uri()), &header("authorization"))
            {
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

/// Loads the plugin once, and does nothing with it.
fn load(world: &World, plugin: &Value) -> Output {
    world.configure(&[world.reconciler("probe", &json!({"plugin": plugin}).to_string())]);
    world.trimtab(&["diff", "-f", "reconciler.yaml"])
}

fn answer(status: u16, body: impl ToString) -> http::Response<Vec<u8>> {
    http::Response::builder().status(status).body(body.to_string().into()).unwrap()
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
fn a_signature_is_found_in_either_form_wherever_it_is_listed() {
    let world = World::new();
    let registry = Registry::start(&world);
    world.tool("cosign", "generate-key-pair");
    let key = std::fs::read_to_string(world.path("cosign.pub")).unwrap();
    for (name, flag) in [("new", ""), ("old", " --new-bundle-format=false")] {
        let pinned = push(&world, 'a', &format!("{}/{name}:1", registry.address));
        world.tool("cosign", &format!("{SIGN}{flag} --key cosign.key {pinned}"));
        let tag = pinned.replace("@sha256:", ":sha256-");
        let signature = match name {
            "new" => world.yaml(&world.tool("crane", &format!("manifest {tag}")))["manifests"][0]["digest"].clone(),
            _ => world.tool("crane", &format!("digest {tag}.sig")).into(),
        };
        let scans =
            json!({"manifests": vec![json!({"digest": digest(b"scan"), "artifactType": "application/spdx+json"}); 70]});
        let signed = json!({"manifests": [{"digest": signature, "artifactType": "application/vnd.dev.cosign.artifact.sig.v1+json"}]});
        // This registry has only the tags, so its front plays the referrers API, with two pages.
        for (second_page, hides_tags, words) in [
            (200, true, None),
            (503, true, Some("answers 503")),
            (404, true, Some("not signed")),
            (503, false, None),
            (404, false, None),
        ] {
            let (scans, signed) = (scans.clone(), signed.clone());
            let front = front(&registry, move |_, url, _| match url {
                _ if url.ends_with("?page=2") => Some(answer(second_page, &signed)),
                _ if url.contains("/referrers/") => {
                    let mut page = answer(200, &scans);
                    page.headers_mut()
                        .insert("link", r#"<?page=0>; rel="prev", <?page=2>; rel="next""#.parse().unwrap());
                    Some(page)
                }
                _ => (hides_tags && url.contains("/manifests/sha256-")).then(|| answer(404, "")),
            });
            let output = load(
                &world,
                &json!({"oci": format!("127.0.0.1:{}/{name}:1", front.port), "verify": {"publicKeys": [key]}}),
            );
            let is_right = words.map_or(output.code == 0, |words| output.stderr.contains(words));
            assert!(is_right, "{name}, {second_page}, {hides_tags}: {}", output.stderr);
        }
    }
}

#[test]
fn each_kind_of_key_that_cosign_imports_is_checked() {
    let world = World::new();
    let registry = Registry::start(&world);
    let openssl = |arguments: &str| {
        let output =
            std::process::Command::new("openssl").args(arguments.split(' ')).current_dir(world.path("")).finish();
        assert!(output.status.success(), "openssl {arguments}");
        output.stdout
    };
    world.write("message", "approved");
    for (number, (algorithm, hash)) in
        [("RSA", " -digest sha256"), ("ED25519", ""), ("EC -pkeyopt ec_paramgen_curve:P-384", " -digest sha256")]
            .iter()
            .enumerate()
    {
        openssl(&format!("genpkey -out key.pem -algorithm {algorithm}"));
        world.tool("cosign", "import-key-pair -y --key key.pem --output-key-prefix key");
        let key = std::fs::read_to_string(world.path("key.pub")).unwrap();
        // As cosign 2 signs.
        let signature = openssl(&format!("pkeyutl -sign -inkey key.pem -rawin -in message{hash}"));
        let parsed: PublicKey = key.parse().unwrap();
        assert!(
            parsed.has_signed(b"approved", &signature) && !parsed.has_signed(b"altered", &signature),
            "{algorithm}"
        );
        for (name, flag) in [("new", ""), ("old", " --new-bundle-format=false")] {
            let pinned = push(&world, 'a', &format!("{}/{name}{number}:1", registry.address));
            world.tool("cosign", &format!("{SIGN}{flag} --key key.key {pinned}"));
            let output = load(&world, &json!({"oci": pinned, "verify": {"publicKeys": [key]}}));
            assert_eq!(output.code, 0, "{pinned}: {}", output.stderr);
        }
    }
    openssl("genrsa -out key.pem 1024");
    let weak = String::from_utf8(openssl("pkey -in key.pem -pubout")).unwrap().parse::<PublicKey>();
    assert!(weak.is_err_and(|error| error.to_string().contains("2048 to 8192 bits")));
}

#[test]
fn a_signed_tag_that_stands_still_costs_no_pull() {
    let world = World::new();
    let registry = Registry::start(&world);
    let publish = |version| {
        let pinned = push(&world, version, &format!("{}/probe:staged", registry.address));
        world.tool("cosign", &format!("{SIGN} --key cosign.key {pinned}"));
        world.tool("crane", &format!("tag {pinned} 1"));
    };
    world.tool("cosign", "generate-key-pair");
    publish('a');
    let [looks, pulls] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let counters = (looks.clone(), pulls.clone());
    let front = front(&registry, move |_, url, _| {
        counters.0.fetch_add(usize::from(url == "HEAD /v2/probe/manifests/1"), Ordering::Relaxed);
        counters.1.fetch_add(usize::from(url.starts_with("GET /v2/probe/manifests/")), Ordering::Relaxed);
        None
    });
    let verify = json!({"publicKeys": [std::fs::read_to_string(world.path("cosign.pub")).unwrap()]});
    run_stored(
        &world,
        &json!({"oci": format!("127.0.0.1:{}/probe:1", front.port), "interval": "1s", "verify": verify}),
    );
    world.expect_version(PARENT, 'a');
    let [looked, pulled] = [&looks, &pulls].map(|count| count.load(Ordering::Relaxed));
    world.until(|| require(looks.load(Ordering::Relaxed) >= looked + 3, || "the tag is not followed".into()));
    assert_eq!(pulls.load(Ordering::Relaxed), pulled);
    publish('b');
    world.expect_version(PARENT, 'b');
}

#[test]
fn each_pull_secret_that_applies_is_tried_until_one_works() {
    let world = World::new();
    let registry = Registry::start(&world);
    push(&world, 'a', &format!("{}/team/probe:1", registry.address));
    for bearer in [false, true] {
        let sent = Arc::<parking_lot::Mutex<Vec<String>>>::default();
        let noted = sent.clone();
        let front = front(&registry, move |host, url, authorization| {
            let (scheme, secret) = authorization.split_once(' ').unwrap_or_default();
            let user = String::from_utf8(STANDARD.decode(secret).unwrap()).unwrap().replace(":password", "");
            noted.lock().extend((scheme == "Basic").then(|| user.clone()));
            match &*user {
                "" | "revoked" => {
                    let challenge = if bearer {
                        format!(r#"Bearer realm="http://{host}/token""#)
                    } else {
                        "Basic realm=test".into()
                    };
                    http::Response::builder().status(401).header("WWW-Authenticate", challenge).body(Vec::new()).ok()
                }
                _ if url.contains("/token") => Some(answer(200, json!({"token": secret}))),
                "right" => None,
                status => Some(answer(status.parse().unwrap(), "")),
            }
        });
        let (host, glob) = (format!("127.0.0.1:{}", front.port), format!("*.0.0.1:{}", front.port));
        let entries = [
            (glob, "right"),
            (format!("{host}/other"), "500"),
            (host.clone(), "403"),
            (host.clone(), "404"),
            (format!("https://{host}/team"), "revoked"),
        ];
        let secrets = Vec::from_iter(entries.iter().enumerate().map(|(number, (key, user))| {
            let (name, auths) =
                (format!("{bearer}-{number}"), json!({key: {"username": user, "password": "password"}}));
            let data = match number {
                0 => json!({".dockercfg": auths.to_string()}),
                _ => json!({".dockerconfigjson": json!({"auths": auths}).to_string()}),
            };
            world.create(&json!({"kind": "Secret", "metadata": {"name": name}, "stringData": data}));
            json!({"namespace": world.namespace, "name": name})
        }));
        let with =
            |secrets: &[Value]| load(&world, &json!({"oci": format!("{host}/team/probe:1"), "pullSecrets": secrets}));
        let output = with(&secrets);
        assert_eq!(output.code, 0, "{}", output.stderr);
        sent.lock().dedup();
        assert_eq!(*sent.lock(), ["revoked", "403", "404", "right"]);
        assert!(with(&secrets[4..]).stderr.contains("401"));
    }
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
            let wants_token = url.starts_with("GET /token?service=test&scope=repository%3Aprobe%3Apull");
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
