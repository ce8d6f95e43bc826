//! Two hosts and 200 parents under seeded faults. `cargo xtask soak` runs the long form.

mod fleet;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::json;
use trimtab_testbed::Signal;

use self::fleet::Fleet;
use crate::harness::{Fault, Private, World, documents, eventually, require};

const PARENTS: usize = 200;
const RUN: [&str; 6] =
    ["run", "-f", "reconciler.yaml", "--listen=127.0.0.1:0", "--leader-elect", "--lease-duration=4s"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blow {
    Kill,
    Freeze,
    RestartServer,
    Expire,
    Stall,
    Request(Fault),
}

struct Stage<'s> {
    hosts: &'s [World; 2],
    changes: &'s AtomicUsize,
}

#[test]
fn nothing_is_lost_leaked_or_clobbered_through_faults() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (faults, seed) = (setting("SOAK_FAULTS", 30_usize), setting("SOAK_SEED", 1) as u64);
    let cluster = Private::start(&["--watch-cache=false"]);
    cluster.0.install(&documents("examples/bundle/crd.yaml")[0]);
    let first = World::on(cluster.0);
    let dependents =
        "dependents: [{apiVersion: v1, kind: ConfigMap, namespaces: [$ns, $ns-other], ignoreFieldDrift: [data.tuned]}]";
    first.configure(&[first.reconciler("bundle", dependents)]);
    let hosts = [first.twin(), first];
    let mut fleet = Fleet::create(cluster.0, &hosts[0].namespace, PARENTS);
    hosts.iter().for_each(|host| host.spawn(&mut host.command(&RUN)));
    eventually(|| fleet.check());

    let (changes, mut random) = (AtomicUsize::new(0), fastrand::Rng::with_seed(seed));
    let (stage, blows) = (Stage { hosts: &hosts, changes: &changes }, schedule(faults, &mut random));
    // Only the first half has kills, so that the second can show whether memory grows.
    let memory = [&blows[..faults / 2], &blows[faults / 2..faults * 3 / 4], &blows[faults * 3 / 4..]].map(|blows| {
        let (is_over, mut edits) = (AtomicBool::new(false), random.fork());
        std::thread::scope(|scope| {
            let striker = scope.spawn(|| {
                blows.iter().for_each(|blow| stage.strike(*blow, &mut random));
                is_over.store(true, Ordering::Relaxed);
            });
            while !is_over.load(Ordering::Relaxed) && !striker.is_finished() {
                fleet.change(&mut edits);
                changes.store(fleet.changes, Ordering::Relaxed);
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        });
        eventually(|| fleet.check());
        hosts.iter().map(|host| host.metric("process_resident_memory_bytes", "") / 1048576.0).fold(0.0, f64::max)
    });

    let deletions = Vec::from_iter(
        hosts.iter().flat_map(|host| host.relay.take_writes()).filter(|write| write.starts_with("DELETE")),
    );
    let wrongful =
        Vec::from_iter(deletions.iter().filter(|write| !fleet.retired.contains(write.rsplit('/').next().unwrap())));
    assert!(wrongful.is_empty() && !deletions.is_empty(), "{wrongful:?}");
    assert!(memory[2] < memory[1] * 1.1, "the larger host grew: {memory:.1?} MiB");
    let mut counts = BTreeMap::new();
    blows.iter().for_each(|blow| *counts.entry(format!("{blow:?}")).or_insert(0) += 1);
    println!("seed {seed}: {counts:?}; {} changes, {} deletions; {memory:.1?} MiB", fleet.changes, deletions.len());
}

/// Each kind at least once, and the slow ones seldom.
fn schedule(faults: usize, random: &mut fastrand::Rng) -> Vec<Blow> {
    assert!(faults >= 20, "it takes 20 faults to have each kind");
    let some = |blow, one_in: usize| vec![blow; faults.div_ceil(one_in)];
    let kills = some(Blow::Kill, 16);
    let mut blows =
        [some(Blow::Freeze, 30), some(Blow::RestartServer, 50), some(Blow::Expire, 30), some(Blow::Stall, 12)].concat();
    let requests = [Fault::Drop, Fault::LoseResponse, Fault::Throttle, Fault::Fail].map(Blow::Request);
    blows.extend(requests.into_iter().cycle().take(faults - blows.len() - kills.len()));
    random.shuffle(&mut blows);
    blows.splice(..0, kills);
    random.shuffle(&mut blows[..faults / 2]);
    blows
}

impl Stage<'_> {
    /// Returns once the fault has taken effect.
    fn strike(&self, blow: Blow, random: &mut fastrand::Rng) {
        let leads = |host: &World| host.metric("leader", "") == 1.0;
        let index = eventually(|| self.hosts.iter().position(leads).ok_or("no host leads".into()));
        let (leader, other) = (&self.hosts[index], &self.hosts[1 - index]);
        match blow {
            Blow::Kill => leader.spawn(&mut leader.command(&RUN)),
            Blow::Freeze => {
                leader.signal(Signal::STOP);
                other.until(|| require(leads(other), || "the standby does not take over".into()));
                self.let_pass(20);
                leader.signal(Signal::CONT);
            }
            Blow::RestartServer => leader.api.plane.restart_server().unwrap(),
            Blow::Expire => {
                let seen = leader.relay.expiries();
                // A change of leader lists afresh, and then no watch resumes from before the compaction.
                leader.until(|| {
                    leader.relay.cut_watches();
                    self.let_pass(10);
                    let revision = leader.api.etcd("kv/range", &json!({"key": "AA=="}))["header"]["revision"].clone();
                    leader.api.etcd("kv/compaction", &json!({"revision": revision}));
                    leader.relay.resume_watches();
                    leader.until(|| {
                        require(leader.relay.expiries() > seen || leader.relay.open_watches() >= 3, || {
                            "no watch resumes".into()
                        })
                    });
                    self.let_pass(10);
                    require(leader.relay.expiries() > seen, || "no 410 was seen".into())
                });
            }
            Blow::Stall => {
                let stall = leader.relay.stall_watches();
                self.let_pass(random.usize(20..80));
                stall.cancel();
            }
            Blow::Request(fault) => {
                let times = random.usize(1..12);
                self.hosts.iter().for_each(|host| host.relay.inject(fault, "/", times));
                eventually(|| {
                    require(self.hosts.iter().any(|host| host.relay.armed() == 0), || "no request is made".into())
                });
                self.hosts.iter().for_each(|host| _ = host.relay.disarm());
            }
        }
        self.let_pass(10);
    }

    fn let_pass(&self, changes: usize) {
        let until = self.changes.load(Ordering::Relaxed) + changes;
        eventually(|| {
            require(self.changes.load(Ordering::Relaxed) >= until, || "the parents have stopped changing".into())
        });
    }
}
