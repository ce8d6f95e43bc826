//! What a plugin can reach, and what it can learn of the credentials.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use crate::harness::{Finish, Server, World, edited, reply};

#[test]
fn with_its_gate_off_a_file_is_refused() {
    let world = World::new();
    world.configure(&[
        world.reconciler("probe", "external.endpoints: [{name: shell, commands: [{name: date, command: [date]}]}]")
    ]);
    let refused = world.trimtab(&["run", "-f", "reconciler.yaml"]);
    let names = ["PreviewRequired", "endpoints[*].commands", "--preview=PodExec", "trimtab.dev/preview-allowed"];
    assert!(refused.code == 1 && names.iter().all(|name| refused.stderr.contains(name)), "{}", refused.stderr);
    let refused =
        world.command(&["run", "-f", "reconciler.yaml"]).env("TRIMTAB_PREVIEW", "IgnoreFieldDrift,ALL").finish();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("needs the annotation"));
    let unknown = world.trimtab(&["status", "--preview=Canary"]);
    assert!(unknown.code == 2 && unknown.stderr.contains("the gates are CanaryRollout"), "{}", unknown.stderr);
}

#[test]
fn no_request_leaves_the_grant_and_the_token_stays_with_the_host() {
    let world = World::new();
    let heard = Arc::<Mutex<Vec<String>>>::default();
    let listen = |name: &'static str, elsewhere: u16| {
        let heard = heard.clone();
        Server::start(None, move |request| {
            heard.lock().push(format!("{name} {}", request.uri()));
            let mut answer = match request.uri().path() {
                "/v1/away" => reply(307, ""),
                "/v1/flood" => reply(200, vec![b' '; 17 << 20]),
                _ => reply(
                    200,
                    request.headers().get("authorization").map(|given| given.as_bytes().to_vec()).unwrap_or_default(),
                ),
            };
            answer.headers_mut().insert("location", format!("http://127.0.0.1:{elsewhere}/").parse().unwrap());
            std::future::ready(answer)
        })
    };
    let other = listen("other", 0);
    let (granted, there) = (listen("granted", other.port), format!("127.0.0.1:{}", other.port));
    let (requests, wanted): (Vec<_>, Vec<_>) = [
        (["api", "GET", "/echo", "x-own"], "200 Bearer (hidden)"),
        (["api", "GET", "/away", "x-own"], "307 "),
        (["api", "GET", "/flood", "x-own"], "Unreachable"),
        (["locked", "GET", "/", "x-own"], "NoCredentials"),
        (["other", "GET", "/", "x-own"], "NotGranted"),
        (["api", "GET", &format!("http://{there}/"), "x-own"], "NotGranted"),
        (["api", "GET", &format!("@{there}/"), "x-own"], "NotGranted"),
        (["api", "GET", "/../admin", "x-own"], "NotGranted"),
        (["api", "GET", "/%2e%2e%2fadmin", "x-own"], "NotGranted"),
        (["api", "GET", "/", "Host"], "NotGranted"),
        (["api", "GET", "/", "Authorization"], "NotGranted"),
        (["api", "TRACE", "/", "x-own"], "NotGranted"),
    ]
    .map(|(request, wanted)| (json!(request), wanted))
    .into_iter()
    .unzip();
    let endpoint = |name, secret| {
        let token = json!({"namespace": world.namespace, "name": secret, "key": "token"});
        json!({"name": name, "url": format!("http://127.0.0.1:{}/v1", granted.port), "auth": {"bearerToken": token}})
    };
    world.add("Secret/s", "stringData.token: \"open-sesame\\n\"");
    let external = json!({"plugin": {"file": crate::harness::plugin("caller"), "config": requests}, "dependents": null, "external.endpoints": [endpoint("api", "s"), endpoint("locked", "missing")]});
    let reconciler = world.reconciler("probe", &external.to_string());
    world.configure(std::slice::from_ref(&reconciler));
    world.start();
    world.add("Probe/p", "{metadata.annotations: {trimtab.dev/read-only: 'true'}, spec: {}}");
    world.expect_reason("Probe/p", "Synced", &[]);
    assert_eq!(world.get("Probe/p")["status"]["seen"], json!(wanted));
    assert_eq!(*heard.lock(), ["granted /v1/echo", "granted /v1/away", "granted /v1/flood"]);

    world.configure(&[edited(&reconciler, &json!({"spec.external": null}))]);
    assert!(world.trimtab(&["run", "-f", "reconciler.yaml"]).stderr.contains("so it needs spec.external"));
}
