//! Gauges that a plugin sets.

use crate::harness::{Prometheus, World, require};

#[test]
fn gauges_are_exported_while_they_are_set_and_their_parent_is_there() {
    let world = World::new();
    world.run("probe", "references: [{apiVersion: v1, kind: Secret}]");
    let expect = |wanted: &[&str]| {
        let wanted = Vec::from_iter(wanted.iter().map(|line| line.replace("$ns", &world.namespace)));
        world.until(|| {
            let page = world.http("/metrics");
            let found = Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix("trimtab_custom_")));
            require(found == wanted, || format!("{found:?}"))
        });
    };
    world.add("Secret/s", "stringData.key: hunter22");
    let lag = r#"{gauge: [lag_seconds, [[pod, '"} 1 # HELP \ hunter22']], 0.5]}"#;
    world.add("Probe/a", &format!("spec.steps: [{{get: [v1, Secret, null, s]}}, {lag}]"));
    world.add("Probe/b", "spec.steps: [{gauge: [lag_seconds, [], 1]}, {gauge: [lag_seconds, [], 2]}, {wait: later}]");
    let of_b = r#"lag_seconds{parent="$ns/b",reconciler="$ns"} 2.0"#;
    let of_a = format!(
        r#"lag_seconds{{parent="$ns/a",pod="\"}} 1 # HELP \\ {}",reconciler="$ns"}} 0.5"#,
        trimtab_plan::text::HIDDEN
    );
    expect(&[&of_a, of_b]);
    assert_eq!(Prometheus::start(&world).value("sum(trimtab_custom_lag_seconds)"), Ok(2.5));

    for (steps, reason) in
        [("{gauges: 257}", "LimitExceeded"), ("{gauge: [Lag, [], 1]}", "OutputRefused"), ("", "Synced")]
    {
        world.set("Probe/a", &format!("spec.steps: [{steps}]"));
        world.expect_reason("Probe/a", reason, &[]);
        expect(&[of_b]);
    }
    world.write("parent.yaml", world.get("Probe/b").to_string());
    assert!(world.trimtab(&["render", "-f", "reconciler.yaml", "parent.yaml"]).stdout.contains("Gauge: lag_seconds 2"));
    world.set("Probe/a", "spec.steps: [{gauges: 256}]");
    world.until(|| require(world.metric("custom_many", "") == 256.0, || "the series are missing".into()));
    ["Probe/a", "Probe/b"].iter().for_each(|parent| world.delete(parent));
    expect(&[]);
}
