//! The order in which dependents go: `after`, in reverse.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::finalizer::metadata_patch;
use crate::state::State;
use crate::{Desired, Object, ObjectId, Parent, Policy, canonical, is_ours, marks};

/// The objects that one came after, as digests of their identities. The state annotation keeps them.
pub type After = BTreeSet<String>;

pub(crate) fn key(id: &ObjectId) -> String {
    canonical::digest(&id.mark(), 9)
}

/// A merge patch that stores a new order on a dependent that no apply reaches for now.
pub fn order_patch(policy: &Policy, parent: &Parent, desired: &Desired, live: &Value) -> Option<Value> {
    let mut state = State::of(live).filter(|state| state.has_other_order_than(&desired.follows))?;
    state.after = Some(desired.follows.clone());
    let annotations = json!({marks::STATE: serde_json::to_string(&state).ok()?});
    (is_ours(policy, parent, live) && !live.is_terminating()).then(|| metadata_patch(live, "annotations", annotations))
}

/// The objects that have to wait, each with one that must be gone first.
///
/// `leaving` are all that are to go and still exist. Those that are `staying` hold up nothing, but hand the order on.
/// `declared` is what the last output said of one, if that is known; its annotation may be older.
pub fn deletion_waits<'v>(
    leaving: &[&'v Value],
    staying: &[&Value],
    declared: impl Fn(&ObjectId) -> Option<After>,
) -> HashMap<ObjectId, &'v Value> {
    let id_and_after = |live: &&Value| {
        let id = ObjectId::of(live);
        let after = declared(&id).or_else(|| State::of(live)?.after);
        (id, after.unwrap_or_default())
    };
    let (mut ids, mut after): (Vec<_>, Vec<_>) = leaving.iter().map(id_and_after).unzip();
    if after.iter().all(After::is_empty) {
        return HashMap::new();
    }
    for (id, its) in staying.iter().map(id_and_after) {
        ids.push(id);
        after.push(its);
    }
    let by_key = HashMap::<_, _>::from_iter(ids.iter().map(key).zip(0..));
    let earlier = |index: usize| after[index].iter().filter_map(|key| by_key.get(key).copied());
    let mut followers = vec![0; ids.len()];
    (0..ids.len()).flat_map(earlier).for_each(|index: usize| followers[index] += 1);

    // Annotations of different ages can form a cycle. Its members are never reached here, so none waits for ever.
    let is_going = |index: usize| leaving.get(index).is_some_and(|live| live.is_terminating());
    let mut reached = Vec::from_iter((0..ids.len()).filter(|at| followers[*at] == 0 || is_going(*at)));
    let mut waits = vec![None; ids.len()];
    while let Some(follower) = reached.pop() {
        let awaited = leaving.get(follower).copied().or(waits[follower]);
        for index in earlier(follower).filter(|index| !is_going(*index)) {
            waits[index] = waits[index].or(awaited);
            followers[index] -= 1;
            reached.extend((followers[index] == 0).then_some(index));
        }
    }
    ids.into_iter().zip(waits).take(leaving.len()).filter_map(|(id, awaited)| Some((id, awaited?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `b:a` is an object that came after `a`. A capital letter is terminating, and a digit stays.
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
        let (staying, leaving): (Vec<_>, Vec<_>) =
            objects.iter().partition(|object| object.metadata()["name"].text().parse::<u8>().is_ok());
        let waits = deletion_waits(&leaving, &staying, |id| (id.name == "z").then(After::new));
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
            ("a 1:a", ""),
            ("a 1:a 2:1 c:2", "a"),
            ("a 1:a C:1", "a"),
            ("a 1:a b:1 2:b", "a"),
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
