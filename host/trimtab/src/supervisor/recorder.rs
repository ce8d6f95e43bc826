//! Keeps one Reconciler's record up to date, and tells which of the stored records it takes over from.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tracing::{debug, warn};
use trimtab_cluster::{ApiError, Shard, Territory};
use trimtab_controller::{LossStore, RecentLosses};

use super::record::{Record, Records, Stored};
use super::shared::Shared;

pub struct Recorder {
    shared: Arc<Shared>,
    records: Records,
    state: Mutex<State>,
    /// Writes take turns.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    record: Record,
    /// What the next write replaces.
    stored: Vec<Stored>,
    has_failed: bool,
}

/// The records that a host with this territory follows. Any other is a sibling shard's, or another host's.
///
/// With none that overlaps, the territory may have moved. So those count that no live neighbour accounts for.
fn predecessors<'r>(all: &'r [Record], own: &Territory, shard: Shard, neighbours: &[Territory]) -> Vec<&'r Record> {
    let candidates = all.iter().filter(|record| !shard.has_sibling(&record.shard));
    let (overlapping, mut apart): (Vec<_>, Vec<_>) = candidates.partition(|record| record.territory.overlaps(own));
    apart.retain(|record| !neighbours.iter().any(|neighbour| neighbour.overlaps(&record.territory)));
    if overlapping.is_empty() { apart } else { overlapping }
}

impl Recorder {
    pub fn new(shared: &Arc<Shared>, reconciler: &str) -> Arc<Self> {
        let (state, turn) = Default::default();
        Arc::new(Self { shared: shared.clone(), records: Records::new(shared, reconciler), state, turn })
    }

    /// Returns the earlier records as one.
    pub async fn load(&self, territory: Territory) -> Result<Record, ApiError> {
        let _turn = self.turn.lock().await;
        // `dev` holds nothing, so it needs no record.
        let mut stored = if self.shared.options.developing { Vec::new() } else { self.records.read().await? };
        let (shard, neighbours) = (self.shared.cluster.shard, self.shared.claims.neighbours(&territory));
        let all = Vec::from_iter(stored.iter().map(|stored| stored.record.clone()));
        let earlier = predecessors(&all, &territory, shard, &neighbours);
        stored.retain(|stored| earlier.contains(&&stored.record));
        let mut record = Record { territory, shard: shard.to_string(), ..Record::default() };
        for earlier in earlier {
            record.scopes.extend(earlier.scopes.iter().cloned());
            if earlier.territory.overlaps(&record.territory) {
                record.plugin.clone_from(&earlier.plugin);
                record.losses.extend(earlier.losses.clone());
            }
        }
        *self.state.lock() = State { record: record.clone(), stored, has_failed: false };
        Ok(record)
    }

    pub fn current(&self) -> Record {
        self.state.lock().record.clone()
    }

    /// Writes only if the record changes. Returns whether it is stored.
    pub async fn update(&self, change: impl FnOnce(&mut Record)) -> bool {
        let _turn = self.turn.lock().await;
        let (mut record, stored) = (self.current(), self.state.lock().stored.clone());
        change(&mut record);
        let is_empty = record.scopes.is_empty() && record.losses.is_empty();
        let is_stored = match &stored[..] {
            [] => is_empty,
            [only] => only.record == record,
            _ => false,
        };
        if is_stored || self.shared.options.developing {
            return true;
        }
        let replace = async {
            let written = if is_empty { None } else { Some(self.records.write(record.clone()).await?) };
            for old in stored.iter().filter(|old| !written.as_ref().is_some_and(|new| new.is_in_place_of(old))) {
                self.records.remove(old).await?;
            }
            Ok::<_, ApiError>(Vec::from_iter(written))
        };
        let (replaced, mut state) = (replace.await, self.state.lock());
        match replaced {
            Ok(stored) => *state = State { record, stored, has_failed: false },
            Err(error) if state.has_failed => debug!(reconciler = record.territory.reconciler, "{error}"),
            Err(error) => {
                warn!(reconciler = record.territory.reconciler, "cannot store its record: {error}");
                state.has_failed = true;
            }
        }
        !state.has_failed
    }

    /// For a Reconciler that is removed.
    pub async fn remove(&self) {
        self.update(|record| (record.scopes, record.losses) = Default::default()).await;
    }
}

impl LossStore for Recorder {
    fn store(&self, losses: RecentLosses) -> BoxFuture<'_, bool> {
        Box::pin(self.update(|record| record.losses = losses))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn territory(namespaces: &str) -> Territory {
        Territory { namespaces: namespaces.chars().map(String::from).collect(), ..Territory::default() }
    }

    #[test]
    fn a_host_follows_its_own_records_and_no_neighbours() {
        for (case, stored, own, neighbours, wanted) in [
            ("it shrinks", &[("ab", "0-of-2")][..], "a", &[][..], &["ab"][..]),
            ("it moves", &[("a", "0-of-2")], "b", &[], &["a"]),
            ("it starts beside another", &[("a", "0-of-2")], "b", &["a"], &[]),
            ("the other is down", &[("a", "0-of-2"), ("b", "0-of-2")], "b", &[], &["b"]),
            ("a sibling's", &[("ab", "1-of-2")], "a", &[], &[]),
            ("the shards were others", &[("ab", "0-of-1")], "a", &[], &["ab"]),
        ] {
            let record = |(namespaces, shard): &(&str, &str)| Record {
                territory: territory(namespaces),
                shard: shard.to_string(),
                ..Record::default()
            };
            let (all, neighbours) = (
                Vec::from_iter(stored.iter().map(record)),
                Vec::from_iter(neighbours.iter().map(|one| territory(one))),
            );
            let found = predecessors(&all, &territory(own), "0/2".parse().unwrap(), &neighbours);
            assert!(
                found.iter().map(|one| one.territory.clone()).eq(wanted.iter().map(|one| territory(one))),
                "{case}"
            );
        }
    }
}
