//! A resource outside the cluster is ours only by proof.

use serde_json::json;

use super::Scene;
use crate::harness::{Monitors, World};

const ADOPTING: &str = "metadata.annotations: {trimtab.dev/adoption-policy: adopt-or-create}";

fn make_by_hand(scene: &Scene<'_>, name: &str, url: &str) {
    let name = scene.text(name);
    scene.monitors.state.lock().stored.insert(name.clone(), json!({"name": name, "url": url, "region": "north"}));
    scene.resource_must_last(&name);
}

fn answer(scene: &Scene<'_>, method: &'static str, name: &str, status: Option<u16>) {
    let (overrides, key) = (&mut scene.monitors.state.lock().overrides, (method, scene.text(name)));
    _ = match status {
        Some(status) => overrides.insert(key, status),
        None => overrides.remove(&key),
    };
}

fn delete(scene: &Scene<'_>, parent: &str) {
    scene.delete(parent, "Background");
    scene.expect(parent, "null");
}

pub fn a_failed_creation_claims_nothing(scene: &Scene<'_>) {
    answer(scene, "POST", "$it", Some(503));
    scene.add("Monitor/$it", "spec: {name: $it, url: /same, region: north}");
    scene.expect_reason("Monitor/$it", "PluginError", "503");
    scene.annotate("Monitor/$it", "paused", "true");
    scene.expect_reason("Monitor/$it", "Paused", "");
    make_by_hand(scene, "$it", "/same");
    scene.annotate("Monitor/$it", "paused", "false");
    delete(scene, "Monitor/$it");
}

pub fn a_creation_with_no_answer_claims_only_what_it_sent(scene: &Scene<'_>) {
    for name in ["$it-ours", "$it-theirs"] {
        let parent = format!("Monitor/{name}");
        // The service goes down as the claim is stored.
        let (state, key) = (scene.monitors.state.clone(), scene.text(name));
        let fail = move || state.lock().overrides.extend(["POST", "GET"].map(|method| ((method, key.clone()), 503)));
        scene.race(&format!("/monitors/{name}?"), fail, || {
            scene.add(&parent, &format!("spec: {{name: {name}, url: /first}}"))
        });
        scene.expect_reason(&parent, "PluginError", "503");
        scene.set(&parent, "spec.url: /second");
    }
    make_by_hand(scene, "$it-theirs", "/theirs");
    let ours = scene.text("$it-ours");
    scene.monitors.state.lock().stored.insert(ours.clone(), json!({"name": ours, "url": "/first"}));
    scene.resource_must_go("$it-ours");
    for (name, reason) in [("$it-ours", "Synced"), ("$it-theirs", "ObjectNotOwned")] {
        answer(scene, "GET", name, None);
        scene.expect_reason(&format!("Monitor/{name}"), reason, "");
        delete(scene, &format!("Monitor/{name}"));
    }
}

pub fn a_copied_finalizer_claims_nothing(scene: &Scene<'_>) {
    make_by_hand(scene, "$it", "/theirs");
    scene.add(
        "Monitor/$it",
        "{spec: {name: $it, url: /ours, region: north}, metadata.finalizers: [finalizer.trimtab.dev/$ns-monitors]}",
    );
    scene.expect_reason("Monitor/$it", "ObjectNotOwned", "exists already");
    delete(scene, "Monitor/$it");
}

pub fn one_resource_has_one_parent(scene: &Scene<'_>) {
    scene.add("Monitor/$it-first", "spec: {name: $it, url: /first}");
    scene.expect_reason("Monitor/$it-first", "Synced", "");
    scene.resource_must_last("$it");
    scene.add("Monitor/$it-second", &format!("{{spec: {{name: $it, url: /second}}, {ADOPTING}}}"));
    scene.expect_reason("Monitor/$it-second", "ObjectNotOwned", "belongs to Monitor $ns/$it-first");
    delete(scene, "Monitor/$it-second");
}

