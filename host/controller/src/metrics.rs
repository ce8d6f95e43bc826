//! Prometheus metrics, each by Reconciler.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use trimtab_plan::Reason;

use crate::gauges::PluginGauges;

type Label = [(&'static str, String); 1];

/// One Reconciler's metrics, which go when it does.
pub struct Metrics {
    reconciles: Family<Label, Counter>,
    writes: Family<Label, Counter>,
    drift: Family<Label, Counter>,
    plugins: Family<Label, Gauge>,
    parents: Family<[(&'static str, String); 2], Gauge>,
    pub reconcile_seconds: Histogram,
    pub plugin_call_seconds: Histogram,
    pub queue_depth: Gauge,
    /// They are in no registry.
    pub plugin_gauges: PluginGauges,
}

/// A parent counts for as long as this is kept.
pub(crate) struct Counted(Gauge);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.000_125, 4.0, 10));
        Self {
            reconciles: Family::default(),
            writes: Family::default(),
            drift: Family::default(),
            plugins: Family::default(),
            parents: Family::default(),
            reconcile_seconds: seconds(),
            plugin_call_seconds: seconds(),
            queue_depth: Gauge::default(),
            plugin_gauges: PluginGauges::default(),
        }
    }
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("reconciles", "Reconciles, by the reason of Synced", self.reconciles.clone());
        registry.register("reconcile_seconds", "Time for one reconcile", self.reconcile_seconds.clone());
        registry.register("plugin_call_seconds", "Time for one plugin call", self.plugin_call_seconds.clone());
        registry.register("writes", "Write requests, Events aside", self.writes.clone());
        registry.register("drift", "Changes that others made to declared fields", self.drift.clone());
        registry.register("queue_depth", "Parents that wait for their turn", self.queue_depth.clone());
        registry.register("parents", "Parents, by how their last reconcile ended", self.parents.clone());
        registry.register("plugin_info", "The modules in use", self.plugins.clone());
    }

    pub(crate) fn count_reconcile(&self, reason: Reason) {
        self.reconciles.get_or_create(&[("result", reason.to_string())]).inc();
    }

    pub(crate) fn count_parent(&self, reason: Reason, is_ready: bool) -> Counted {
        let gauge =
            self.parents.get_or_create_owned(&[("result", reason.to_string()), ("ready", is_ready.to_string())]);
        gauge.inc();
        Counted(gauge)
    }

    pub(crate) fn count_write(&self, verb: &str) {
        self.writes.get_or_create(&[("verb", verb.into())]).inc();
    }

    pub(crate) fn count_drift(&self, action: &str) {
        self.drift.get_or_create(&[("action", action.into())]).inc();
    }

    pub fn set_plugins<'d>(&self, digests: impl IntoIterator<Item = &'d str>) {
        self.plugins.clear();
        for digest in digests {
            self.plugins.get_or_create(&[("digest", digest.into())]).set(1);
        }
    }
}
