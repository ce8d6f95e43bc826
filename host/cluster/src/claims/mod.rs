//! One writer for each Reconciler.
//!
//! Each host has one Lease, which lists what it claims. It posts a claim, then reads the other Leases, and writes only
//! if none excludes it. Of two hosts that post at once, at least one sees the other, steps back and tries again later.

mod board;
mod rounds;
mod survey;
mod territory;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use self::board::Board;
pub use self::board::COMMON_NAMESPACE;
pub use self::survey::hosted;
pub use self::territory::Territory;
use crate::leases::RELEASE_DEADLINE;
use crate::{Cluster, Leadership, Leases};

pub struct Claims {
    pub host_namespace: String,
    leases: Arc<Leases>,
    /// The host's. It claims nothing while it is not elected.
    elected: Leadership,
    seats: Mutex<Seats>,
    /// What other live hosts claimed at the last look.
    others: Mutex<Vec<Territory>>,
    changed: Notify,
    /// Whether the Lease may still list a claim.
    has_posted: watch::Sender<bool>,
}

#[derive(Default)]
struct Seats {
    /// In the order of their making.
    by_id: BTreeMap<u64, Seat>,
    next_id: u64,
}

struct Seat {
    wanted: Territory,
    /// What the leadership is for. `wanted` covers it.
    held: Option<Territory>,
    leadership: Leadership,
    /// `None` until `wanted` has been asked for.
    answer: watch::Sender<Option<Result<(), String>>>,
    /// The last reason for standing by that was logged.
    told: Option<String>,
}

impl Seat {
    fn is_held(&self) -> bool {
        self.leadership.term().is_some()
    }
}

impl Claims {
    /// Without the right to the common namespace, the Lease goes into `host_namespace` and those that it claims.
    pub fn start(leases: Arc<Leases>, cluster: &Cluster, host_namespace: &str) -> Arc<Self> {
        let board = Board::new(leases.clone(), cluster.shard, host_namespace);
        let claims = Arc::new(Self {
            host_namespace: host_namespace.into(),
            leases,
            elected: cluster.leadership.clone(),
            seats: Mutex::default(),
            others: Mutex::default(),
            changed: Notify::new(),
            has_posted: watch::Sender::new(false),
        });
        claims.leases.runtime.spawn(claims.clone().run(board));
        claims
    }

    pub fn claim(self: &Arc<Self>, wanted: Territory) -> Claim {
        let (leadership, answer) = (self.elected.part(), watch::Sender::new(None));
        let mut seats = self.seats.lock();
        let claim = Claim {
            claims: self.clone(),
            id: seats.next_id,
            leadership: leadership.clone(),
            answer: answer.subscribe(),
        };
        seats.by_id.insert(claim.id, Seat { wanted, held: None, leadership, answer, told: None });
        seats.next_id += 1;
        self.changed.notify_one();
        claim
    }

    /// Whether the host may write for any of its Reconcilers, or could if it had one.
    pub fn leads(&self) -> bool {
        let seats = &self.seats.lock().by_id;
        self.elected.term().is_some() && (seats.is_empty() || seats.values().any(Seat::is_held))
    }

    /// What other hosts run under the same name, and with no parent in common.
    pub fn neighbours(&self, own: &Territory) -> Vec<Territory> {
        let others = self.others.lock();
        others.iter().filter(|other| other.reconciler == own.reconciler && !other.overlaps(own)).cloned().collect()
    }

    /// Gives the Lease a moment to show that every claim has been dropped, so that a standby need not wait.
    pub async fn released(&self) {
        let _ = tokio::time::timeout(RELEASE_DEADLINE, self.has_posted.subscribe().wait_for(|posted| !posted)).await;
    }
}

/// A host's bid to be the writer for one Reconciler. Drop it only after the last write.
pub struct Claim {
    claims: Arc<Claims>,
    id: u64,
    /// It has a term while the claim is held.
    pub leadership: Leadership,
    answer: watch::Receiver<Option<Result<(), String>>>,
}

impl Claim {
    /// Waits until it has been asked for once.
    pub async fn answered(&mut self) -> Result<(), String> {
        self.answer.wait_for(Option::is_some).await.ok().and_then(|answer| answer.clone()).unwrap_or(Ok(()))
    }

    /// If the claim is held and cannot grow, it stays as it was. One that is not held just waits for the new territory.
    pub async fn change_to(&mut self, territory: Territory) -> Result<(), String> {
        let must_ask = self.with_seat(|seat| {
            seat.wanted = territory.clone();
            match seat.held.take().filter(|_| seat.is_held()) {
                Some(held) if !held.covers(&territory) => {
                    seat.wanted = held.clone().join(territory);
                    seat.held = Some(held);
                    seat.answer.send_replace(None);
                    true
                }
                Some(_) => {
                    seat.held = Some(territory);
                    false
                }
                None => {
                    seat.leadership.close();
                    false
                }
            }
        });
        if !must_ask {
            return Ok(());
        }
        self.answered().await.inspect_err(|_| {
            self.with_seat(|seat| seat.held.iter().for_each(|held| seat.wanted.clone_from(held)));
        })
    }

    /// Gives up the rest, if the claim covers this territory.
    pub fn shrink_to(&self, territory: Territory) {
        self.with_seat(|seat| {
            if seat.held.as_ref().unwrap_or(&seat.wanted).covers(&territory) {
                seat.held = seat.held.take().and(Some(territory.clone()));
                seat.wanted = territory;
            }
        });
    }

    fn with_seat<T: Default>(&self, change: impl FnOnce(&mut Seat) -> T) -> T {
        let mut seats = self.claims.seats.lock();
        let Some(seat) = seats.by_id.get_mut(&self.id) else { return T::default() };
        let (before, result) = (seat.wanted.clone(), change(seat));
        if seat.wanted != before || seat.answer.borrow().is_none() {
            self.claims.changed.notify_one();
        }
        result
    }
}

impl Drop for Claim {
    // The term is left to run out, so that the last Events are still sent.
    fn drop(&mut self) {
        self.claims.seats.lock().by_id.remove(&self.id);
        self.claims.changed.notify_one();
    }
}
