//! `trimtab dev`, and the tutorial.

use std::process::Command;

use super::{edit, equip};
use crate::harness::{Finish, World, repository};

#[test]
fn a_compile_error_keeps_the_last_plugin_and_an_exception_reaches_the_parent() {
    let world = World::new();
    world.ask(&["plugin", "new", "live", "--lang", "python"]);
    world.spawn(equip(&mut world.command(&["dev", "live", "--context", "test"])));
    world.await_log_patiently("Live $ns/sample: Synced in", 1);
    world.await_log("ms: created ConfigMap/sample, wrote the status", 1);

    edit(&world, "live/plugin.py", "    return [", "    return [[");
    world.await_log_patiently("the last good plugin runs on", 1);
    assert!(world.log().contains("SyntaxError"));
    edit(&world, "live/parent.yaml", "world", "again");
    world.expect("ConfigMap/sample", "data.greeting: Hello, again!");

    edit(&world, "live/plugin.py", "    return [[", "    parent.raw['nothing']\n    return [");
    world.await_log_patiently("swapped plugin", 1);
    world.expect_reason("Live/sample", "PluginError", &["KeyError: 'nothing' (plugin.py:21)"]);
    world.signal(trimtab_testbed::Signal::INT);
    assert_eq!(world.exit_code(), Some(0));
}

#[test]
fn the_tutorial_does_what_it_says() {
    let world = World::new();
    let page = std::fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    // The built binary stands in for the installed one, and the background for a second terminal.
    let script: String = blocks.filter(|block| !block.contains("cargo install")).collect();
    let background =
        "trimtab dev & dev=$!; trap 'kill $dev' EXIT\nuntil [ -f .trimtab/env ]; do kill -0 $dev; sleep 0.1; done\n";
    let script = script.replace("trimtab dev\n", background);
    let script = format!(
        "PATH=${{0%/*}}:$PATH\n{script}trap - EXIT; kill -INT $dev; wait $dev; test ! -e .trimtab/env; echo the end"
    );

    trimtab_testbed::programs().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &script, env!("CARGO_BIN_EXE_trimtab")]).current_dir(world.path(""));
    shell.envs(world.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    world.spawn(equip(&mut shell));
    world.await_log_patiently("the end", 1);
    assert_eq!(world.times_logged("removed; its dependents stay"), 0, "an exit is not a removal");
    let shown = page.split("```text\n").skip(1).filter_map(|rest| rest.split("```").next()).flat_map(str::lines);
    // Times and digests differ from run to run.
    for part in shown.flat_map(|line| line.split('…')) {
        assert!(world.log().contains(part), "nothing printed {part:?}");
    }
}

#[test]
fn dev_fetches_its_control_plane_and_runs_pods_where_kwok_is() {
    let world = World::new();
    world.ask(&["plugin", "new", "pods"]);
    std::fs::create_dir(world.path("pods/samples")).unwrap();
    let pod = "{metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}";
    let spec = format!("{{selector: {{matchLabels: {{a: b}}}}, template: {pod}}}");
    world.write(
        "pods/samples/app.yaml",
        format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: app}}, spec: {spec}}}"),
    );

    // This one links what the tests have installed, since they reach no registry.
    let installed = trimtab_testbed::kubernetes_folder().unwrap();
    let link = format!(
        "#!/bin/sh\nwhile [ $1 != --prefix ]; do shift; done\nmkdir -p $2 && ln -s '{}' $2/bin\n",
        installed.display()
    );
    std::fs::create_dir(world.path("bin")).unwrap();
    world.write("bin/micromamba", link);
    std::fs::set_permissions(world.path("bin/micromamba"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    std::os::unix::fs::symlink(trimtab_testbed::kwok().unwrap(), world.path("bin/kwok")).unwrap();
    let mut dev = world.command(&["dev", "pods", "--fetch"]);
    let path = equip(&mut dev).get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().display().to_string();
    dev.env("PATH", format!("{}:{path}", world.path("bin").display())).env("XDG_CACHE_HOME", world.path("cache"));
    world.spawn(dev.env_remove("KUBEBUILDER_ASSETS"));
    world.await_log_patiently("Pods default/sample: Synced in", 1);
    ["fetching a control plane", "compiling with cargo", "built in "]
        .iter()
        .for_each(|words| world.await_log(words, 1));
    let mut wait = Command::new("sh");
    let waited = wait.args([
        "-c",
        ". pods/.trimtab/env && kubectl --cache-dir cache wait --for=condition=Available deployment/app --timeout=120s",
    ]);
    assert!(waited.current_dir(world.path("")).finish().status.success());
    world.signal(trimtab_testbed::Signal::INT);
    assert_eq!(world.exit_code(), Some(0));
    assert_eq!(world.times_logged("cannot reach the API server"), 0, "the host stops before its cluster");
}
