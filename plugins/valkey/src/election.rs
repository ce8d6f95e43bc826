//! Which server is to be the primary. A write that `WAIT` confirmed is on the primary and on at least one other.

use std::cmp::Reverse;

use crate::server::Info;

#[derive(Debug, PartialEq)]
pub enum Choice {
    Keep(usize),
    Promote(usize),
    Wait(&'static str),
}

/// A server that does not answer is `None`. `last` and `id` are from the status.
pub fn choose(servers: &[Option<&Info>], last: Option<usize>, id: &str) -> Choice {
    let find = |wanted: &dyn Fn(&Info) -> bool| servers.iter().position(|info| info.is_some_and(wanted));
    let former = last.and_then(|index| Some((index, servers[index]?)));
    // One that has replicas may be confirming writes, whatever the status says.
    let serving = find(&|info| info.source.is_none() && info.has_replicas);
    let standing = former.filter(|(_, info)| info.source.is_none() && (info.has_replicas || serving.is_none()));
    if let Some(index) = standing.map(|(index, _)| index).or(serving) {
        return Choice::Keep(index);
    }
    // Any of the others may be the one that has a write, so each must tell how far it has come.
    let progress = |(index, info): (usize, &Option<&Info>)| {
        let info = (*info)?;
        let (_, offset) =
            [(&info.id, info.offset), (&info.before.0, info.before.1)].into_iter().find(|(own, _)| *own == id)?;
        Some((offset, info.source.is_none(), Reverse(index)))
    };
    let others = servers.iter().enumerate().filter(|(index, _)| Some(*index) != last);
    match (others.map(progress).collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max()), former) {
        (Some((.., Reverse(index))), _) => Choice::Promote(index),
        // It has restarted, and its volume has every write. Without keys it may have lost that volume.
        (_, Some((index, info))) if info.has_keys => Choice::Promote(index),
        _ if servers.iter().all(|info| info.is_some_and(|info| !info.has_keys)) => Choice::Promote(last.unwrap_or(0)),
        _ => Choice::Wait("no server that answers is sure to have every confirmed write"),
    }
}

#[test]
fn only_a_server_that_has_every_confirmed_write_is_chosen() {
    let restarted = Info { source: Some(Default::default()), has_keys: true, id: "new".into(), ..Info::default() };
    let empty = Info { has_keys: false, ..restarted.clone() };
    let [at_5, at_9] = [5, 9].map(|offset| Info { id: "id".into(), offset, ..restarted.clone() });
    let alone = Info { source: None, ..at_9.clone() };
    let serving = Info { has_replicas: true, ..alone.clone() };
    let promoted = Info { id: "next".into(), offset: 99, before: ("id".into(), 7), ..alone.clone() };
    let stale = Info { offset: 1000, ..restarted.clone() };
    for (servers, last, wanted) in [
        ([Some(&serving), None, None], Some(0), Some(Choice::Keep(0))),
        ([Some(&alone), Some(&promoted), Some(&at_5)], Some(0), Some(Choice::Keep(0))),
        ([Some(&alone), Some(&serving), Some(&at_5)], Some(0), Some(Choice::Keep(1))),
        ([Some(&at_5), Some(&serving), Some(&at_5)], None, Some(Choice::Keep(1))),
        ([None, Some(&at_5), Some(&at_9)], Some(0), Some(Choice::Promote(2))),
        ([Some(&empty), Some(&at_9), Some(&at_5)], Some(0), Some(Choice::Promote(1))),
        ([None, Some(&at_5), Some(&promoted)], Some(0), Some(Choice::Promote(2))),
        ([None, Some(&at_9), Some(&promoted)], Some(0), Some(Choice::Promote(1))),
        ([Some(&restarted), Some(&restarted), None], Some(1), Some(Choice::Promote(1))),
        ([Some(&empty), Some(&empty), Some(&empty)], None, Some(Choice::Promote(0))),
        ([None, Some(&at_9), None], Some(0), None),
        ([None, Some(&at_9), Some(&stale)], Some(0), None),
        ([Some(&empty), Some(&at_9), Some(&restarted)], Some(0), None),
        ([Some(&empty), Some(&empty), None], None, None),
        ([Some(&restarted), Some(&restarted), Some(&restarted)], None, None),
    ] {
        let chosen = Some(choose(&servers, last, "id")).filter(|choice| !matches!(choice, Choice::Wait(_)));
        assert_eq!(chosen, wanted, "{:?}", servers.map(|info| info.map(|info| (&info.id, info.offset))));
    }
}
