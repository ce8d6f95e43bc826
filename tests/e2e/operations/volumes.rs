//! The cache on the volumes that clusters give it.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use crate::harness::{World, handmade};

fn with_module() -> World {
    let world = World::new();
    world.write("plugin.wasm", handmade("{}", ""));
    world.configure(&[world.reconciler("bundle", "plugin.file: plugin.wasm")]);
    world
}

/// Starts the host as the image would, with no /tmp, and waits until the module runs.
fn start(world: &World, host: &mut Command) {
    let times = world.times_logged("running plugin");
    world.spawn(host.env("TRIMTAB_CACHE_DIR", world.path("volume")).env("TMPDIR", world.path("absent")));
    world.await_log("running plugin", times + 1);
    world.signal(trimtab_testbed::Signal::TERM);
    assert_eq!(world.exit_code(), Some(0));
}

#[test]
fn a_cache_lasts_through_an_fs_group_but_only_in_a_pod() {
    let (world, run) = (with_module(), ["run", "-f", "reconciler.yaml"]);
    let folder = world.path("volume/modules");
    start(&world, &mut world.command(&run));
    let files = || fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let compiled = files().find(|file| file.extension().is_some_and(|ending| ending == "cwasm")).unwrap();
    // Held open, so that no later file gets its number.
    let first = fs::File::open(&compiled).unwrap();
    for is_pod in [true, false] {
        // What the kubelet does at each mount.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o2770)).unwrap();
        files().for_each(|file| fs::set_permissions(file, fs::Permissions::from_mode(0o660)).unwrap());
        let mut host = world.command(&run);
        host.env_remove("KUBERNETES_SERVICE_HOST").envs(is_pod.then_some(("KUBERNETES_SERVICE_HOST", "127.0.0.1")));
        start(&world, &mut host);
        assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
        assert_eq!(compiled.metadata().unwrap().ino() == first.metadata().unwrap().ino(), is_pod);
    }
    assert_eq!(world.times_logged("cannot cache"), 0);

    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    start(&world, &mut world.command(&run));
    assert_eq!(world.times_logged("using a temporary folder instead"), 1);
}

#[test]
fn a_cache_on_a_noexec_mount_stops_no_plugin() {
    let world = with_module();
    let script = r#"mkdir volume && mount -t tmpfs -o noexec,mode=700 none volume && exec "$0" run -f reconciler.yaml"#;
    let mut host = Command::new("unshare");
    host.args(["--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_trimtab")]);
    host.envs(world.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    start(&world, host.current_dir(world.path("")));
    assert_eq!(world.times_logged("cannot cache"), 0);
}
