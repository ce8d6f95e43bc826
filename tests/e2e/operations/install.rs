//! The chart, the plain manifests and the archive.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_plan::{Object, ObjectId};
use trimtab_testbed::{Signal, cargo};

use super::await_probe;
use crate::harness::{Finish, Private, World, documents, edited, plugin, repository, require, yaml};

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.finish();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && !stderr.contains("PodSecurity"), "{stdout}{stderr}");
    stdout
}

pub fn helm(world: &World, verb: &str) -> Command {
    let mut helm = Command::new(trimtab_testbed::helm().unwrap());
    helm.args([verb, "trimtab"])
        .arg(repository("deploy/trimtab"))
        .args(["-n", &world.namespace, "--set=image=i:1"])
        .current_dir(world.path(""));
    helm.env("KUBECONFIG", world.api.plane.kubeconfig())
        .env("HELM_CACHE_HOME", world.path("helm"))
        .env("NO_PROXY", "127.0.0.1");
    helm
}

/// Runs the binary as the Deployment's pod would be: with its arguments, and its account's token.
pub fn run_as_pod(world: &World) {
    let arguments = prepare_pod(world, "Deployment/trimtab", "kubeconfig");
    world.spawn(&mut world.command(&Vec::from_iter(arguments.iter().map(String::as_str))));
}

/// Writes a kubeconfig for its account, and returns its arguments.
pub fn prepare_pod(world: &World, deployment: &str, kubeconfig: &str) -> Vec<String> {
    let deployment = world.get(deployment);
    let (pod, namespace) = (&deployment["spec"]["template"]["spec"], deployment.metadata()["namespace"].text());
    let token = world.api.plane.ask(&["create", "token", pod["serviceAccountName"].text(), "-n", namespace]).unwrap();
    let admin = yaml(&world.api.plane.ask(&["config", "view", "--flatten"]).unwrap());
    world.write(kubeconfig, edited(&admin, &json!({"users[name=admin].user.token": token.trim()})).to_string());
    let local = |argument: &Value| match argument.text().split_once("=:") {
        Some((flag, _)) => format!("{flag}=127.0.0.1:0"),
        None => argument.text().replace("/etc/trimtab/reconcilers/", ""),
    };
    pod["containers"][0]["args"].items().iter().map(local).collect()
}

fn stop(world: &World) {
    world.signal(Signal::TERM);
    assert_eq!(world.exit_code(), Some(0));
    world.kill();
}

/// Stores the Reconciler's RBAC, which it returns, and the example's objects.
fn prepare_webapp(world: &World, reconciler: &Value) -> Vec<Value> {
    world.api.install(&documents("examples/webapp/crd.yaml")[0]);
    world.configure(std::slice::from_ref(reconciler));
    let rbac = world.rbac(&["-f", "reconciler.yaml", "-n", "$ns"]);
    rbac.iter().chain(&documents("examples/webapp/parent.yaml")).for_each(|object| drop(world.create(object)));
    rbac
}

