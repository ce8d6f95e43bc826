//! The objects and values that must exist at the end, and those that must not.

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_plan::Object;

use crate::harness::{Api, Monitors, read, require};

#[derive(Default)]
pub struct Ledger(Mutex<Vec<Entry>>);

pub enum Entry {
    /// This very object, with these values by path.
    Kept {
        url: String,
        uid: String,
        values: Value,
    },
    Gone {
        url: String,
    },
    /// A resource outside the cluster, or for null, none.
    Outside {
        name: String,
        value: Value,
    },
}

impl Ledger {
    pub fn add(&self, entry: Entry) {
        self.0.lock().push(entry);
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// Whether the entries from `first` on hold. It panics on a loss, which waiting cannot mend.
    pub fn check(&self, api: &Api, monitors: &Monitors, first: usize) -> Result<(), String> {
        self.0.lock()[first..].iter().try_for_each(|entry| match entry {
            Entry::Kept { url, uid, values } => {
                let live = api.get(url);
                assert!(live.uid() == uid && !live.is_terminating(), "lost: {url}");
                let differing = values.members().find(|(path, value)| read(&live, path) != *value);
                differing.map_or(Ok(()), |(path, value)| {
                    Err(format!("{url} {path}: wanted {value}, found {}", read(&live, path)))
                })
            }
            Entry::Gone { url } => require(api.get(url).is_null(), || format!("leaked: {url}")),
            Entry::Outside { name, value } => {
                let found = monitors.get(name);
                assert!(value.is_null() || found == *value, "lost: the resource {value} is now {found}");
                require(found == *value, || format!("leaked: the resource {name}"))
            }
        })
    }
}
