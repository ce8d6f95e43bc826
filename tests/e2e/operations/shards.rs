//! Hosts that each have a share of the parents.

use serde_json::json;
use trimtab_plan::{Object, marks};
use trimtab_testbed::Signal;

use super::{converge, start_with};
use crate::harness::{World, require};

#[test]
fn each_shard_has_its_own_lease_and_holds_and_writes_only_its_share() {
    const PARENTS: usize = 20;
    let first = World::new();
    let second = first.twin();
    std::fs::copy(crate::harness::plugin("bundle"), first.path("bundle.wasm")).unwrap();
    first.store(&first.reconciler("bundle", "plugin.file: bundle.wasm"));
    let folder = format!("--plugin-dir={}", first.path("").display());
    first.start_in_cluster(&["--leader-elect", "--shard=0/2", &folder]);
    second.start_in_cluster(&["--leader-elect", "--shard=1/2", &folder]);
    (0..PARENTS).for_each(|index| converge(&first, &format!("p{index}"), "1"));

    let shares = [&first, &second].map(|host| {
        let written = host.relay.take_dependent_writes().len() as f64;
        assert_eq!([host.metric("cached_objects", "Bundle"), host.metric("cached_objects", "ConfigMap")], [written; 2]);
        written as usize
    });
    assert!(shares[0] + shares[1] == PARENTS && !shares.contains(&0), "{shares:?}");
    ["Lease/trimtab-0-of-2", "Lease/trimtab-1-of-2"].iter().for_each(|lease| drop(first.expect(lease, "{}")));
    first.delete("Reconciler/$ns");
    [first, second].iter().for_each(|host| host.await_log("removed; its dependents stay", 1));
}

/// Starts the hosts afresh as the shards of one division, and waits until they have synced this many parents.
fn divide(all: &[World], count: usize, parents: usize, running: &mut usize) {
    for host in &all[..std::mem::replace(running, count)] {
        host.signal(Signal::TERM);
        assert_eq!(host.exit_code(), Some(0));
    }
    all.iter().for_each(|host| drop(host.relay.take_requests()));
    all[..count].iter().enumerate().for_each(|(index, host)| start_with(host, &[&format!("--shard={index}/{count}")]));
    let synced = || all[..count].iter().map(|host| host.metric("parents", "Synced")).sum::<f64>();
    all[0].until(|| require(synced() == parents as f64, || format!("{} parents are synced", synced())));
}

#[test]
fn the_server_sends_a_dependent_to_one_shard_and_no_division_costs_a_write() {
    const PARENTS: usize = 12;
    let first = World::new();
    first.configure(&[first.reconciler("bundle", "{}")]);
    let (hosts, mut running) = ([first.twin(), first.twin(), first], 0);
    let (world, names) = (&hosts[0], Vec::from_iter((0..PARENTS).map(|index| format!("p{index}"))));
    let writes = || Vec::from_iter(hosts.iter().flat_map(|host| host.relay.take_writes()));
    let label = |name: &str| world.get(&format!("ConfigMap/{name}")).label(marks::SHARD).map(str::to_owned);
    divide(&hosts, 1, 0, &mut running);
    names.iter().for_each(|name| converge(world, name, "1"));

    divide(&hosts, 2, PARENTS, &mut running);
    let is_watch = |request: &String| request.contains("/configmaps?") && request.contains("watch=true");
    let watches = [0, 1].map(|index| hosts[index].relay.requests().into_iter().find(is_watch).unwrap());
    assert_eq!((writes(), label("p0")), (Vec::new(), None));
    let sent = || {
        let lists = watches.iter().map(|watch| watch["GET ".len()..].split("&watch=true").next().unwrap());
        lists.map(|list| world.api.get(list)["items"].items().len()).sum::<usize>()
    };
    assert_eq!(sent(), 2 * PARENTS);
    names.iter().for_each(|name| converge(world, name, "2"));
    assert_eq!(sent(), PARENTS);

    for count in [3, 1] {
        divide(&hosts, count, PARENTS, &mut running);
        assert_eq!(writes(), [""; 0], "with {count}");
    }

    // Every shard must see what is shared.
    world.configure(&[world.reconciler("bundle", "dependents: [{apiVersion: v1, kind: ConfigMap, shared: true}]")]);
    world.until(|| require(names.iter().all(|name| label(name).is_none()), || "the label stays".into()));
}

/// Gives the ConfigMap the next bucket, which is the other shard's.
fn mislabel(world: &World, name: &str) {
    let map = format!("ConfigMap/{name}");
    let wrong = (world.get(&map).label(marks::SHARD).unwrap().parse::<u8>().unwrap() ^ 1).to_string();
    world.api.must("PATCH", &world.url(&map), &json!({"metadata": {"labels": {marks::SHARD: wrong}}}));
}

#[test]
fn a_wrong_label_hides_no_dependent_from_its_shard() {
    let first = World::new();
    first.configure(&[first.reconciler("bundle", "{}")]);
    let (hosts, mut running) = ([first.twin(), first], 0);
    let (world, names) = (&hosts[0], ["seen", "unseen", "dropped", "lost"]);
    divide(&hosts, 2, 0, &mut running);
    names.iter().for_each(|name| converge(world, name, "1"));
    for name in ["seen", "unseen"] {
        world.set(&format!("Bundle/{name}"), r#"'metadata.annotations["trimtab.dev/paused"]': 'true'"#);
        world.expect_reason(&format!("Bundle/{name}"), "Paused", &[]);
    }
    mislabel(world, "seen");
    world.expect("ConfigMap/seen", &format!(r#"'metadata.labels["{}"]': null"#, marks::SHARD));

    hosts.iter().for_each(World::kill);
    names[1..].iter().for_each(|name| mislabel(world, name));
    world.set("Bundle/dropped", "spec.objects: []");
    hosts.iter().enumerate().for_each(|(index, host)| start_with(host, &[&format!("--shard={index}/2")]));
    world.expect("ConfigMap/dropped", "null");
    for name in ["seen", "unseen"] {
        world.set(&format!("Bundle/{name}"), r#"'metadata.annotations["trimtab.dev/deletion-policy"]': retain"#);
        world.expect(&format!("Bundle/{name}"), "'status.conditions[type=DependentsRetained].status': 'True'");
        assert!(world.get(&format!("ConfigMap/{name}")).metadata()["ownerReferences"].is_null());
    }
    world.delete("ConfigMap/lost");
    world.expect("ConfigMap/lost", "data.value: '1'");
}
