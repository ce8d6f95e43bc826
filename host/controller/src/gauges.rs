//! The gauges that one Reconciler's plugin has set, by parent.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use trimtab_cluster::Key;
use trimtab_plan::Gauges;

pub const MAX_SERIES: usize = 10_000;

#[derive(Default)]
pub struct PluginGauges(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    parents: HashMap<Key, Arc<Gauges>>,
    series: usize,
}

/// A parent's gauges are exported for as long as this is kept.
pub struct Exported {
    table: Arc<Mutex<Table>>,
    parent: Key,
    gauges: Arc<Gauges>,
}

impl PluginGauges {
    /// Replaces the parent's gauges. `None` if the Reconciler has no room for them.
    pub(crate) fn export(&self, parent: Key, gauges: Gauges) -> Option<Exported> {
        let (mut table, gauges) = (self.0.lock(), Arc::new(gauges));
        table.remove(&parent);
        if table.series + gauges.len() > MAX_SERIES {
            return None;
        }
        table.series += gauges.len();
        table.parents.insert(parent.clone(), gauges.clone());
        Some(Exported { table: self.0.clone(), parent, gauges })
    }

    /// Adds to the text of each family, in the format of Prometheus. The library would not escape the labels.
    pub fn encode(&self, reconciler: &str, families: &mut BTreeMap<String, String>) {
        let parents = self.0.lock().parents.clone();
        for (parent, gauges) in BTreeMap::from_iter(parents) {
            for (series, value) in gauges.iter() {
                let mut series = series.clone();
                series.name.insert_str(0, "trimtab_custom_");
                series.labels.extend([("reconciler".into(), reconciler.into()), ("parent".into(), parent.to_string())]);
                let header = |name: &String| format!("# HELP {name} Set by a plugin.\n# TYPE {name} gauge\n");
                let family = families.entry(series.name.clone()).or_insert_with_key(header);
                let _ = writeln!(family, "{series} {}", format!("{value:?}").replace("inf", "Inf"));
            }
        }
    }
}

impl Table {
    fn remove(&mut self, parent: &Key) {
        self.series -= self.parents.remove(parent).map_or(0, |gauges| gauges.len());
    }
}

impl Drop for Exported {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        if table.parents.get(&self.parent).is_some_and(|present| Arc::ptr_eq(present, &self.gauges)) {
            table.remove(&self.parent);
        }
    }
}

#[cfg(test)]
mod tests {
    use trimtab_plan::Series;

    use super::*;

    #[test]
    fn the_series_of_a_reconciler_are_bounded_and_a_parent_frees_its_own() {
        let all = PluginGauges::default();
        let export = |parent, count: usize| {
            let series = |number| (Series { name: format!("g{number}"), labels: BTreeMap::new() }, 1.0);
            all.export(Key::new("", parent), (0..count).map(series).collect())
        };
        let first = export("a", MAX_SERIES).unwrap();
        assert!(export("b", 1).is_none());
        let second = export("a", MAX_SERIES - 1).unwrap();
        drop(first);
        assert!(export("b", 2).is_none() && export("b", 1).is_some());
        drop(second);
        assert_eq!(all.0.lock().series, 0);
    }
}
