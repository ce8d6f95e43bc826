//! What `install` refuses before any write, and what it leaves when it fails later.

use serde_json::{Value, json};
use trimtab_plan::Object;

use super::Site;
use crate::harness::{Fault, documents, edited, yaml};

/// Publishes the package again with these edits to its documents.
fn altered(site: &Site, pinned: &str, edits: &Value) -> String {
    let (user, repository) = (&site.user, pinned.split('@').next().unwrap());
    let mut manifest = yaml(&user.tool("crane", &format!("manifest {pinned}")));
    let mut config = yaml(&user.tool("crane", &format!("blob {repository}@{}", manifest["config"]["digest"].text())));
    edits.members().for_each(|(pointer, patch)| json_patch::merge(config.pointer_mut(pointer).unwrap(), patch));
    let config = config.to_string();
    (manifest["config"]["digest"], manifest["config"]["size"]) =
        (trimtab_contract::digest(config.as_bytes()).into(), config.len().into());
    user.write("config.json", config);
    user.write("manifest.json", manifest.to_string());
    user.tool("oras", &format!("blob push --plain-http {repository} config.json"));
    user.tool("oras", &format!("manifest push --plain-http {repository}:altered manifest.json"));
    format!("{repository}:altered")
}

#[test]
fn nothing_is_written_for_a_bad_package_and_a_failure_can_be_run_again_or_undone() {
    let site = Site::start();
    let (user, before) = (&site.user, site.names());
    site.copy("webapp");
    let unsigned = site.push("webapp");
    site.refused(&["install", &unsigned, "--key=cosign.pub", "--yes"], "it is not signed");
    let signed = site.publish("webapp");
    let wider = altered(&site, &signed, &json!({"/reconcilers/0/spec/dependents/1": {"kind": "Secret"}}));
    site.refused(&["install", &wider, "--key=cosign.pub", "--yes"], "it is not signed");
    let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding"});
    for (edits, said) in [
        (json!({"/crds/0": binding}), "only a CustomResourceDefinition"),
        (json!({"/reconcilers/0/spec/plugin": {"assets": {"a": {"file": "../../etc/passwd"}}}}), "leads outside"),
    ] {
        site.refused(&["install", &altered(&site, &signed, &edits), "--yes"], said);
    }
    site.refused(&["install", &signed], "nothing was changed");
    site.refused(&["install", &signed, "--yes", "--endpoint=api=http://127.0.0.1:1"], "no endpoint api");
    site.refused(&["install", &signed, "--yes", "-n", "absent"], "there is no namespace absent");
    site.refused(&["upgrade", &signed, "--yes"], "no package named webapp");
    site.refused(&["uninstall", "webapp", "--yes"], "no package named webapp");

    // The host's rights are never used.
    user.add("ClusterRole/reader", "rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]");
    let subjects = "subjects: [{kind: User, name: reader}], roleRef: {kind: ClusterRole, name: reader}";
    user.add("ClusterRoleBinding/reader", &format!("{{{subjects}}}"));
    user.act_as(Some("reader"));
    site.refused(&["install", &signed, "--yes"], "User \"reader\" cannot patch");
    user.act_as(None);
    ["ClusterRole/reader", "ClusterRoleBinding/reader"].iter().for_each(|object| user.delete(object));

    let printed = user.ask(&["install", &signed, "-n", "$ns", "--dry-run", "-o", "yaml"]);
    let printed: Vec<Value> = serde_saphyr::from_str_multiple(&printed).unwrap();
    let kinds = Vec::from_iter(printed.iter().map(|object| object["kind"].text()));
    assert_eq!(kinds[0], "CustomResourceDefinition");
    assert!(kinds.contains(&"Role") && kinds.contains(&"Reconciler"), "{kinds:?}");
    assert_eq!(site.names(), before);

    let crd = edited(&documents("examples/webapp/crd.yaml")[0], &json!({"spec.names.shortNames": ["mine"]}));
    user.api.install(&edited(&crd, &json!({"spec.versions[name=v1].deprecated": true})));
    site.refused(&["install", &signed, "--yes"], "--force-conflicts takes those fields");

    // The host is down, so the wait fails, and the parents are freed without it.
    site.host.kill();
    let failed = user.trimtab(&["install", &signed, "--yes", "--force-conflicts", "--timeout=1s"]);
    assert!(
        failed.stderr.contains("partly installed") && failed.stderr.contains("a host to take up"),
        "{}",
        failed.stderr
    );
    user.add("WebApp/held", "{metadata.finalizers: [finalizer.trimtab.dev/webapp], spec.image: a}");
    site.refused(&["uninstall", "webapp", "--purge", "--yes"], "no host runs it");
    user.ask(&["uninstall", "webapp", "--yes"]);
    user.expect("WebApp/held", "metadata.finalizers: null");
    assert_eq!(site.names().len(), before.len() + 1);

    crate::operations::install::run_as_pod(&site.host);
    user.relay.inject(Fault::Fail, "reconcilers/webapp?fieldManager", 1000);
    assert!(user.trimtab(&["install", &signed, "--yes"]).stderr.contains("partly installed"));
    user.relay.disarm();
    user.ask(&["install", &signed, "--yes"]);
    user.expect_reason("WebApp/held", "Synced", &[]);
}