#[test]
fn the_chart_runs_the_example_with_least_rights_and_each_rule_is_missed() {
    let cluster = Private::start(&[]);
    let world = World::on(cluster.0);
    world.set("Namespace/$ns", "metadata.labels: {pod-security.kubernetes.io/enforce: restricted}");
    succeed(&mut helm(&world, "install"));
    let template = world.get("Deployment/trimtab")["spec"]["template"].clone();
    world.add("Pod/admitted", &json!({"spec": template["spec"]}).to_string());

    world.add(
        "ConfigMap/module",
        &json!({"binaryData": {"m": STANDARD.encode(std::fs::read(plugin("webapp")).unwrap())}}).to_string(),
    );
    let example = documents("examples/webapp/reconciler.yaml").remove(0);
    let reconciler = edited(&example, &world.yaml("spec.plugin: {configMap: {namespace: $ns, name: module, key: m}}"));
    // Read from the file, the module is known to need no finalizer.
    let mut rbac = prepare_webapp(&world, &edited(&example, &json!({"spec.plugin.file": plugin("webapp")})));
    world.create(&reconciler);
    run_as_pod(&world);
    world.expect_state("webapp", "PluginUnavailable", &["cannot get resource \"configmaps\""]);
    world.configure(&[reconciler]);
    let for_source = world
        .rbac(&["-f", "reconciler.yaml", "-n", "$ns"])
        .into_iter()
        .filter(|object| object["kind"] != "ClusterRole");
    for_source.for_each(|object| drop(world.create(&object)));
    world.expect_reason("WebApp/shop", "Synced", &[]);
    world.expect_state("webapp", "Running", &[]);

    let count = |collection: &str| world.get(collection)["items"].items().len();
    world.until(|| require(count("ControllerRevision/") > 0, || "the module is not kept".into()));
    assert!(count("Lease/default/") > 0);

    let account = format!("--as=system:serviceaccount:{}:trimtab", world.namespace);
    let may = |verb: &str, resource: &str, subresource: &str| {
        world.api.plane.ask(&["auth", "can-i", verb, resource, "--subresource", subresource, "-A", &account]).is_ok()
    };
    assert!(!may("get", "secrets", "") && !may("create", "clusterrolebindings", "") && !may("delete", "webapps", ""));
    // For a teardown in order.
    assert!(may("patch", "webapps", ""));
    rbac.extend([world.get("ClusterRole/$ns:trimtab-host")]);
    for role in rbac {
        let (name, rules) = (format!("ClusterRole/{}", role.metadata()["name"].text()), role["rules"].items());
        // Only a strict server asks for the right to finalizers.
        for rule in rules.iter().filter(|rule| !rule["resources"][0].text().ends_with("/finalizers")) {
            stop(&world);
            world.set_as(
                "someone",
                &name,
                &json!({"rules": Vec::from_iter(rules.iter().filter(|other| *other != rule))}),
            );
            let (verb, resource) = (rule["verbs"][0].text(), rule["resources"][0].text());
            let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            world.until(|| require(!may(verb, plural, subresource), || format!("it may still {verb} {resource}")));
            world.set(
                "Reconciler/webapp",
                &format!(
                    "spec.concurrency: {}",
                    1 + world.get("Reconciler/webapp").metadata()["generation"].as_u64().unwrap()
                ),
            );
            run_as_pod(&world);
            if plural == "reconcilers" {
                world.await_log(&format!("resource \"{resource}\""), 1);
            } else {
                let reason =
                    if rule["verbs"].items().contains(&"watch".into()) { "WatchFailed" } else { "PermissionMissing" };
                world.expect_state("webapp", reason, &[&format!("{verb} {resource}")]);
            }
            world.set_as("someone", &name, &json!({"rules": rules}));
            world.expect_state("webapp", "Running", &[]);
        }
    }
    stop(&world);
    let role = world.get("Role/$ns:trimtab-host");
    world.set_as("someone", "Role/$ns:trimtab-host", &json!({"rules": role["rules"].items()[1..]}));
    let may_keep = ["auth", "can-i", "list", "controllerrevisions", "-n", &world.namespace, &account];
    world.until(|| require(world.api.plane.ask(&may_keep).is_err(), String::new));
    run_as_pod(&world);
    world.expect_state("webapp", "Running", &["not kept in $ns", "cannot list resource \"controllerrevisions\""]);
    stop(&world);
    world.delete("Role/$ns:trimtab-host");
    world.until(|| {
        require(
            world.api.plane.ask(&["auth", "can-i", "get", "leases", "-n", &world.namespace, &account]).is_err(),
            String::new,
        )
    });
    run_as_pod(&world);
    await_probe(&world, "/readyz", "cannot use the Lease");
}

#[test]
fn with_its_reconcilers_in_the_values_it_needs_no_right_outside_its_namespace() {
    let world = World::new();
    let edits = json!({"spec.plugin.file": plugin("webapp"), "spec.resource.namespaces": [world.namespace]});
    let reconciler = edited(&documents("examples/webapp/reconciler.yaml")[0], &edits);
    world.write("values.yaml", json!({"reconcilers": [reconciler]}).to_string());
    assert!(succeed(helm(&world, "template").args(["-f", "values.yaml"])).contains("ValidatingAdmissionPolicyBinding"));
    world.write("values.yaml", json!({"reconcilers": [reconciler], "retentionPolicy": false}).to_string());
    succeed(helm(&world, "install").args(["-f", "values.yaml"]));
    let mut objects: Vec<Value> =
        serde_saphyr::from_str_multiple(&succeed(helm(&world, "template").args(["-f", "values.yaml"]))).unwrap();
    objects.extend(prepare_webapp(&world, &reconciler));
    assert!(objects.iter().all(|object| object.metadata()["namespace"] == world.namespace), "{objects:?}");

    world.write("reconcilers.yaml", world.get("ConfigMap/trimtab-reconcilers")["data"]["reconcilers.yaml"].text());
    run_as_pod(&world);
    world.expect_reason("WebApp/shop", "Synced", &[]);
    assert_eq!(world.times_logged("ERROR"), 0);

    // Another release would meet it wherever both have parents.
    let wider = edited(&reconciler, &world.yaml("spec.resource.namespaces: [$ns, $ns-other]"));
    world.write("values.yaml", json!({"reconcilers": [wider]}).to_string());
    succeed(helm(&world, "upgrade").args(["-f", "values.yaml"]));
    assert_eq!(world.get("Role/$ns-other/$ns:trimtab-host")["rules"][0]["resources"], json!(["leases"]));
}

