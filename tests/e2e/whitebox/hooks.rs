//! Validators, mutators and injectors of a configuration.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use trimtab_testbed::language_tool;

use crate::harness::{Finish, Identity, World, require};

const GREETINGS: &str = "/examples.trimtab.dev/v1/greeting";

fn serve(world: &World, hooks: Value) -> Identity {
    let identity = Identity::new().save(world, "tls");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let webhook = json!({"host": "127.0.0.1", "port": port, "tls": {"certFile": world.path("tls.crt"), "keyFile": world.path("tls.key")}});
    world.run_config(&json!({"resources": [world.whitebox_resource(&hooks.to_string())], "webhook": webhook}), &[]);
    identity
}

fn greeting(spec: Value) -> Value {
    json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "Greeting", "metadata": {"name": "p"}, "spec": spec})
}

#[test]
fn the_api_server_calls_a_validator_and_a_mutator() {
    let world = World::new();
    let handler = |key| json!({"exec": {"command": "sh", "args": ["-c", format!("eval \"$(jq -r '.object.spec.{key} // \"echo {{\\\\\\\"allowed\\\\\\\":true}}\"')\"")], "timeout": "2s"}});
    serve(&world, json!({"reconciler": null, "validator": handler("validate"), "mutator": handler("mutate")}));
    world.register_webhooks(&["-c", "config.yaml", "--image=unused"]);
    let print = |output: Value| format!("echo '{output}'");

    world.expect_denial(
        &greeting(json!({"validate": print(json!({"status": {"reason": "too rude"}}))})),
        "denied the request: too rude",
    );
    for hook in ["validate", "mutate"] {
        for (code, words) in [
            ("exit 3", "handler error: the handler exited with 3"),
            ("true", "not a JSON object"),
            ("sleep 600", "ran for more than"),
        ] {
            world.expect_denial(&greeting(json!({hook: code})), words);
        }
    }
    let add = |value: &str| json!([{"op": "add", "path": "/spec/to", "value": value}]);
    let encoded = STANDARD.encode(add("encoded").to_string());
    for (output, stored) in [
        (json!({"allowed": true, "patch": encoded, "patchType": "JSONPatch"}), "encoded"),
        (json!({"Allowed": true, "patch": encoded, "Patches": add("plain")}), "plain"),
    ] {
        let (applied, told) = world.kubectl_apply(&greeting(json!({"mutate": print(output)})), &[]);
        assert!(applied, "{told}");
        assert_eq!(world.get("Greeting/p")["spec"]["to"], stored);
    }
}

#[test]
fn bug_12_the_reply_is_a_v1_review_and_the_certificate_is_reloaded() {
    let world = World::new();
    let first = serve(&world, json!({"validator.exec": {"command": "echo", "args": ["{\"allowed\": true}"]}}));
    let url = format!("{}{GREETINGS}/validate", world.webhook_url());
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "7"}}).to_string();
    let (_, reply) = first.post(&url, review.clone()).unwrap();
    assert_eq!((&reply["apiVersion"], &reply["kind"]), (&json!("admission.k8s.io/v1"), &json!("AdmissionReview")));
    assert_eq!((&reply["response"]["uid"], &reply["response"]["status"]["code"]), (&json!("7"), &json!(200)));
    let (status, reply) = first.post(&url, "{").unwrap();
    assert_eq!(
        (status, &reply["response"]["allowed"], &reply["response"]["status"]["code"]),
        (200, &json!(false), &json!(400))
    );

    world.write("tls.key", "half-written");
    world.await_log("the last good certificate stays", 1);
    first.post(&url, review.clone()).unwrap();
    let second = Identity::new().save(&world, "tls");
    world.until(|| require(second.post(&url, review.clone()).is_ok(), || "the old certificate is served".into()));
    assert!(first.post(&url, review).is_err());
}

#[test]
fn bug_13_the_injector_checks_token_kind_and_size() {
    let world = World::new();
    // The keys and one token come from another implementation.
    let openssl = |line: &str| {
        let output = language_tool("openssl").unwrap().args(line.split(' ')).current_dir(world.path("")).finish();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    openssl("genrsa -traditional -out rsa.key 2048");
    openssl("ecparam -genkey -name prime256v1 -out ec.key");
    for (key, other) in [("rsa.key", "ec.key"), ("ec.key", "rsa.key")] {
        openssl(&format!("pkey -in {key} -pubout -out verify.pem"));
        std::fs::write(world.path("host.log"), "").unwrap();
        let code = r#".headers["X-Github-Event"][0] as $event | .body | fromjson | if .kind then {object: (.spec.event = $event)} else {} end"#;
        let identity = serve(
            &world,
            json!({"reconciler": null, "injector": {"verifyKeyFile": "verify.pem", "exec": {"command": "jq", "args": [code]}}}),
        );
        let post = |token: &str, body: String| {
            identity.post(&format!("{}{GREETINGS}/inject?token={}", world.webhook_url(), token.trim()), body)
        };
        let status = |token: &str, body: &Value| post(token, body.to_string()).unwrap().0;
        let token = |key, more: &[&str]| {
            world.ask(&[&["token", "-name", "github", "-namespace", "$ns", "-signing-key", key], more].concat())
        };
        let (good, mut object) = (token(key, &[]), greeting(json!({})));
        object["metadata"]["namespace"] = "kube-system".into();

        let unsigned = |header: Value, claims: Value| {
            [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
        };
        let none = unsigned(json!({"alg": "none"}), json!({"namespace": world.namespace})) + ".";
        for bad in [String::new(), token(other, &[]), token(key, &["--expires-in=-1s"]), none] {
            assert_eq!(status(&bad, &object), 400, "{bad}");
        }
        for (claims, wanted) in [
            (json!({"namespace": world.namespace}), 200),
            (json!({}), 400),
            (json!({"namespace": world.namespace, "exp": "1"}), 400),
        ] {
            let signed = unsigned(json!({"alg": "RS256"}), claims);
            world.write("signed", &signed);
            let token = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(openssl("dgst -sha256 -sign rsa.key signed")));
            assert_eq!(status(&token, &json!({})), if key == "rsa.key" { wanted } else { 400 });
        }
        assert_eq!(status(&good, &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "p"}})), 500);
        // The server may close the connection while the body is still being sent.
        assert!(matches!(post(&good, format!("{}{object}", " ".repeat(9 << 20))), Ok((413, _)) | Err(_)));
        assert_eq!([status(&good, &object), status(&good, &object)], [201, 500]);
        world.expect("Greeting/p", "spec.event: issues");
        assert!(world.get("Secret/p").is_null());
        world.delete("Greeting/p");
    }
}
