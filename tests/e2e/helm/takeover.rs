//! A release that the real Helm has installed.

use super::{PARENT, copy_chart, expect_rest, helm, run, secret};
use crate::harness::{Api, World};

#[test]
fn a_release_is_taken_over_with_no_pod_restarted_and_helm_lets_go() {
    let world = World::on(Api::collecting());
    copy_chart(&world, "examples/helm/chart");
    helm(&world, "install web chart --no-hooks --set greeting=Hi").unwrap();
    helm(&world, "upgrade web chart --no-hooks --set greeting=Hi,replicas=2").unwrap();
    let pods = || ["web", "web-cache"].map(|name| world.get(&format!("Deployment/{name}"))["spec"].clone());
    let (before, password) = (pods(), secret(&world, "web"));

    run(&world, "{}");
    world.add(PARENT, "spec.replicas: 2");
    world.expect_reason(PARENT, "PluginError", &["not taken over while spec.greeting differs"]);
    world.set(PARENT, "spec.greeting: Hi");
    world.expect_reason(PARENT, "ObjectNotOwned", &["Secret/web"]);
    let records = ["Secret/sh.helm.release.v1.web.v1", "Secret/sh.helm.release.v1.web.v2"];
    for object in ["Secret/web", "Deployment/web", "Deployment/web-cache"].iter().chain(&records) {
        world.set(object, "metadata.annotations[\"trimtab.dev/adopt\"]: 'true'");
    }
    world.expect_reason(PARENT, "Synced", &[]);
    expect_rest(&world, "{}");
    assert_eq!((pods(), secret(&world, "web")), (before.clone(), password.clone()));
    world.expect("Job/", "items: []");

    assert!(helm(&world, "uninstall web").unwrap_err().contains("not found"));
    assert!(helm(&world, "upgrade --install web chart --no-hooks").is_err());
    assert_eq!(pods(), before);
    assert!(secret(&world, "sh.helm.release.v1.web.v2")["release"].is_string());

    std::fs::remove_file(world.path("chart/templates/hooks.yaml")).unwrap();
    world.await_log("swapped plugin", 1);
    world.set(PARENT, "spec.greeting: Hey");
    world.expect_reason(PARENT, "Synced", &[]);
    assert_eq!(secret(&world, "web")["PASSWORD"], password["PASSWORD"]);
    assert_ne!(pods()[0]["template"], before[0]["template"]);
}