#[test]
fn the_chart_and_the_plain_manifests_are_the_same() {
    let world = World::new();
    let sorted = |mut objects: Vec<Value>| {
        objects.retain(|object| object["kind"] != "Namespace");
        let kept = objects.iter_mut().filter(|object| object["kind"] == "CustomResourceDefinition");
        kept.for_each(|crd| *crd = edited(crd, &json!({"metadata.annotations": null})));
        objects.sort_by_key(ObjectId::of);
        objects
    };
    let variants = [
        (vec![], vec!["--image=i:1"]),
        (
            vec!["--set=webhooks=true,preview=CanaryRollout,image=i:2"],
            vec!["--webhooks", "--preview=CanaryRollout", "--image=i:2"],
        ),
        (vec!["--set=webhooks=true,certManager=true"], vec!["--webhooks", "--cert-manager", "--image=i:1"]),
    ];
    for (values, flags) in variants {
        let chart = sorted(serde_saphyr::from_str_multiple(&succeed(helm(&world, "template").args(values))).unwrap());
        let plain = sorted(world.manifests(&[&["--install", "-n", "$ns"], &flags[..]].concat()));
        assert_eq!(chart.len(), plain.len());
        if !flags.contains(&"--cert-manager") {
            let own = world
                .ask(&[&["install", "--host", "--host-namespace=$ns", "--dry-run", "-oyaml"], &flags[..]].concat());
            assert_eq!(sorted(serde_saphyr::from_str_multiple(&own).unwrap()), plain);
        }
        let advice = "crd.json and retention.json are .items[0] and .items[1].spec of `trimtab manifests -o json`";
        chart.iter().zip(plain).for_each(|(chart, plain)| assert_eq!(*chart, plain, "{advice}"));
    }
    let monitored = succeed(helm(&world, "template").arg("--set=shards=2,monitoring=true"));
    assert!(monitored.contains("--shard=1/2") && monitored.contains("trimtab_parents"));
    assert!(!helm(&world, "template").arg("--set=replica=1").finish().status.success());
}

#[test]
fn the_chart_needs_an_image_and_leaves_the_user_to_the_cluster() {
    let world = World::new();
    let refused = helm(&world, "template").arg("--set=image=").finish();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("set image"));
    assert!(world.trimtab(&["manifests", "--install"]).stderr.contains("--image"));

    let made = |kind: &str, flags: &[&str]| {
        let objects: Vec<Value> =
            serde_saphyr::from_str_multiple(&succeed(helm(&world, "template").args(flags))).unwrap();
        Vec::from_iter(objects.into_iter().filter(|object| object["kind"] == kind))
    };
    let pod = |flags: &[&str]| made("Deployment", flags)[0]["spec"]["template"]["spec"].clone();
    let no_ids = yaml("{runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}");
    assert_eq!(pod(&[])["securityContext"], no_ids);
    let lasting = "--set=cacheVolume.persistentVolumeClaim.claimName=c";
    assert_eq!(pod(&[lasting, "--api-versions=security.openshift.io/v1"])["securityContext"], no_ids);
    assert_eq!(pod(&[lasting, "--set=podSecurityContext.fsGroup=7"])["securityContext"]["fsGroup"], 7);
    let with_claim = pod(&[lasting]);
    assert_eq!(with_claim["securityContext"]["fsGroup"], 65532);
    assert_eq!(with_claim["volumes"], yaml("[{name: cache, persistentVolumeClaim: {claimName: c}}]"));

    let selectors =
        |kind| Vec::from_iter(made(kind, &["--set=shards=2"]).iter().map(|one| one["spec"]["selector"].clone()));
    assert_eq!(selectors("PodDisruptionBudget"), selectors("Deployment"));
}

#[test]
fn the_archive_runs_its_example_outside_the_checkout() {
    let world = World::new();
    plugin("webapp");
    let archive = succeed(
        cargo()
            .unwrap()
            .args(["xtask", "dist", "--host", env!("CARGO_BIN_EXE_trimtab"), "--to"])
            .arg(world.path("dist")),
    );
    let script = r#"(cd dist && sha256sum -c SHA256SUMS) && tar -xf "$0" --strip-components=1 && sha256sum --quiet -c SHA256SUMS \
        && ls bin/kubectl-trimtab completions/_trimtab deploy/trimtab/Chart.yaml plugins/database.wasm"#;
    succeed(Command::new("sh").args(["-c", script, archive.trim()]).current_dir(world.path("")));

    let file = "examples/webapp/reconciler.yaml";
    let reconciler = yaml(&std::fs::read_to_string(world.path(file)).unwrap());
    world.write(file, edited(&reconciler, &world.yaml("spec.resource.namespaces: [$ns]")).to_string());
    let mut host = Command::new(world.path("bin/trimtab"));
    host.envs(world.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    world.spawn(host.args(["run", "-f", file]).current_dir(world.path("")));
    world
        .api
        .plane
        .ask(&["apply", "-n", &world.namespace, "-f", world.path("examples/webapp/parent.yaml").to_str().unwrap()])
        .unwrap();
    world.expect_reason("WebApp/shop", "Synced", &[]);
}
