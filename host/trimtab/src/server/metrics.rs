//! The page at `/metrics`.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use trimtab_controller::Metrics;

type Label = [(&'static str, String); 1];

/// A Reconciler at the time of a scrape.
pub struct Snapshot<'m> {
    pub name: &'m str,
    pub metrics: &'m Metrics,
    pub ready: bool,
    /// That of its condition, once it has one.
    pub reason: Option<String>,
    /// For each watch: the kind, the time since it last received anything, and the number of objects.
    pub watches: Vec<(String, Duration, usize)>,
}

/// In the text format of Prometheus.
pub fn encode<'m>(reconcilers: impl Iterator<Item = Snapshot<'m>>, leads: bool) -> String {
    let mut registry = Registry::with_prefix("trimtab");
    registry.register("leader", "Whether this host may write", ConstGauge::new(i64::from(leads)));
    let mut of_plugins = std::collections::BTreeMap::new();
    for Snapshot { name, metrics, ready, reason, watches } in reconcilers {
        let one = registry.sub_registry_with_label(("reconciler".into(), name.to_owned().into()));
        let [ages, objects] = [(); 2].map(|()| Family::<Label, Gauge<f64, AtomicU64>>::default());
        for (kind, age, count) in watches {
            let label = [("kind", kind)];
            let oldest = ages.get_or_create_owned(&label);
            oldest.set(oldest.get().max(age.as_secs_f64()));
            objects.get_or_create(&label).inc_by(count as f64);
        }
        one.register("ready", "Whether the Reconciler is ready", ConstGauge::new(i64::from(ready)));
        let status = Family::<Label, Gauge>::default();
        reason.into_iter().for_each(|reason| _ = status.get_or_create(&[("reason", reason)]).set(1));
        one.register("status", "The reason of the Reconciler's condition", status);
        one.register("watch_age_seconds", "Time since the API server last answered a watch", ages);
        one.register("cached_objects", "Objects in the caches that the Reconciler uses", objects);
        metrics.register(one);
        metrics.plugin_gauges.encode(name, &mut of_plugins);
    }
    let mut text = String::new();
    // Writing to a String cannot fail.
    let _ = prometheus_client::encoding::text::encode_registry(&mut text, &registry);
    group_families(&text) + &String::from_iter(of_plugins.into_values()) + &process_figures().unwrap_or_default()
}

/// The library repeats a family for each Reconciler, and leaves `_total` out of a counter's header, as in OpenMetrics.
fn group_families(text: &str) -> String {
    let mut families = std::collections::BTreeMap::<&str, String>::new();
    for block in text.split("# HELP ").skip(1) {
        let samples = block.split_inclusive('\n').skip(2).collect::<String>();
        let header = &block[..block.len() - samples.len()];
        families.entry(header).or_default().push_str(&samples);
    }
    let family = |(header, samples): (&str, String)| {
        let name = header.split(' ').next().unwrap_or_default();
        let suffix = if header.ends_with(" counter\n") { "_total" } else { "" };
        format!("# HELP {}{samples}", header.replace(name, &format!("{name}{suffix}")))
    };
    families.into_iter().map(family).collect()
}

/// The standard `process_*` metrics of Prometheus clients.
fn process_figures() -> Option<String> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    // Fields are numbered as in proc(5), where the one after the program's name is the third.
    let fields: Vec<&str> = stat.rsplit(')').next()?.split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<f64>().ok();
    let ticks = rustix::param::clock_ticks_per_second() as f64;
    let boot: f64 = std::fs::read_to_string("/proc/stat")
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix("btime ")?.parse().ok())?;
    let figures = [
        ("cpu_seconds_total", "counter", "CPU time, user and system", (field(14)? + field(15)?) / ticks),
        ("resident_memory_bytes", "gauge", "Resident memory", field(24)? * rustix::param::page_size() as f64),
        ("start_time_seconds", "gauge", "When it started, in Unix time", boot + field(22)? / ticks),
        ("open_fds", "gauge", "Open files and sockets", std::fs::read_dir("/proc/self/fd").ok()?.count() as f64),
    ];
    let family = |(name, kind, help, value)| {
        format!("# HELP process_{name} {help}.\n# TYPE process_{name} {kind}\nprocess_{name} {value}\n")
    };
    Some(figures.map(family).concat())
}
