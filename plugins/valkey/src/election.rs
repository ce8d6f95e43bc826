//! Which server is to be the primary. A write that `WAIT` confirmed is on the primary and on at least one other.

use std::cmp::Reverse;

use crate::server::Info;

const SAVING: &str = "the most advanced replica is still writing its log";

#[derive(Debug, PartialEq)]
pub enum Choice {
    Keep(usize),
    Promote(usize),
    Wait(&'static str),
}

/// Takes every server that may have confirmed a write. One that does not answer is `None`.
pub fn choose(servers: &[Option<&Info>], last: Option<usize>) -> Choice {
    let former = last.and_then(|index| Some((index, servers[index]?)));
    // Only a replica's word counts. A primary that was cut off may still count connections that are long dead.
    let is_serving =
        |info: &Info| info.is_primary() && servers.iter().flatten().any(|one| one.is_linked && one.id == info.id);
    let serving = servers.iter().position(|info| info.is_some_and(is_serving));
    let standing = former.filter(|(_, info)| info.is_primary() && (is_serving(info) || serving.is_none()));
    if let Some(index) = standing.map(|(index, _)| index).or(serving) {
        return Choice::Keep(index);
    }
    // Any of the others may be the one that has a write, so all must tell how far they are in one history. One alone
    // may have restarted, and know of none.
    let others = Vec::from_iter(servers.iter().enumerate().filter(|(index, _)| Some(*index) != last));
    let furthest_in = |id: &String| {
        let progress = |(index, info): &(usize, &Option<&Info>)| {
            info.and_then(|info| Some((info.offset_in(id)?, info.is_primary(), Reverse(*index))))
        };
        others.iter().map(progress).collect::<Option<Vec<_>>>()?.into_iter().max().filter(|_| others.len() > 1)
    };
    match (servers.iter().flatten().find_map(|info| furthest_in(&info.id)), former) {
        (Some((.., Reverse(index))), _) if servers[index].is_some_and(|info| info.is_rewriting) => Choice::Wait(SAVING),
        (Some((.., Reverse(index))), _) => Choice::Promote(index),
        // It has restarted, and its volume has every write. Without data it may have lost that volume.
        (_, Some((index, info))) if info.has_data => Choice::Promote(index),
        _ if !servers.is_empty() && servers.iter().all(|info| info.is_some_and(|info| !info.has_data)) => {
            Choice::Promote(last.unwrap_or(0))
        }
        _ => Choice::Wait("no server that answers is sure to have every confirmed write"),
    }
}

#[test]
fn only_a_server_that_has_every_confirmed_write_is_chosen() {
    let replica = |id: &str, offset| Info {
        source: Some(Default::default()),
        has_data: true,
        id: id.into(),
        offset,
        ..Info::default()
    };
    let [at_5, at_9, again_a, again_b] =
        [("id", 5), ("id", 9), ("a", 0), ("b", 0)].map(|(id, offset)| replica(id, offset));
    let [empty_a, empty_b, empty_c] = ["a", "b", "c"].map(|id| Info { has_data: false, ..replica(id, 0) });
    let (primary, linked) = (Info { source: None, ..at_9.clone() }, Info { is_linked: true, ..at_5.clone() });
    let promoted = Info { source: None, before: ("id".into(), 7), ..replica("next", 99) };
    let follower = Info { is_linked: true, before: ("id".into(), 5), ..replica("next", 99) };
    let (keep, promote) = (|index| Some(Choice::Keep(index)), |index| Some(Choice::Promote(index)));
    for (servers, last, wanted) in [
        (&[Some(&primary), None, None][..], Some(0), keep(0)),
        (&[Some(&primary), Some(&promoted), Some(&at_5)], Some(0), keep(0)),
        (&[Some(&primary), Some(&promoted), Some(&follower)], Some(0), keep(1)),
        (&[Some(&linked), Some(&primary), Some(&at_5)], None, keep(1)),
        (&[None, Some(&at_5), Some(&at_9)], Some(0), promote(2)),
        (&[Some(&empty_a), Some(&at_9), Some(&at_5)], Some(0), promote(1)),
        (&[None, Some(&at_5), Some(&promoted)], Some(0), promote(2)),
        (&[None, Some(&at_9), Some(&promoted)], Some(0), promote(1)),
        (&[Some(&again_a), Some(&again_b), None], Some(1), promote(1)),
        (&[Some(&empty_a), Some(&empty_b), Some(&empty_c)], None, promote(0)),
        (&[Some(&empty_a)], Some(0), promote(0)),
        // The old primary is back while its successor is away.
        (&[Some(&primary), None, Some(&follower)], Some(1), None),
        (&[Some(&at_5), None, Some(&follower)], Some(1), None),
        (&[None, Some(&at_9), None], Some(0), None),
        (&[None, Some(&at_5), Some(&Info { is_rewriting: true, ..at_9.clone() })], Some(0), None),
        (&[None, Some(&again_a)], Some(0), None),
        (&[Some(&empty_a), Some(&at_9), Some(&again_b)], Some(0), None),
        (&[Some(&empty_a), Some(&empty_b), None], None, None),
        (&[Some(&again_a), Some(&again_b), Some(&at_9)], None, None),
    ] {
        let chosen = Some(choose(servers, last)).filter(|choice| !matches!(choice, Choice::Wait(_)));
        assert_eq!(
            chosen,
            wanted,
            "{:?}",
            Vec::from_iter(servers.iter().map(|info| info.map(|info| (&info.id, info.offset))))
        );
    }
}
