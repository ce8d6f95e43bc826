//! Hooks, and a release's whole life.

use serde_json::{Value, json};
use trimtab_plan::Object;

use super::{PARENT, READY, copy_chart, expect_rest, module, reconciler, run, secret, write_chart};
use crate::harness::{Api, Private, World, read, require};

const PARENTS: usize = 20;

fn job(name: &str, events: &str, weight: i32, more: &str) -> String {
    format!(
        "---\napiVersion: batch/v1\nkind: Job\nmetadata:\n  name: {name}\n  annotations: {{helm.sh/hook: '{events}', \
         helm.sh/hook-weight: '{weight}', {more}}}\nspec:\n  ttlSecondsAfterFinished: 0\n  template: {{spec: \
         {{restartPolicy: Never, containers: [{{name: c, image: i}}]}}}}\n"
    )
}

/// Waits for the one Job that has not ended, and ends it.
#[track_caller]
fn end(world: &World, name: &str, condition: &str) {
    world.until(|| {
        let jobs = world.get("Job/");
        let open = jobs["items"].items().iter().filter(|job| job["status"]["conditions"].is_null());
        let open = Vec::from_iter(open.map(|job| job.metadata()["name"].text()));
        assert!(open.iter().all(|open| *open == name), "{open:?} in place of {name}");
        require(!open.is_empty(), || format!("{name} does not start"))
    });
    let (now, is_complete) = (format!("{:.0}", jiff::Timestamp::now()), condition == "Complete");
    let conditions = [if is_complete { "SuccessCriteriaMet" } else { "FailureTarget" }, condition];
    let conditions = conditions.map(|kind| json!({"type": kind, "status": "True", "reason": "Test"}));
    let status = json!({"startTime": now, "completionTime": is_complete.then_some(&now), "conditions": conditions});
    world.api.must("PATCH", &format!("{}/status", world.url(&format!("Job/{name}"))), &json!({"status": status}));
}

fn creations(world: &World, words: &str) -> usize {
    world.log().lines().filter(|line| line.contains("created Job/") && line.contains(words)).count()
}

#[test]
fn hooks_run_in_order_once_each_and_a_failed_one_shows() {
    let world = World::on(Api::collecting());
    let hooks = [
        job("second", "pre-install,pre-upgrade,post-upgrade", 1, ""),
        job("first", "pre-install", -1, "helm.sh/hook-delete-policy: hook-succeeded"),
        job("after", "post-install", 0, ""),
        job("goodbye", "pre-delete", 0, ""),
        job("sweep", "post-delete", 0, ""),
        job("check", "test", 0, ""),
        "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: hooks, annotations: \
         {helm.sh/hook: pre-install, helm.sh/hook-weight: '-5', helm.sh/hook-delete-policy: hook-succeeded}}}"
            .into(),
    ];
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {a: '{{ .Values.a }} {{ .Release.IsInstall }}'}}";
    write_chart(&world, "1.0.0", &[("hooks.yaml", &hooks.concat()), ("settings.yaml", settings)]);
    run(&world, "{}");
    world.add(PARENT, "spec.a: 1");
    world.expect("ServiceAccount/hooks", "{}");
    end(&world, "first", "Complete");
    end(&world, "second", "Failed");
    world.expect_reason(PARENT, "DependentFailed", &["Job/second"]);
    assert!(world.get("ConfigMap/web").is_null());

    // An edit goes on with the install, and a restart repeats nothing.
    world.set(PARENT, "spec.a: 2");
    world.await_log("created Job/second", 2);
    world.start();
    end(&world, "second", "Complete");
    end(&world, "after", "Complete");
    world.expect(PARENT, READY);
    world.expect("ConfigMap/web", "data.a: 2 true");
    ["Job/first", "Job/second", "Job/after", "ServiceAccount/hooks"]
        .iter()
        .for_each(|one| drop(world.expect(one, "null")));
    expect_rest(&world, "{}");

    world.set(PARENT, "spec.a: 3");
    world.expect_reason(PARENT, "Waiting", &["Job/second"]);
    world.expect("ConfigMap/web", "data.a: 2 true");
    end(&world, "second", "Complete");
    world.expect("ConfigMap/web", "data.a: 3 false");
    end(&world, "second", "Complete");
    world.expect(PARENT, READY);

    world.delete(PARENT);
    world.expect("Job/goodbye", "{}");
    assert!(!world.get("ConfigMap/web").is_null());
    end(&world, "goodbye", "Complete");
    world.expect("Job/sweep", "{}");
    assert!(world.get("ConfigMap/web").is_null());
    end(&world, "sweep", "Complete");
    world.expect(PARENT, "null");
    let counts =
        ["first", "second", "after", "goodbye", "sweep", "check"].map(|name| creations(&world, &format!("Job/{name}")));
    assert_eq!(counts, [1, 4, 1, 1, 1, 0]);
}

