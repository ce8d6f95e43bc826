//! Hosts and their parents under seeded faults. `cargo xtask soak` runs the long form.

mod fleet;

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::json;
use trimtab_contract::digest;
use trimtab_testbed::Signal;

use self::fleet::{Fleet, is_of_fleet};
use crate::harness::{Fault, Monitors, Private, World, documents, eventually, plugin, probe_version, require};
use crate::loss::{EPISODES, Ledger, Scene, config_map, configure};

const FEWEST_FAULTS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blow {
    Kill,
    Freeze,
    RestartServer,
    RestoreEtcd,
    CutOneWatch,
    Stall,
    /// To this version of the probe, and back.
    Swap(char),
    Request(Fault),
    /// By its place in `EPISODES`.
    Episode(usize),
}

struct Stage<'s> {
    cluster: &'s Private,
    scene: Scene<'s>,
    fleet: &'s Mutex<Fleet>,
    /// Has no right to Leases. The others list afresh after a restore anyway, since they lose theirs.
    loner: &'s World,
}

#[test]
fn nothing_is_lost_leaked_or_clobbered_through_faults() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (faults, seed) = (setting("SOAK_FAULTS", FEWEST_FAULTS), setting("SOAK_SEED", 1) as u64);
    let cluster = Private::start(&[]);
    let crds = ["tests/cases/crds.yaml", "tests/cases/open-crds.yaml", "examples/rest-api/crd.yaml"];
    crds.into_iter().flat_map(documents).for_each(|crd| cluster.0.install(&crd));
    cluster.0.plane.restart_controllers().unwrap();
    let (first, monitors, ledger) = (World::on(cluster.0), Monitors::start(), Ledger::default());
    configure(&first, &monitors);
    swap_from_a_copy(&first);
    let hosts = [first.twin(), first];
    hosts.iter().for_each(|host| host.write("bundle.wasm", std::fs::read(plugin("bundle")).unwrap()));
    let fleet = Mutex::new(Fleet::create(cluster.0, &hosts[0].namespace, setting("SOAK_PARENTS", 200)));
    let flags = &["--leader-elect", "--lease-duration=4s"];
    let scene = Scene { hosts: &hosts, flags, monitors: &monitors, ledger: &ledger, name: String::new() };
    let loner = World::on(cluster.0);
    loner.add("Role/loner", "rules: [{apiGroups: ['', examples.trimtab.dev], resources: ['*'], verbs: ['*']}]");
    loner.add("RoleBinding/loner", "{roleRef: {kind: Role, name: loner}, subjects: [{kind: User, name: loner}]}");
    loner.act_as(Some("loner"));
    loner.run("bundle", "{}");
    loner.add("Bundle/alone", "spec.objects: []");
    let stage = Stage { cluster: &cluster, scene, fleet: &fleet, loner: &loner };
    stage.scene.start_hosts();
    stage.converge();

    let mut random = fastrand::Rng::with_seed(seed);
    let blows = schedule(faults, &mut random);
    // Only the first half has kills, so that the second can show whether memory grows.
    let memory = [0..faults / 2, faults / 2..faults * 3 / 4, faults * 3 / 4..faults].map(|numbers| {
        let mut edits = random.fork();
        std::thread::scope(|scope| {
            let striker = scope.spawn(|| numbers.for_each(|number| stage.strike(number, blows[number], &mut random)));
            while !striker.is_finished() {
                fleet.lock().change(&mut edits);
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        stage.converge();
        hosts.iter().map(|host| host.metric("process_resident_memory_bytes", "") / 1048576.0).fold(0.0, f64::max)
    });

    let (fleet, writes) = (fleet.lock(), Vec::from_iter(hosts.iter().flat_map(|host| host.relay.take_writes())));
    let deleted =
        writes.iter().filter(|write| write.starts_with("DELETE")).map(|write| write.rsplit('/').next().unwrap());
    let deleted = Vec::from_iter(deleted.filter(|name| is_of_fleet(name)));
    let was_gone = |name: &str| fleet.undone.contains(name) && !hosts.iter().any(|host| host.relay.has_removed(name));
    let unretired = deleted.iter().copied().filter(|name| !fleet.retired.contains(*name));
    let (futile, wrongful): (Vec<_>, Vec<_>) = unretired.partition(|name| was_gone(name));
    assert!(wrongful.is_empty() && !deleted.is_empty(), "{wrongful:?}");
    assert!(memory[2] < memory[1] * 1.1, "the larger host grew: {memory:.1?} MiB");
    let mut counts = BTreeMap::new();
    let kind = |blow: &Blow| if matches!(blow, Blow::Episode(_)) { "Episode".into() } else { format!("{blow:?}") };
    blows.iter().for_each(|blow| *counts.entry(kind(blow)).or_insert(0) += 1);
    let (changes, deletions, entries) = (fleet.changes, deleted.len(), ledger.len());
    println!(
        "seed {seed}: {counts:?}; {changes} changes, {deletions} deletions ({} of what a restore took back), {entries} entries in the ledger; {memory:.1?} MiB",
        futile.len()
    );
}

fn swap_from_a_copy(world: &World) {
    let text = std::fs::read_to_string(world.path("reconciler.yaml")).unwrap();
    let source = format!(r#""plugin":{}"#, json!({"file": plugin("bundle")}));
    assert!(text.contains(&source));
    world.write("reconciler.yaml", text.replace(&source, r#""plugin":{"file":"bundle.wasm"}"#));
}

/// Each kind at least once, and the slow ones seldom.
fn schedule(faults: usize, random: &mut fastrand::Rng) -> Vec<Blow> {
    assert!(faults >= FEWEST_FAULTS, "it takes {FEWEST_FAULTS} faults to have each kind");
    let shares = [
        (Blow::Kill, 25),
        (Blow::Freeze, 40),
        (Blow::RestartServer, 70),
        (Blow::RestoreEtcd, 100),
        (Blow::CutOneWatch, 20),
        (Blow::Stall, 20),
        (Blow::Swap('l'), 100),
        (Blow::Swap('r'), 100),
        (Blow::Swap('x'), 100),
        (Blow::Swap('z'), 100),
    ];
    let episodes = (0..EPISODES.len()).map(|index| (Blow::Episode(index), 70));
    let mut blows = Vec::from_iter(
        shares.into_iter().chain(episodes).flat_map(|(blow, one_in)| vec![blow; faults.div_ceil(one_in)]),
    );
    let requests = [Fault::Drop, Fault::LoseResponse, Fault::Throttle, Fault::Fail].map(Blow::Request);
    blows.extend(requests.into_iter().cycle().take(faults - blows.len()));
    random.shuffle(&mut blows);
    blows.sort_by_key(|blow| {
        !matches!(blow, Blow::Kill) && !matches!(blow, Blow::Episode(index) if EPISODES[*index].kills_hosts)
    });
    random.shuffle(&mut blows[..faults / 2]);
    // A host's first whole rollout raises its memory once, so that comes before the last quarter.
    let good = blows.iter().position(|blow| *blow == Blow::Swap('l')).unwrap();
    blows.swap(good, faults / 2);
    blows
}

impl Stage<'_> {
    /// Stops the changes until all is as the model says.
    fn converge(&self) {
        let (fleet, Scene { monitors, ledger, hosts, .. }) = (self.fleet.lock(), &self.scene);
        eventually(|| fleet.check(monitors, hosts));
        self.scene.settle();
        eventually(|| fleet.check(monitors, hosts).and_then(|()| ledger.check(self.cluster.0, monitors, 0)));
    }

    /// Returns once the fault has taken effect.
    fn strike(&self, number: usize, blow: Blow, random: &mut fastrand::Rng) {
        let (scene, hosts) = (&self.scene, self.scene.hosts);
        let leader = scene.leader();
        match blow {
            Blow::Kill => scene.start_host(leader),
            Blow::Freeze => {
                leader.signal(Signal::STOP);
                let other = hosts.iter().find(|host| !std::ptr::eq(*host, leader)).unwrap();
                other.until(|| require(other.metric("leader", "") == 1.0, || "the standby does not take over".into()));
                self.let_pass(20);
                leader.signal(Signal::CONT);
            }
            Blow::RestartServer => self.shaken(|| {
                leader.api.plane.restart_server().unwrap();
                leader.api.plane.restart_controllers().unwrap();
            }),
            Blow::RestoreEtcd => {
                self.shaken(|| self.restore(number, random.usize(50..150)));
                // Until it has listed the parents again, a host may make once more what the restore took back.
                let Fleet { retired, undone, .. } = &mut *self.fleet.lock();
                retired.extend(
                    undone.iter().filter(|name| hosts.iter().any(|host| host.relay.has_removed(name))).cloned(),
                );
            }
            Blow::CutOneWatch => {
                hosts
                    .iter()
                    .for_each(|host| host.relay.cut_watch_of(["bundles", "configmaps", "monitors"][number % 3]));
                self.let_pass(random.usize(20..60));
                hosts.iter().for_each(|host| host.relay.resume_watches());
                self.converge();
            }
            Blow::Stall => {
                let stall = leader.relay.stall_watch_of(["", "bundles", "configmaps", "monitors"][random.usize(..4)]);
                self.let_pass(random.usize(20..80));
                stall.cancel();
            }
            Blow::Swap(version) => self.swap(version),
            Blow::Request(fault) => {
                let times = random.usize(1..12);
                hosts.iter().for_each(|host| host.relay.inject(fault, "/", times));
                eventually(|| {
                    require(hosts.iter().any(|host| host.relay.armed() == 0), || "no request is made".into())
                });
                hosts.iter().for_each(|host| _ = host.relay.disarm());
            }
            Blow::Episode(index) => {
                println!("e{number}x: {}", EPISODES[index].name);
                Scene { name: format!("e{number}x"), ..*scene }.play(EPISODES[index].play);
            }
        }
        self.let_pass(10);
    }

    /// Takes back about that many changes.
    fn restore(&self, number: usize, changes: usize) {
        self.converge();
        let (model, backup) = {
            let fleet = self.fleet.lock();
            (fleet.clone(), self.cluster.back_up())
        };
        self.let_pass(changes);
        self.converge();
        let mut fleet = self.fleet.lock();
        self.change_alone(&format!("before-{number}"));
        self.cluster.restore(&backup);
        self.change_alone(&format!("after-{number}"));
        fleet.rewind(model);
        drop(fleet);
        self.let_pass(20);
    }

    /// `l` is good, `r` fails in its first wave, `x` fails in its trial, and `z` would delete everything.
    fn swap(&self, version: char) {
        let (leader, hosts) = (self.scene.leader(), self.scene.hosts);
        let (module, bundle) = (probe_version(version), std::fs::read(plugin("bundle")).unwrap());
        let verdict = match version {
            'l' => format!("for {}", digest(&module)),
            'r' => format!("{} was rolled back", digest(&module)),
            _ => format!("{} is held", digest(&module)),
        };
        let (times, from) = (leader.times_logged(&verdict), leader.log().len());
        hosts.iter().for_each(|host| host.write("bundle.wasm", &module));
        leader.until(|| {
            self.let_catch_up(leader);
            require(leader.times_logged(&verdict) > times, || {
                let log = leader.log().split_off(from);
                format!("not {verdict:?}: {:#?}", Vec::from_iter(log.lines().filter(|line| !line.contains(" parent="))))
            })
        });
        self.let_pass(20);
        let name = format!("reconciler=\"{}\"", leader.namespace);
        hosts.iter().for_each(|host| host.write("bundle.wasm", &bundle));
        for host in hosts {
            let runs = |module: &[u8]| host.metric("plugin_info", &format!("{name},digest=\"{}", digest(module)));
            let has_returned = || runs(&bundle) == 1.0 && runs(&module) == 0.0 && host.metric("ready", &name) == 1.0;
            host.until(|| {
                self.let_catch_up(leader);
                require(has_returned(), || "the first module does not run again".into())
            });
        }
    }

    /// On a busy machine the changes would otherwise outrun the host, and no wave would be seen at rest.
    fn let_catch_up(&self, leader: &World) {
        self.let_pass(3);
        let _paused = self.fleet.lock();
        leader.until(|| require(leader.metric("queue_depth", "") == 0.0, || "its queue does not drain".into()));
    }

    fn change_alone(&self, value: &str) {
        let object = config_map("alone", &format!("data: {{value: {value}}}"));
        self.loner.set("Bundle/alone", &format!("spec.objects: [{object}]"));
        self.loner.expect("ConfigMap/alone", &format!("data.value: {value}"));
    }

    fn shaken(&self, action: impl FnOnce()) {
        self.fleet.lock().is_shaken = true;
        self.scene.settle();
        action();
        self.converge();
        self.fleet.lock().is_shaken = false;
    }

    fn let_pass(&self, changes: usize) {
        let until = self.fleet.lock().changes + changes;
        eventually(|| require(self.fleet.lock().changes >= until, || "the parents have stopped changing".into()));
    }
}
