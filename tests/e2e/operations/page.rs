//! The commands of the operations page, with the host's pod played by the image's files in a chroot.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;
use trimtab_plan::Object;
use trimtab_testbed::{Process, cargo, programs, registry_tool};

use super::await_probe;
use super::install::{prepare_pod, succeed};
use crate::harness::{Private, Registry, World, patiently, plugin, repository, yaml};

/// The outer namespace may mount, and the inner one has only the image's user.
const POD: &str = r#"mkdir root/proc root/dev && mount --rbind /proc root/proc && mount --rbind /dev root/dev &&
    exec unshare --user --map-user=65532 --map-group=65532 --root=root "$@""#;

const AGREES: &str = r#"trimtab() { command trimtab "$@" <<< y; }"#;

#[test]
fn its_commands_lead_from_an_empty_cluster_to_a_running_operator_and_back() {
    let cluster = Private::start(&[]);
    let world = World::on(cluster.0);
    let (registry, binary) = (Registry::start(&world), env!("CARGO_BIN_EXE_trimtab"));
    let page = std::fs::read_to_string(repository("docs/operations.md")).unwrap();
    let blocks = Vec::from_iter(page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0));
    let script = blocks.concat().replace("registry.example", &registry.address);

    std::fs::create_dir_all(world.path("bin")).unwrap();
    for (target, name) in [
        (binary.into(), "trimtab"),
        (programs().unwrap().kubectl, "kubectl"),
        (trimtab_testbed::helm().unwrap(), "helm"),
    ] {
        symlink::<std::path::PathBuf, _>(target, world.path(&format!("bin/{name}"))).unwrap();
    }
    plugin("webapp");
    ["examples", "deploy"].iter().for_each(|name| symlink(repository(name), world.path(name)).unwrap());
    // A release build would take a quarter of an hour.
    let cargo = cargo().unwrap();
    let xtask =
        format!("cargo() {{ (cd {:?} && {:?} \"$@\" --host {binary:?}); }}", repository(""), cargo.get_program());
    let mut shell = Command::new("bash");
    shell.args(["-euxo", "pipefail", "-c", &format!("{xtask}\n{AGREES}\n{script}")]).current_dir(world.path(""));
    for (name, value) in cargo.get_envs().chain(world.command(&[]).get_envs()) {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.env("PATH", format!("{}:{}", world.path("bin").display(), std::env::var("PATH").unwrap()));
    shell.env("KUBECONFIG", world.api.plane.kubeconfig()).env("HELM_CACHE_HOME", world.path("helm"));
    let mut user = Process::spawn(&mut shell, &world.path("user.log")).unwrap();

    let deployment = "Deployment/trimtab-system/trimtab";
    let live = patiently(|| {
        assert!(user.exited().unwrap().is_none(), "{}", user.log());
        world.check(deployment, &json!({}))
    });
    let image = live["spec"]["template"]["spec"]["containers"][0]["image"].text();
    let config = yaml(&world.tool("crane", &format!("config {image}")))["config"].take();
    assert_eq!(config["User"], "65532:65532");
    let unpack = r#"mkdir root && "$0" export "$1" - | tar -xv --no-same-owner --numeric-owner -v -C root"#;
    let files = succeed(
        Command::new("sh")
            .args(["-c", unpack])
            .arg(registry_tool("crane").unwrap())
            .arg(image)
            .current_dir(world.path("")),
    );
    assert!(files.lines().all(|line| line.contains("65532/65532") == line.contains("var/cache/trimtab")), "{files}");
    let arguments = prepare_pod(&world, deployment, "root/kubeconfig");
    let mut pod = Command::new("unshare");
    pod.args(["--user", "--map-root-user", "--mount", "sh", "-c", POD, "pod"]).current_dir(world.path(""));
    pod.arg("/bin/trimtab").args(arguments).arg("--kubeconfig=/kubeconfig");
    let variables = config["Env"].items().iter().filter_map(|entry| entry.text().split_once('='));
    world.spawn(pod.env_clear().envs(variables).env("PATH", "/bin:/usr/bin"));
    await_probe(&world, "/readyz", "200 OK");
    let status = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2});
    world.api.must("PATCH", &format!("{}/status", world.url(deployment)), &json!({"status": status}));

    let ended = patiently(|| user.exited().unwrap().ok_or_else(|| user.log()));
    assert!(ended.success(), "{}", user.log());
    for words in ["webapp runs", "WebApp/shop: Synced", "─Deployment/shop", "webapp is uninstalled"] {
        assert!(user.log().contains(words), "{words}: {}", user.log());
    }
    assert!(
        world.log().contains("created Deployment/shop") && !world.log().contains("temporary folder"),
        "{}",
        world.log()
    );
}