pub fn a_refused_adoption_deletes_nothing(scene: &Scene<'_>) {
    answer(scene, "PUT", "$it-north", Some(400));
    for (region, reason) in [("south", "ImmutableField"), ("north", "PluginError")] {
        let (name, parent) = (format!("$it-{region}"), format!("Monitor/$it-{region}"));
        make_by_hand(scene, &name, "/theirs");
        scene.add(&parent, &format!("{{spec: {{name: {name}, url: /ours, region: {region}}}, {ADOPTING}}}"));
        scene.expect_reason(&parent, reason, "");
        delete(scene, &parent);
    }
}

pub fn a_parent_stays_until_its_resource_is_gone(scene: &Scene<'_>) {
    scene.add("Monitor/$it", "spec.name: $it");
    scene.expect_reason("Monitor/$it", "Synced", "");
    answer(scene, "DELETE", "$it", Some(202));
    scene.delete("Monitor/$it", "Background");
    scene.expect_reason("Monitor/$it", "Waiting", "is being deleted");
    scene.monitors.state.lock().stored.remove(&scene.name);
    scene.must_go("Monitor/$it");
}

#[test]
fn a_resource_that_another_makes_in_place_of_a_lost_one_is_not_taken() {
    super::alone(|scene| {
        scene.add("Monitor/$it", "spec: {name: $it, url: /ours, region: north}");
        scene.expect_reason("Monitor/$it", "Synced", "");
        // The service says that there is none, and has theirs by the time of the creation.
        scene.while_down(|| {
            make_by_hand(scene, "$it", "/theirs");
            scene.monitors.state.lock().missed_once.insert(scene.name.clone());
        });
        scene.expect_reason("Monitor/$it", "ObjectNotOwned", "");
        delete(scene, "Monitor/$it");
    });
}

#[test]
fn nothing_is_created_on_a_claim_whose_time_ran_out_on_its_way() {
    super::alone(|scene| {
        // The claim's time is what is tested.
        let delay = || std::thread::sleep(std::time::Duration::from_secs(9));
        scene.race("monitors/$it", delay, || scene.add("Monitor/$it", "spec.name: $it"));
        scene.world().await_log("took so long", 1);
        scene.expect_reason("Monitor/$it", "Synced", "");
        scene.resource_must_last("$it");
    });
}

#[test]
fn the_claim_that_the_first_release_kept_of_a_refused_adoption_deletes_nothing() {
    super::alone(|scene| {
        make_by_hand(scene, "$it", "/theirs");
        scene.while_down(|| {
            scene.add("Monitor/$it", &format!("{{spec: {{name: $it, url: /ours, region: south}}, {ADOPTING}}}"));
            let uid = &scene.expect("Monitor/$it", "{}")["metadata"]["uid"];
            let claim = json!({"adopted": true, "identity": {"name": "$it"}, "uid": uid}).to_string();
            let marks = json!({
                r#"metadata.annotations["state.trimtab.dev/external-v1"]"#: claim,
                "metadata.finalizers": ["finalizer.trimtab.dev/$ns-monitors"],
            });
            scene.set("Monitor/$it", &marks.to_string());
        });
        scene.expect_reason("Monitor/$it", "ImmutableField", "");
        delete(scene, "Monitor/$it");
    });
}

#[test]
fn release_says_what_it_would_abandon_and_needs_force_for_that() {
    let (world, monitors) = (World::new(), Monitors::start());
    super::configure(&world, &monitors);
    world.spawn(&mut world.command(&["run", "-f", "reconciler.yaml", "--preview=ALL"]));
    world.add("Monitor/shop", "spec.name: checkout");
    world.expect_reason("Monitor/shop", "Synced", &[]);
    world.kill();
    let release = ["release", "$ns-monitors", "--kind=Monitor", "-n", "$ns"];
    let refused = world.trimtab(&release);
    assert!(refused.stdout.contains("would abandon") && refused.stdout.contains("checkout"), "{}", refused.stdout);
    assert!(refused.code == 1 && refused.stderr.contains("--force"), "{}", refused.stderr);
    world.expect("Monitor/shop", "metadata.finalizers: [finalizer.trimtab.dev/$ns-monitors]");
    assert!(world.ask(&[&release[..], &["--force"]].concat()).contains("released 1 parents"));
    world.expect("Monitor/shop", "metadata.finalizers: null");
}
