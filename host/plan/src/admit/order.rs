//! Turns `after` instructions into waves of writes.

use std::collections::HashMap;

use crate::problem::refused;
use crate::{Desired, ObjectId, Problem, Target, deletion_order, text};

pub(super) fn resolve(objects: &mut [Desired], waits: &[Vec<Target>]) -> Result<(), Problem> {
    let by_name = if waits.iter().any(|targets| !targets.is_empty()) { by_name(objects) } else { HashMap::new() };
    let mut followers = vec![Vec::new(); objects.len()];
    for (index, targets) in waits.iter().enumerate() {
        for target in targets {
            let earlier = find(objects, &by_name, (&objects[index].id, &objects[index].shown), target)?;
            objects[index].after.push(earlier);
            let key = deletion_order::key(&objects[earlier].id);
            objects[index].follows.insert(key);
            followers[earlier].push(index);
        }
        objects[index].wave = usize::from(!objects[index].id.kind.holds_others());
    }

    let mut unplaced: Vec<usize> = objects.iter().map(|object| object.after.len()).collect();
    let mut placed: Vec<usize> = (0..objects.len()).filter(|index| unplaced[*index] == 0).collect();
    while let Some(earlier) = placed.pop() {
        for &follower in &followers[earlier] {
            objects[follower].wave = objects[follower].wave.max(objects[earlier].wave + 1);
            objects[follower].stage = objects[follower].stage.max(objects[earlier].stage);
            unplaced[follower] -= 1;
            if unplaced[follower] == 0 {
                placed.push(follower);
            }
        }
    }
    let stuck = objects.iter().zip(&unplaced).filter(|(_, unplaced)| **unplaced > 0);
    match text::first_few(stuck.map(|(object, _)| object.shown.clone()), ", ") {
        stuck if stuck.is_empty() => Ok(()),
        stuck => Err(refused(&stuck, "can never be written: the after instructions form a cycle")),
    }
}

pub(super) fn by_name(objects: &[Desired]) -> HashMap<String, Vec<usize>> {
    let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, object) in objects.iter().enumerate() {
        by_name.entry(object.id.name.clone()).or_default().push(index);
    }
    by_name
}

pub(super) fn find(
    objects: &[Desired],
    by_name: &HashMap<String, Vec<usize>>,
    (waiting, shown): (&ObjectId, &str),
    target: &Target,
) -> Result<usize, Problem> {
    let unusable = |fault| {
        let name = target.name.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        refused(shown, &format!("comes after {}{name}, {fault}", target.kind))
    };
    let name = target.name.as_ref().ok_or_else(|| unusable("which needs a name"))?;
    let mut found: Vec<usize> = by_name.get(name).into_iter().flatten().copied().collect();
    found.retain(|index| target.names(&objects[*index].id));
    let nearby = |index: &usize| objects[*index].id.namespace == waiting.namespace;
    if found.iter().any(nearby) {
        found.retain(nearby);
    }
    match found[..] {
        [only] => Ok(only),
        [] => Err(unusable("which is not in the output")),
        _ => Err(unusable("which fits several objects; add the group or the namespace")),
    }
}
