//! The order of the items in a list that is sent.

use serde_json::Value;

/// Puts list items in declared order, except that ignored ones keep their live neighbours.
#[derive(Default)]
pub(super) struct Order {
    declared: Vec<(Value, Option<usize>)>,
    pinned: Vec<(Value, usize)>,
}

impl Order {
    pub fn add(&mut self, item: Value, live_position: Option<usize>, ignored: bool) {
        match live_position {
            Some(position) if ignored => self.pinned.push((item, position)),
            _ => self.declared.push((item, live_position)),
        }
    }

    pub fn is_live_order(&self) -> bool {
        self.declared.iter().filter_map(|(_, position)| *position).is_sorted()
    }

    pub fn finish(mut self) -> Vec<Value> {
        self.pinned.sort_by_key(|(_, position)| *position);
        for (item, position) in self.pinned {
            let earlier = self.declared.iter().rposition(|(_, other)| other.is_some_and(|other| other < position));
            self.declared.insert(earlier.map_or(0, |earlier| earlier + 1), (item, Some(position)));
        }
        self.declared.into_iter().map(|(item, _)| item).collect()
    }
}
