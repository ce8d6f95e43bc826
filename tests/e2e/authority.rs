//! Webhooks with the host's own certificate.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Identity, Service, World, edited, require};

const SECRET: &str = "Secret/$ns-authority";
const HOOKS: [&str; 2] = ["MutatingWebhookConfiguration/$ns.$ns", "ValidatingWebhookConfiguration/$ns.$ns"];

pub fn decoded(text: &Value) -> String {
    String::from_utf8(STANDARD.decode(text.text()).unwrap()).unwrap()
}

fn authorities(secret: &Value) -> Vec<Value> {
    serde_json::from_str(&decoded(&secret["data"]["authorities-v1"])).unwrap()
}

/// Makes the newest authority so many days old.
fn age(world: &World, days: i64) {
    world.api.update(&world.url(SECRET), "time", |secret| {
        let mut all = authorities(secret);
        all.last_mut().unwrap()["created"] = (jiff::Timestamp::now().as_second() - days * 86_400).into();
        edited(secret, &json!({r#"data["authorities-v1"]"#: STANDARD.encode(json!(all).to_string())}))
    });
}

/// Whether every webhook trusts so many certificates, which are those in the Secret.
fn check_bundles(world: &World, count: usize) -> Result<(), String> {
    let pem = decoded(&world.get(SECRET)["data"]["ca.crt"]);
    require(pem.matches("BEGIN").count() == count, || format!("the Secret does not have {count} authorities"))?;
    let has_it = |webhook: &Value| decoded(&webhook["clientConfig"]["caBundle"]) == pem;
    require(HOOKS.iter().all(|name| world.get(name)["webhooks"].items().iter().all(has_it)), || {
        "a bundle is behind".into()
    })
}

#[test]
fn replicas_share_an_authority_and_rotate_it_with_the_printed_rights_and_no_failed_request() {
    let (world, service) = (World::new(), Service::start());
    world.configure(&[world.reconciler("probe", "{}")]);
    let printed =
        |more: &[&str]| world.manifests(&[&["--name=$ns", "-n", "$ns", "--webhook-url", &service.url], more].concat());
    let own_rights = printed(&[]).into_iter().filter(|object| object["kind"].text().contains("Role"));
    let mut wiring = printed(&["-f", "reconciler.yaml"]);
    // The policy would refuse the deletions of other tests.
    wiring.retain(|object| !object["kind"].text().contains("Policy"));
    let apply_all = || wiring.iter().for_each(|object| assert!(world.kubectl_apply(object, &[]).0));
    let hosts = [world.twin(), world.twin()];
    let start = |host: &World| {
        host.act_as(Some(&format!("system:serviceaccount:{0}:{0}", world.namespace)));
        let flags = ["--webhook-listen=127.0.0.1:0", "--webhook-service=$ns", "--webhook-url", &service.url];
        host.spawn(
            &mut host.command(&[&["run", "-f", "reconciler.yaml", "--listen=127.0.0.1:0"], &flags[..]].concat()),
        );
    };
    start(&hosts[0]);
    assert_eq!(hosts[0].exit_code(), Some(1));
    assert!(hosts[0].log().contains("manifests --webhooks"), "{}", hosts[0].log());

    own_rights.for_each(|object| drop(world.create(&object)));
    apply_all();
    hosts.iter().for_each(start);
    service.route_to(&[&hosts[0], &hosts[1]]);
    let probe = |spec: Value| json!({"apiVersion": "cases.trimtab.dev/v1", "kind": "Probe", "metadata": {"name": "p"}, "spec": spec});
    world.until(|| check_bundles(&world, 1));
    world.expect_denial(&probe(json!({"validate": {"steps": [{"fail": "too large"}]}})), "too large");
    let entries = world.get(HOOKS[0]).metadata()["managedFields"].clone();
    let ours = entries.items().iter().find(|entry| entry["manager"] == "trimtab-authority").unwrap();
    let fields = Vec::from_iter(ours["fieldsV1"]["f:webhooks"].members().map(|(_, fields)| fields));
    assert_eq!(fields, [&json!({"f:clientConfig": {"f:caBundle": {}}})]);

    // Neither applying them again nor a restart costs a write.
    hosts.iter().for_each(|host| drop(host.relay.take_writes()));
    apply_all();
    hosts[1].kill();
    hosts[1].write("host.log", "");
    start(&hosts[1]);
    service.route_to(&[&hosts[0], &hosts[1]]);
    assert_eq!(hosts.each_ref().map(|host| host.relay.take_writes().len()), [0, 0]);

    let request = || world.api.call("POST", &format!("{}?dryRun=All", world.url("Probe/")), &probe(json!({})));
    world.until(|| require(request().0 == 201, || request().1.to_string()));
    let while_serving = |check: &dyn Fn() -> Result<(), String>| {
        world.until(|| {
            let (status, answer) = request();
            assert_eq!(status, 201, "{answer}");
            check()
        })
    };
    age(&world, 181);
    while_serving(&|| check_bundles(&world, 2));
    let next = authorities(&world.get(SECRET))[1]["certificate"].text().to_owned();
    let serves_next =
        |host: &World| Identity::post_trusting(&next, &format!("{}/check", host.webhook_url()), "{}").is_ok();
    assert!(!hosts.iter().any(serves_next));
    age(&world, 8);
    while_serving(&|| require(hosts.iter().all(serves_next), || "a host still serves the old certificate".into()));
    age(&world, 15);
    while_serving(&|| check_bundles(&world, 1));

    world.delete(SECRET);
    // A replica that has not seen the last step brings the old one back too.
    assert!(decoded(&world.expect(SECRET, "{}")["data"]["ca.crt"]).contains(&next));
}
