//! Which shard has a parent, and the label by which the API server sends its dependents to that shard alone.
//!
//! The label has one of a fixed number of buckets, so that it stays right when the number of shards changes.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Object, ObjectId, marks};

const BUCKETS: u64 = 240;

/// Hashes `namespace/name` with SHA-256. Hosts of different releases must agree on the result.
pub fn hash(namespace: &str, name: &str) -> u64 {
    let separator = if namespace.is_empty() { "" } else { "/" };
    let digest = Sha256::new().chain_update(namespace).chain_update(separator).chain_update(name).finalize();
    digest.first_chunk().copied().map_or(0, u64::from_be_bytes)
}

pub(crate) fn label(parent: &ObjectId) -> String {
    (hash(&parent.namespace, &parent.name) % BUCKETS).to_string()
}

/// Whether the label may keep the dependent from its parent's shard.
pub fn is_mislabelled(parent: &ObjectId, live: &Value) -> bool {
    live.label(marks::SHARD).is_some_and(|bucket| bucket != label(parent))
}

/// A merge patch that lets every shard see the object again. It has no precondition, since no watch gives the version.
pub fn label_removal() -> Value {
    json!({"metadata": {"labels": {marks::SHARD: null}}})
}

/// A label selector that leaves out the buckets with no parent of this shard. It matches objects without the label.
pub fn selector(index: u64, count: u64) -> Option<String> {
    // A bucket's hashes agree only on their remainders by the divisors of `BUCKETS`.
    let common = (1..=count).rfind(|divisor| count.is_multiple_of(*divisor) && BUCKETS.is_multiple_of(*divisor))?;
    let others = (0..BUCKETS).filter(|bucket| bucket % common != index % common);
    let others = Vec::from_iter(others.map(|bucket| bucket.to_string()));
    (!others.is_empty()).then(|| format!("{} notin ({})", marks::SHARD, others.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Selector;

    #[test]
    fn a_shard_gets_all_its_dependents_and_as_few_others_as_its_count_allows() {
        let parents = Vec::from_iter((0..600).map(|at| ObjectId::from_mark(&format!("App/shop/p{at}")).unwrap()));
        let parents = Vec::from_iter(parents.iter().map(|id| (hash(&id.namespace, &id.name), label(id))));
        for (count, receivers) in [(1, 1), (2, 1), (4, 1), (5, 1), (7, 7), (9, 3), (14, 7), (16, 1), (32, 2)] {
            let selectors = (0..count).map(|index| selector(index, count).unwrap_or_default().parse().unwrap());
            let selectors: Vec<Selector> = selectors.collect();
            assert!(selectors.iter().all(|selector| selector.matches(|_| None)));
            for (hash, bucket) in &parents {
                let gets = |selector: &&Selector| selector.matches(|_| Some(bucket));
                assert!(gets(&&selectors[(hash % count) as usize]), "{count}: {bucket}");
                assert_eq!(selectors.iter().filter(gets).count(), receivers, "{count}: {bucket}");
            }
        }
    }

    #[test]
    fn the_label_keeps_its_form() {
        assert_eq!(label(&ObjectId::from_mark("App/shop/web").unwrap()), "130");
    }
}