#[test]
fn delete_hooks_run_in_the_foreground_too_and_not_for_what_is_kept() {
    let cluster = Private::start(&[]);
    let world = World::on(cluster.0);
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}}";
    write_chart(&world, "1.0.0", &[("hook.yaml", &job("goodbye", "pre-delete", 0, "")), ("settings.yaml", settings)]);
    run(&world, "{}");
    for policy in ["Orphan", "Foreground"] {
        let name = policy.to_lowercase();
        let parent = format!("Shop/{name}");
        world.add(&parent, "spec: {}");
        world.expect(&parent, READY);
        world.api.must("DELETE", &format!("{}?propagationPolicy={policy}", world.url(&parent)), &Value::Null);
        if policy == "Foreground" {
            end(&world, "goodbye", "Complete");
        }
        world.expect(&parent, "null");
        assert_eq!(world.get(&format!("ConfigMap/{name}")).is_null(), policy == "Foreground");
    }
    assert_eq!(creations(&world, "goodbye"), 1);

    // No Job can be made in a namespace that goes.
    world.add(PARENT, "spec: {}");
    world.expect(PARENT, READY);
    world.delete("Namespace/$ns");
    world.expect(PARENT, "null");
}

#[test]
fn twenty_releases_install_upgrade_in_waves_roll_back_and_uninstall() {
    let cluster = Private::with_pods();
    let world = World::on(cluster.0);
    copy_chart(&world, "examples/helm/chart");
    std::fs::copy(module(&world), world.path("helm.wasm")).unwrap();
    world.store(&reconciler(&world, "spec.plugin.file: helm.wasm"));
    world.start_in_cluster(&["--plugin-dir=.", "--log-level=debug"]);
    let names = Vec::from_iter((0..PARENTS).map(|number| format!("web{number}")));
    names.iter().for_each(|name| world.add(&format!("Shop/{name}"), "spec: {}"));
    let all_have = |version: &str| {
        for name in &names {
            let image = format!("'spec.template.spec.containers[name=shop].image': 'example.com/shop:{version}'");
            world.expect(&format!("Deployment/{name}"), &image);
            world.expect(&format!("Shop/{name}"), READY);
        }
    };
    all_have("1");
    let passwords = || Vec::from_iter(names.iter().map(|name| secret(&world, name)));
    let first = passwords();
    let offer = |version: &str| {
        let text = std::fs::read_to_string(world.path("chart/Chart.yaml")).unwrap();
        let lines = text
            .lines()
            .map(|line| if line.starts_with("appVersion") { format!("appVersion: '{version}'") } else { line.into() });
        world.write("Chart.yaml", Vec::from_iter(lines).join("\n"));
        std::fs::rename(world.path("Chart.yaml"), world.path("chart/Chart.yaml")).unwrap();
    };

    offer("2");
    world.expect_state("$ns", "RollingOut", &["wave 2"]);
    all_have("2");
    world.expect_state("$ns", "Running", &[]);
    assert_eq!([creations(&world, "-migrate"), creations(&world, "-announce")], [2 * PARENTS, PARENTS]);

    world.set("Reconciler/$ns", "spec.rollout.deadline: 15s");
    world.expect_state("$ns", "Running", &[]);
    offer("broken");
    world.expect_state("$ns", "RolledBack", &["wave 1 was not ready"]);
    all_have("2");
    let deployments = world.get("Deployment/");
    let changed = deployments["items"].items().iter().filter(|one| read(one, "metadata.generation").as_u64() > Some(2));
    assert!(changed.count() <= 1 && passwords() == first);

    offer("2");
    world.expect_state("$ns", "Running", &[]);
    world.expect("Job/", "items: []");
    world.kill();
    world.relay.take_writes();
    world.start_in_cluster(&["--plugin-dir=.", "--log-level=debug"]);
    world.until(|| require(world.metric("reconciles_total", "Synced") >= PARENTS as f64, || "not all yet".into()));
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    names.iter().for_each(|name| world.delete(&format!("Shop/{name}")));
    ["Shop/", "Deployment/", "Secret/", "Job/"].iter().for_each(|kind| drop(world.expect(kind, "items: []")));
    assert_eq!(creations(&world, "-back-up"), PARENTS);
}

#[test]
fn a_recorded_release_stays_at_rest_without_its_password() {
    let world = World::on(Api::collecting());
    copy_chart(&world, "examples/helm/chart");
    run(&world, "{}");
    world.add(PARENT, "spec: {}");
    ["web-migrate", "web-announce"].iter().for_each(|name| end(&world, name, "Complete"));
    world.expect("Job/web-announce", "null");
    world.expect_reason(PARENT, "Synced", &[]);
    world.kill();

    let recorded = world.trimtab(&["record", PARENT, "-f", "reconciler.yaml", "--to", "case"]);
    assert!(recorded.code == 0 && !recorded.stderr.contains("differs"), "{}", recorded.stderr);
    let [input, expected] =
        ["input", "expected"].map(|name| std::fs::read_to_string(world.path(&format!("case/{name}.yaml"))).unwrap());
    assert!(expected.contains("leave: Deployment") && !expected.contains("create:"), "{expected}");
    assert!(!(input + &expected).contains(world.get("Secret/web")["data"]["PASSWORD"].text()));
}
