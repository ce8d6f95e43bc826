//! Passwords, keys and certificates stay.

use serde_json::json;
use trimtab_plan::Object;

use super::{PARENT, copy_chart, expect_rest, run, secret, write_chart};
use crate::harness::{Api, World, patiently, read, require};

const FIRST: &str = r#"{{- $ca := genCA "ca" 365 }}{{ $tls := genSignedCert "web" nil (list .Values.host) 365 $ca }}
{{- $old := lookup "v1" "Secret" .Release.Namespace "web" }}
apiVersion: v1
kind: Secret
metadata: {name: web, annotations: {made: {{ now | quote }}}}
stringData:
  guarded: {{ if $old }}{{ $old.data.guarded | b64dec }}{{ else }}x{{ randAlphaNum 12 }}{{ end }}
  {{- range .Values.users }}
  {{ . }}: {{ randAlphaNum 12 | quote }}
  {{- end }}
  hashed: {{ randAlpha 20 | sha256sum | quote }}
  ca: {{ $ca.Cert | quote }}
  cert: {{ $tls.Cert | quote }}
"#;

#[test]
fn each_value_stays_in_its_field_whatever_changes_around_it() {
    let world = World::new();
    write_chart(&world, "1.0.0", &[("secret.yaml", FIRST)]);
    run(&world, "{}");
    world.add(PARENT, "spec: {host: a, users: [bob, carol]}");
    world.expect_reason(PARENT, "Synced", &[]);
    let first = secret(&world, "web");
    expect_rest(&world, "{}");

    // Another file, a longer password, a new value in front, and another order of users.
    let moved = FIRST.replace("12", "24").replace("stringData:", "stringData:\n  new: {{ randAlphaNum 24 | quote }}");
    write_chart(&world, "2.0.0", &[("moved.yaml", &moved)]);
    world.until(|| require(secret(&world, "web")["new"].is_string(), || "no upgrade".into()));
    world.set(PARENT, "spec: {host: b, users: [alice, carol]}");
    world.expect_reason(PARENT, "Synced", &[]);
    let second = secret(&world, "web");
    ["guarded", "carol", "hashed", "ca"].iter().for_each(|key| assert_eq!(second[key], first[key], "{key}"));
    assert!(second["cert"] != first["cert"] && second["alice"] != first["bob"] && second["bob"].is_null());

    world.delete("Secret/web");
    world.until(|| require(secret(&world, "web") == second, || "it does not come back as it was".into()));
    world.delete("Secret/trimtab-helm.shop.web");
    world.expect("Secret/trimtab-helm.shop.web", "{}");
    world.reconcile_again(PARENT);
    let third = secret(&world, "web");
    ["guarded", "alice", "carol", "ca", "cert"].iter().for_each(|key| assert_eq!(third[key], second[key], "{key}"));
}

#[test]
fn two_parents_differ_and_a_checksum_follows_only_real_values() {
    let world = World::new();
    copy_chart(&world, "examples/helm/chart");
    std::fs::remove_file(world.path("chart/templates/hooks.yaml")).unwrap();
    run(&world, "{}");
    let checksum = || read(&world.get("Deployment/web"), "spec.template.metadata.annotations").clone();
    for parent in [PARENT, "Shop/other"] {
        world.add(parent, "spec: {}");
        world.expect_reason(parent, "Synced", &[]);
    }
    let (password, before) = (secret(&world, "web")["PASSWORD"].clone(), checksum());
    assert!(password.text().len() == 24 && password != secret(&world, "other")["PASSWORD"]);
    world.set(PARENT, "spec.replicas: 2");
    world.expect("Deployment/web", "spec.replicas: 2");
    assert_eq!(checksum(), before);
    world.set(PARENT, "spec.greeting: Hi");
    world.expect_reason(PARENT, "Synced", &[]);
    assert_eq!(secret(&world, "web"), json!({"PASSWORD": password, "GREETING": "Hi"}));
    assert_ne!(checksum(), before);
}

#[test]
fn a_large_key_is_made_and_a_loop_or_an_error_fails_only_its_parent() {
    let world = World::new();
    let template = r#"apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
{{- if .Values.loops }}{{ range 1000000000000 }}{{ end }}{{ end }}
stringData:
  needed: {{ required "it needs a colour" .Values.colour }}
  key: {{ if .Values.key }}{{ genPrivateKey "rsa" | quote }}{{ else }}none{{ end }}
"#;
    write_chart(&world, "1.0.0", &[("secret.yaml", template)]);
    run(&world, "{}");
    world.add(PARENT, "spec.colour: red");
    world.expect_reason(PARENT, "Synced", &[]);
    world.set(PARENT, "spec: {}");
    world.expect_reason(PARENT, "PluginError", &["shop/templates/secret.yaml:6", "it needs a colour"]);
    assert_eq!(secret(&world, "web")["needed"], "red");

    world.add("Shop/looping", "spec: {colour: red, loops: true}");
    patiently(|| world.check_reason("Shop/looping", "LimitExceeded", &["shop/templates/secret.yaml", "may loop"]));
    world.set("Shop/looping", "spec.loops: false");
    world.set(PARENT, "spec: {colour: red, key: true}");
    patiently(|| world.check_reason(PARENT, "Synced", &[]));
    assert!(secret(&world, "web")["key"].text().len() > 3000);
}

#[test]
fn a_password_outlasts_its_parent_with_the_claim_that_it_may_lock() {
    let world = World::on(Api::collecting());
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: web}, \
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    let secrets = "{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {a: 'x{{ randAlpha 40 | trunc 20 }}'}}\n\
        ---\n{apiVersion: v1, kind: Secret, metadata: {name: plain}}";
    write_chart(&world, "1.0.0", &[("claim.yaml", claim), ("secrets.yaml", secrets)]);
    run(&world, "spec.dependents: [{apiVersion: v1, kind: Secret}, {apiVersion: v1, kind: PersistentVolumeClaim}]");
    world.add(PARENT, "spec: {}");
    world.expect_reason(PARENT, "Synced", &[]);
    let first = secret(&world, "web");
    world.delete(PARENT);
    [PARENT, "Secret/plain", "Secret/trimtab-helm.shop.web"].iter().for_each(|one| drop(world.expect(one, "null")));
    world.add(PARENT, "spec: {}");
    world.expect_reason(PARENT, "Synced", &[]);
    assert_eq!(secret(&world, "web"), first);
}
