//! An atomic list or map with ignored fields or additive members. The server gives it one manager, so
//! it is sent whole, with what is not ours carried over from the live value.

use serde_json::{Map, Value};

use super::field_cursor::field_names;
use super::ignored::{compare_ignored, ignored_and_absent, keep_remembering, remember};
use super::order::Order;
use super::pairing::pair;
use super::{Composer, Evidence, FieldCursor, KeepLive};
use crate::compare::{covers, same};
use crate::object::is_empty_collection;
use crate::{ConflictPolicy, FieldAction, Object, marks};

pub(super) fn compose_shared(
    composer: &mut Composer<'_>,
    at: &FieldCursor<'_>,
    declared: Option<&Value>,
    live: Option<&Value>,
) -> Option<Value> {
    let identity = at.identity();
    let ours = declared.and_then(|declared| at.unignored(declared));
    let held = at.ours.is_some();
    let remembered = composer.settings.remembered;
    // If the rule is new and only we hold the list, all of its members are ours.
    let all_ours =
        live.filter(|_| held && at.others.is_empty() && at.rules.additive.is_some() && !remembered.digest.is_empty());
    let before = remembered.shared.get(&identity).or(all_ours);
    if declared.is_none() && !held && before.is_none() {
        return None;
    }
    // If we declare no members, remember an empty list, so that the live ones count as others'.
    let noted = ours.clone().or_else(|| live.and(at.rules.additive).map(|_| Value::Array(Vec::new())));
    let noted = noted.map(|mut noted| {
        // A member that a patch finds in the list is not its to remove.
        if let (Value::Array(members), Some(live), Some(_)) = (&mut noted, live, at.rules.additive)
            && marks::is_parents_manager(composer.settings.conflict_rules.manager)
        {
            let had = before.map_or(&[][..], Object::items);
            let is_there = |member: &Value| live.items().iter().any(|one| same(member, Some(one), at.schema.item()));
            members.retain(|member| had.contains(member) || !is_there(member));
        }
        noted
    });
    composer.state.shared.extend(noted.map(|noted| (identity.clone(), noted)));

    let wrote = std::mem::take(&mut composer.needs_write);
    let merged = merge(composer, at, declared, live, before);
    let sets_once = composer.needs_write;
    composer.needs_write |= wrote;

    let Some(live) = live else { return composer.claim(at, &merged?, None) };
    let Some(merged) = merged else {
        let untouched = at.rules.additive.is_some() || before.is_some_and(|before| !differs(at, before, live));
        if !held
            && untouched
            && !is_empty_collection(live)
            && !at.holders().any(|rival| composer.settings.conflict_rules.is_peer(rival))
        {
            composer.abandoned.push(at.path());
            composer.act(at, FieldAction::Remove, None, Some(live));
        }
        return None;
    };
    if composer.settings.keep_live == KeepLive::All {
        return Some(merged);
    }
    let settled = held && composer.settings.evidence != Evidence::Values && before == ours.as_ref() && !sets_once;
    if settled || same(&merged, Some(live), at.schema) {
        composer.note(at, FieldAction::InSync, declared, Some(live));
        return (held || declared.is_some()).then(|| live.clone());
    }
    if at.others.is_empty() {
        composer.act(at, composer.change(at), Some(&merged), Some(live));
        return Some(merged);
    }

    let tampered =
        !held && [before.or(ours.as_ref()), ours.as_ref()].iter().flatten().all(|was| differs(at, was, live));
    let policy = match composer.conflict_policy_at(at) {
        policy if tampered || at.holders().any(|rival| composer.settings.conflict_rules.is_peer_in_shared(rival)) => {
            policy
        }
        _ => ConflictPolicy::Force,
    };
    if policy == ConflictPolicy::Yield {
        composer.needs_write = wrote;
        composer.state.shared.extend(before.map(|before| (identity, before.clone())));
    }
    composer.contest(at, policy, &merged, Some(live))
}

