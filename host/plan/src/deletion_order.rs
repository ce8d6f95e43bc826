//! The order in which dependents go: `after`, in reverse.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::state::State;
use crate::{Object, ObjectId, canonical};

/// The objects that one came after, as digests of their identities. The state annotation keeps them.
pub type After = BTreeSet<String>;

pub(crate) fn key(id: &ObjectId) -> String {
    canonical::digest(&id.mark(), 9)
}

/// The objects that have to wait, each with one that must be gone first.
///
/// `leaving` are all that are to go and still exist. `declared` is what the last output said of one, if that is known;
/// its annotation may be older.
pub fn deletion_waits<'v>(
    leaving: &[&'v Value],
    declared: impl Fn(&ObjectId) -> Option<After>,
) -> HashMap<ObjectId, &'v Value> {
    let ids = Vec::from_iter(leaving.iter().map(|live| ObjectId::of(live)));
    let after = |(id, live): (&ObjectId, &&Value)| declared(id).or_else(|| Some(State::of(live)?.after));
    let after = Vec::from_iter(ids.iter().zip(leaving).map(after).map(Option::unwrap_or_default));
    if after.iter().all(After::is_empty) {
        return HashMap::new();
    }
    let by_key = HashMap::<_, _>::from_iter(ids.iter().map(key).zip(0..));
    let earlier = |index: usize| after[index].iter().filter_map(|key| by_key.get(key).copied());
    let mut followers = vec![0; ids.len()];
    (0..ids.len()).flat_map(earlier).for_each(|index: usize| followers[index] += 1);

    // Annotations of different ages can form a cycle. Its members are never reached here, so none waits for ever.
    let mut reached = Vec::from_iter((0..ids.len()).filter(|at| followers[*at] == 0 || leaving[*at].is_terminating()));
    let mut waits = HashMap::new();
    while let Some(follower) = reached.pop() {
        for index in earlier(follower).filter(|index| !leaving[*index].is_terminating()) {
            waits.entry(ids[index].clone()).or_insert(leaving[follower]);
            followers[index] -= 1;
            reached.extend((followers[index] == 0).then_some(index));
        }
    }
    waits
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::marks;

    /// `b:a` is an object that came after `a`. A capital letter is terminating.
    fn waiting(objects: &str) -> String {
        let named = |name: char| json!({"metadata": {"name": name.to_ascii_lowercase()}});
        let object = |word: &str| {
            let (name, after) = (word.chars().next().unwrap(), word.chars().skip(2));
            let after = Vec::from_iter(after.map(|name| key(&ObjectId::of(&named(name)))));
            let mut object = named(name);
            object["metadata"]["annotations"] = json!({marks::STATE: json!({"after": after}).to_string()});
            object["metadata"]["deletionTimestamp"] = json!(name.is_uppercase().then_some("now"));
            object
        };
        let objects = Vec::from_iter(objects.split(' ').map(object));
        let waits = deletion_waits(&Vec::from_iter(&objects), |id| (id.name == "z").then(After::new));
        BTreeSet::from_iter(waits.into_keys().map(|id| id.name)).into_iter().collect()
    }

    #[test]
    fn an_object_waits_for_those_that_came_after_it() {
        for (objects, wanted) in [
            ("a b c", ""),
            ("a b:a c:b d", "ab"),
            ("a b C:ab", "ab"),
            ("b:a", ""),
            ("a:b b:a", ""),
            ("a:b B:a", "a"),
            ("a:a", ""),
            ("a z:a", ""),
        ] {
            assert_eq!(waiting(objects), wanted, "{objects}");
        }
    }

    #[test]
    fn the_stored_key_keeps_its_form() {
        let id = ObjectId::from_mark("Job.batch/shop/migrate").unwrap();
        assert_eq!(key(&id), "3htP6fZLLH0u");
    }
}
