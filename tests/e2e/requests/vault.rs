//! The `vault-secret` example against a real Vault.

use std::net::TcpListener;
use std::process::Command;

use serde_json::json;
use trimtab_testbed::{Process, Signal};

use crate::harness::{Finish, World, documents, edited, patiently, plugin, require};

const POLICY: &str = r#"path "secret/data/*" { capabilities = ["read"] }"#;

struct Vault<'w> {
    world: &'w World,
    address: String,
}

impl Vault<'_> {
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(trimtab_testbed::vault().unwrap());
        command.args(line.replace("$ns", &self.world.namespace).split(' ')).current_dir(self.world.path(""));
        command.env("VAULT_ADDR", format!("http://{}", self.address)).env("VAULT_TOKEN", "root");
        command.env("HOME", self.world.path("")).env("NO_PROXY", "127.0.0.1");
        command
    }

    fn run(&self, line: &str) -> String {
        patiently(|| {
            let output = self.command(line).finish();
            require(output.status.success(), || String::from_utf8_lossy(&output.stderr).into())
                .map(|()| String::from_utf8(output.stdout).unwrap())
        })
    }
}

#[test]
fn a_secret_follows_its_entry_and_outlasts_every_failure() {
    let world = World::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let vault = Vault { world: &world, address };
    let serve =
        format!("server -dev -dev-no-store-token -dev-root-token-id=root -dev-listen-address={}", vault.address);
    let mut server = Process::spawn(&mut vault.command(&serve), &world.path("vault.log")).unwrap();
    vault.run("kv put secret/$ns/shop/database password=first-value user=shop");
    vault.run("kv put secret/$ns-other/private password=not-yours");
    world.write("policy.hcl", POLICY);
    vault.run("policy write reader policy.hcl");
    let token = vault.run("token create -policy=reader -field=token");
    world.add("Secret/$ns-other/vault", &json!({"stringData.token": token}).to_string());

    world.api.install(&documents("examples/vault-secret/crd.yaml")[0]);
    let mut reconciler = documents("examples/vault-secret/reconciler.yaml").remove(0);
    let endpoint = &mut reconciler["spec"]["external"]["endpoints"][0];
    let edits = format!("{{url: 'http://{}', timeout: 2s, auth.bearerToken.namespace: $ns-other}}", vault.address);
    *endpoint = edited(endpoint, &world.yaml(&edits));
    let edits =
        json!({"plugin.file": plugin("vault-secret"), "resource.namespaces": [world.namespace], "resyncPeriod": "1s"});
    reconciler["spec"] = edited(&reconciler["spec"], &edits);
    world.configure(&[reconciler]);
    world.start();
    world.create(&documents("examples/vault-secret/parent.yaml")[0]);
    let uid =
        world.expect("Secret/database", "data: {password: Zmlyc3QtdmFsdWU=, user: c2hvcA==}")["metadata"]["uid"].take();

    // A rotation, which a preview shows without either value.
    world.kill();
    vault.run("kv put secret/$ns/shop/database password=second-value");
    let shown = world.trimtab(&["diff", "-f", "reconciler.yaml"]).stdout;
    assert!(
        shown.contains("data.password") && !["-value", "Zmlyc3Q", "c2Vjb25k"].iter().any(|value| shown.contains(value)),
        "{shown}"
    );
    world.start();
    let kept = format!("{{data: {{password: c2Vjb25kLXZhbHVl}}, metadata.uid: {uid}}}");
    world.expect("Secret/database", &kept);
    world.expect("VaultSecret/database", "status.version: 2");
    world.expect_reason("VaultSecret/database", "Synced", &[]);
    world.relay.take_writes();
    let reconciles = world.metric("reconciles_total", "");
    world.until(|| require(world.metric("reconciles_total", "") >= reconciles + 2.0, || "no resync".into()));
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    let survives = |words: &str| {
        world.expect_reason("VaultSecret/database", "PluginError", &[words]);
        world.expect("Secret/database", &kept);
    };
    server.signal(Signal::STOP).unwrap();
    survives("cannot reach vault");
    server.signal(Signal::CONT).unwrap();
    vault.run("policy delete reader");
    survives("403");
    vault.run("policy write reader policy.hcl");
    vault.run("kv delete secret/$ns/shop/database");
    survives("Vault has no entry");
    vault.run("kv put secret/$ns/shop/database password=third");
    world.expect("Secret/database", "data: {password: dGhpcmQ=}");

    let ways =
        ["../$ns-other", "a/../../$ns-other", "%2e%2e/$ns-other", "..%2f$ns-other", "/$ns-other", "..\\$ns-other"];
    for (number, way) in ways.iter().enumerate() {
        world.add(&format!("VaultSecret/thief-{number}"), &format!("spec.path: '{way}/private'"));
        world.expect_reason(&format!("VaultSecret/thief-{number}"), "PluginError", &[]);
        world.expect(&format!("Secret/thief-{number}"), "null");
    }
    assert!(![&*token, "first-value", "second-value"].iter().any(|value| world.log().contains(value)));
}
