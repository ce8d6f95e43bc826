//! Prometheus metrics, each by Reconciler.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Label = [(&'static str, String); 1];

/// One Reconciler's metrics, which go when it does.
pub struct Metrics {
    reconciles: Family<Label, Counter>,
    writes: Family<Label, Counter>,
    drift: Family<Label, Counter>,
    plugins: Family<Label, Gauge>,
    pub reconcile_seconds: Histogram,
    pub plugin_call_seconds: Histogram,
    pub queue_depth: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.000_125, 4.0, 10));
        Self {
            reconciles: Family::default(),
            writes: Family::default(),
            drift: Family::default(),
            plugins: Family::default(),
            reconcile_seconds: seconds(),
            plugin_call_seconds: seconds(),
            queue_depth: Gauge::default(),
        }
    }
}

impl Metrics {
    pub fn count_reconcile(&self, result: &str) {
        self.reconciles.get_or_create(&[("result", result.into())]).inc();
    }

    pub fn count_write(&self, verb: &str) {
        self.writes.get_or_create(&[("verb", verb.into())]).inc();
    }

    pub fn count_drift(&self, action: &str) {
        self.drift.get_or_create(&[("action", action.into())]).inc();
    }

    pub fn set_plugins<'d>(&self, digests: impl IntoIterator<Item = &'d str>) {
        self.plugins.clear();
        for digest in digests {
            self.plugins.get_or_create(&[("digest", digest.into())]).set(1);
        }
    }
}

/// A Reconciler at the time of a scrape.
pub struct Snapshot<'m> {
    pub name: &'m str,
    pub metrics: &'m Metrics,
    pub ready: bool,
    /// The kind, how long it has been silent, and how many objects it holds.
    pub watches: Vec<(String, Duration, usize)>,
}

/// In the text format of Prometheus.
pub fn encode<'m>(reconcilers: impl Iterator<Item = Snapshot<'m>>, leads: bool) -> String {
    let mut registry = Registry::with_prefix("trimtab");
    registry.register("leader", "Whether this host may write", ConstGauge::new(i64::from(leads)));
    for Snapshot { name, metrics, ready, watches } in reconcilers {
        let one = registry.sub_registry_with_label(("reconciler".into(), name.to_owned().into()));
        let [ages, objects] = [(); 2].map(|()| Family::<Label, Gauge<f64, AtomicU64>>::default());
        for (kind, age, count) in watches {
            let label = [("kind", kind)];
            let oldest = ages.get_or_create_owned(&label);
            oldest.set(oldest.get().max(age.as_secs_f64()));
            objects.get_or_create(&label).inc_by(count as f64);
        }
        one.register("ready", "Whether the Reconciler is ready", ConstGauge::new(i64::from(ready)));
        one.register("watch_age_seconds", "Time since the API server last answered a watch", ages);
        one.register("cached_objects", "Objects in the caches that the Reconciler uses", objects);
        one.register("reconciles", "Reconciles, by the reason of Synced", metrics.reconciles.clone());
        one.register("reconcile_seconds", "Time for one reconcile", metrics.reconcile_seconds.clone());
        one.register("plugin_call_seconds", "Time for one plugin call", metrics.plugin_call_seconds.clone());
        one.register("writes", "Write requests, Events aside", metrics.writes.clone());
        one.register("drift", "Changes that others made to declared fields", metrics.drift.clone());
        one.register("queue_depth", "Parents that wait for their turn", metrics.queue_depth.clone());
        one.register("plugin_info", "The modules in use", metrics.plugins.clone());
    }
    let mut text = String::new();
    // Writing to a String cannot fail.
    let _ = prometheus_client::encoding::text::encode_registry(&mut text, &registry);
    group_families(&text) + &process_figures().unwrap_or_default()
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

/// Under the names that every Prometheus client gives them.
fn process_figures() -> Option<String> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    // By their numbers in proc(5). The third is the first after the program's name.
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
