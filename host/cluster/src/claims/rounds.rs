//! Acquires, renews and gives up all the claims of a host, with one write for each round.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use tracing::{error, info, warn};

use super::board::Board;
use super::{Claims, Seat, Territory};
use crate::ApiError;

/// The annotations of an object may take 256 KiB, and a Lease that is refused would stop every Reconciler.
const MAX_NOTICE_BYTES: usize = 240 << 10;

/// What is posted for one seat.
struct Bid {
    territory: Territory,
    /// Others have been able to see all of it since before the seat got it, so no second look is needed.
    is_renewal: bool,
}

impl Claims {
    pub(super) async fn run(self: Arc<Self>, mut board: Board) {
        let mut has_failed = false;
        loop {
            let term = self.elected.term();
            let is_idle = self.seats.lock().by_id.is_empty() && !*self.has_posted.borrow();
            let result = if is_idle { Ok(()) } else { self.round(&mut board).await };
            match &result {
                Ok(()) if is_idle => {}
                Ok(()) => board.remove_dead().await,
                Err(error) => {
                    if !has_failed && error.code() != Some(409) {
                        error!("cannot renew its claims, without which it stops writing: {error}");
                    }
                    let seats = self.seats.lock();
                    let unanswered = seats.by_id.values().filter(|seat| seat.answer.borrow().is_none());
                    unanswered.for_each(|seat| _ = seat.answer.send_replace(Some(Err(error.to_string()))));
                }
            }
            has_failed = result.is_err();
            let is_waiting = has_failed || !self.seats.lock().by_id.values().all(Seat::is_held);
            let pause = tokio::time::timeout(self.leases.pause(is_waiting), self.changed.notified());
            self.elected.during(term, pause).await;
        }
    }

    async fn round(&self, board: &mut Board) -> Result<(), ApiError> {
        let named =
            BTreeSet::from_iter(self.seats.lock().by_id.values().flat_map(|seat| seat.wanted.namespaces.clone()));
        self.leases.in_time(board.read(&named)).await?;
        *self.others.lock() = board.others();
        let (bids, until) = (self.bids(board), self.leases.end_of_term(Instant::now()));
        if !bids.is_empty() || !board.posted().is_empty() {
            self.has_posted.send_replace(true);
            self.leases.in_time(board.post(bids.values().map(|bid| bid.territory.clone()).collect())).await?;
        }
        self.has_posted.send_replace(!bids.is_empty());

        let mut unconfirmed = bids;
        unconfirmed.retain(|id, bid| {
            let seats = self.seats.lock();
            // A term that has run out in the meantime may have let another host in.
            !(bid.is_renewal && seats.by_id.get(id).is_none_or(|seat| seat.leadership.prolong(until)))
        });
        if !unconfirmed.is_empty() && !board.posted().is_empty() {
            self.leases.in_time(board.read(&named)).await?;
        }
        let mut seats = self.seats.lock();
        for (id, Bid { territory, .. }) in unconfirmed {
            let Some(seat) = seats.by_id.get_mut(&id) else { continue };
            match board.rival(&territory, false) {
                Some(rival) => seat.refuse(rival),
                None if territory.covers(&seat.wanted) => seat.grant(until),
                // It has asked for more since the bid, and the next round answers that.
                None => _ = seat.leadership.prolong(until),
            }
        }
        Ok(())
    }

    /// Ends the terms that cannot go on, and says what to post for the other seats.
    fn bids(&self, board: &Board) -> BTreeMap<u64, Bid> {
        let (mut seats, mut bids, mut size) = (self.seats.lock(), BTreeMap::new(), 0);
        let is_elected = self.elected.term().is_some();
        for (id, seat) in &mut seats.by_id {
            let is_posted = |held: &Territory| board.posted().iter().any(|posted| posted.covers(held));
            // A rival that posts where we do has seen a posted claim, and steps back.
            let stands = |held: &Territory| seat.is_held() && board.rival(held, is_posted(held)).is_none();
            seat.held = seat.held.clone().filter(stands);
            if seat.held.is_none() {
                seat.leadership.close();
            }
            if !is_elected {
                seat.answer.send_replace(Some(Err("another host is elected".into())));
                continue;
            }
            let bytes = |territory: &Territory| serde_json::to_vec(territory).map_or(0, |json| json.len() + 1);
            let obstacle = match size + bytes(&seat.wanted) > MAX_NOTICE_BYTES {
                true => Some("the host's Lease has no room for it; share the Reconcilers among more hosts".into()),
                false if seat.held.as_ref() == Some(&seat.wanted) => None,
                false => board.rival(&seat.wanted, false),
            };
            let territory = if obstacle.is_some() { seat.held.clone() } else { Some(seat.wanted.clone()) };
            obstacle.into_iter().for_each(|obstacle| seat.refuse(obstacle));
            if let Some(territory) = territory {
                size += bytes(&territory);
                let is_renewal = seat.held.as_ref() == Some(&territory) && is_posted(&territory);
                bids.insert(*id, Bid { territory, is_renewal });
            }
        }
        bids
    }
}

impl Seat {
    fn grant(&mut self, until: Instant) {
        self.held = Some(self.wanted.clone());
        self.leadership.extend(until);
        if self.told.take().is_some() {
            info!(reconciler = self.wanted.reconciler, "taking over, since no other host runs it");
        }
        self.answer.send_replace(Some(Ok(())));
    }

    fn refuse(&mut self, why: String) {
        if !self.is_held() && self.told.replace(why.clone()).as_ref() != Some(&why) {
            warn!(reconciler = self.wanted.reconciler, "standing by: {why}");
        }
        self.answer.send_replace(Some(Err(why)));
    }
}