/// `before` is what we declared here at our last write.
fn merge(
    composer: &mut Composer<'_>,
    at: &FieldCursor<'_>,
    declared: Option<&Value>,
    live: Option<&Value>,
    before: Option<&Value>,
) -> Option<Value> {
    if at.rules.ignored.is_some() {
        let Some(live) = live else { return ignored_and_absent(composer, at, declared?) };
        remember(composer, at);
        compare_ignored(composer, at, declared, live);
        return (composer.settings.keep_live != KeepLive::All || !at.rules.is_never_set()).then(|| live.clone());
    }
    if at.rules.dividing().is_none() || (declared.is_none() && at.is_record()) {
        return declared.cloned();
    }
    let merged: Value = match declared.or(live)? {
        Value::Object(_) => {
            keep_remembering(composer, at);
            let mut merged = Map::new();
            for name in field_names(at, declared, live) {
                let [declared, live, before] = [declared, live, before].map(|value| value?.get(name));
                merged.extend(
                    merge(composer, &at.field(name), declared, live, before).map(|value| (name.clone(), value)),
                );
            }
            merged.into()
        }
        Value::Array(_) => {
            let [declared, live, before] = [declared, live, before].map(|list| list.map_or(&[][..], Object::items));
            merge_members(composer, at, declared, live, before).into()
        }
        _ => return declared.cloned(),
    };
    let wanted = declared.is_some_and(|declared| at.is_record() || is_empty_collection(declared));
    (wanted || !is_empty_collection(&merged)).then_some(merged)
}

fn merge_members(
    composer: &mut Composer<'_>,
    at: &FieldCursor<'_>,
    declared: &[Value],
    live: &[Value],
    before: &[Value],
) -> Vec<Value> {
    let additive = at.rules.additive.is_some();
    let mut earlier: Vec<Option<&Value>> = vec![None; live.len()];
    for (member, twin) in before.iter().zip(pair(at, before, live, &[], at.is_ours())) {
        if let Some(twin) = twin {
            earlier[twin] = Some(member);
        }
    }
    let twins = pair(at, declared, live, &earlier, false);
    let mut order = Order::default();
    let mut paired = vec![false; live.len()];

    for (member, position) in declared.iter().zip(twins) {
        let (twin, before) = position.map_or((None, None), |position| (Some(&live[position]), earlier[position]));
        let cursor = at.member(member, twin).added(twin.is_none());
        let as_before = before.is_some() && before == cursor.unignored(member).as_ref();
        // A member with no name is remembered by its fields, so a changed one looks new and is not.
        let cursor = cursor.sealed(before.is_some() && !as_before && at.naming(member).is_empty());
        if let Some(position) = position {
            paired[position] = true;
        }
        let Some(merged) = merge(composer, &cursor, Some(member), twin, before) else { continue };
        // What was added to an unchanged member stays if a webhook added it, or if others may add to this list.
        let unchanged = as_before && (additive || at.is_ours()) && covers(&merged, twin, cursor.schema);
        let sent =
            twin.filter(|_| unchanged && composer.settings.keep_live != KeepLive::All).cloned().unwrap_or(merged);
        order.add(sent, position, additive || cursor.rules.ignored.is_some());
    }
    for (position, member) in live.iter().enumerate().filter(|(position, _)| !paired[*position]) {
        let kept = merge(composer, &at.member(member, None), None, Some(member), None);
        if let Some(kept) = kept.or_else(|| (additive && earlier[position].is_none()).then(|| member.clone())) {
            order.add(kept, Some(position), true);
        }
    }
    order.finish()
}

/// Whether someone has put another value in place of one in `ours`. A removal is no such change.
fn differs(at: &FieldCursor<'_>, ours: &Value, live: &Value) -> bool {
    match (ours, live) {
        _ if at.rules.ignored.is_some() => false,
        (Value::Object(ours), Value::Object(live)) => live.iter().any(|(name, value)| {
            let field = at.field(name);
            match ours.get(name) {
                Some(ours) => differs(&field, ours, value),
                None => !at.schema.is_struct() && field.unignored(value).is_some(),
            }
        }),
        (Value::Array(ours), Value::Array(live)) => {
            let twins = pair(at, ours, live, &[], false);
            let changed = |(ours, twin): (&Value, &Option<usize>)| {
                twin.is_some_and(|twin| differs(&at.member(ours, Some(&live[twin])), ours, &live[twin]))
            };
            let unignored = |member: &&Value| at.member(member, None).rules.ignored.is_none();
            let paired = twins.iter().flatten().map(|twin| &live[*twin]).filter(unignored).count();
            let intruders = at.rules.additive.is_none() && live.iter().filter(unignored).count() > paired;
            intruders || ours.iter().zip(&twins).any(changed)
        }
        _ => !covers(ours, Some(live), at.schema),
    }
}
