//! Decides who gets memory and who waits.
//!
//! The budget has two parts. A call takes from the *pool* what it has grown to, so small calls are cheap. When its
//! caller's share of the pool is spent, it moves to the *reserve*, with room for its whole limit. A call there never
//! waits again, so calls that hold memory and want more cannot deadlock.

use std::collections::{HashMap, VecDeque};

use super::Caller;

/// A call up to this size may use most of the pool, so that ordinary calls keep their concurrency.
const SMALL: u64 = 4 << 20;

pub(super) type Id = u64;

struct Holding {
    caller: Caller,
    limit: u64,
    bytes: u64,
    in_reserve: bool,
}

#[derive(Clone, Copy, Default)]
struct Share {
    calls: usize,
    pooled: u64,
    /// The one call that may go beyond the caller's share, so that its siblings cannot all get stuck half grown.
    lead: Option<Id>,
}

#[derive(Default)]
pub(super) struct Ledger {
    pool: u64,
    pooled: u64,
    reserve: u64,
    reserved: u64,
    holdings: HashMap<Id, Holding>,
    shares: HashMap<Caller, Share>,
    /// With the size that each wants.
    waiting: VecDeque<(Id, u64)>,
    last_id: Id,
}

impl Ledger {
    /// The last quarter of the container is for the host itself.
    pub fn new(container: u64) -> Self {
        Self { pool: container / 4, reserve: container / 2, ..Self::default() }
    }

    pub fn open(&mut self, caller: Caller, limit: u64) -> Id {
        self.last_id += 1;
        self.holdings.insert(self.last_id, Holding { caller, limit, bytes: 0, in_reserve: false });
        self.shares.entry(caller).or_default().calls += 1;
        self.last_id
    }

    pub fn grow(&mut self, id: Id, size: u64) -> Granted {
        if self.holdings.get(&id).is_none_or(|holding| holding.in_reserve) || self.take_share(id, size) {
            return Granted::AtOnce;
        }
        self.waiting.push_back((id, size));
        Granted::To(self.settle())
    }

    /// Returns the calls that may now go on.
    pub fn close(&mut self, id: Id) -> Vec<Id> {
        let Some(Holding { caller, bytes, in_reserve, .. }) = self.holdings.remove(&id) else { return Vec::new() };
        self.waiting.retain(|(waiter, _)| *waiter != id);
        let share = self.shares.entry(caller).or_default();
        share.calls -= 1;
        share.lead.take_if(|lead| *lead == id);
        if in_reserve {
            self.reserved -= bytes;
            // The caller has had its turn, so its other calls go to the back.
            self.waiting.make_contiguous().sort_by_key(|(waiter, _)| self.holdings[waiter].caller == caller);
        } else {
            share.pooled -= bytes;
            self.pooled -= bytes;
        }
        if share.calls == 0 {
            self.shares.remove(&caller);
        }
        self.settle()
    }

    fn settle(&mut self) -> Vec<Id> {
        let (mut granted, mut next, mut reserve_is_open) = (Vec::new(), 0, true);
        while let Some(&(id, size)) = self.waiting.get(next) {
            let may_lead = self.shares[&self.holdings[&id].caller].lead.is_none_or(|lead| lead == id);
            let goes_on = self.take_share(id, size)
                || may_lead && {
                    // Nobody passes a call that waits for the reserve, or a large one would wait for ever.
                    reserve_is_open = reserve_is_open && self.take_reserve(id);
                    reserve_is_open || self.take_lead(id, size)
                };
            if goes_on {
                self.waiting.remove(next);
                granted.push(id);
                // A move to the reserve leaves room in the pool for those that were passed over.
                (next, reserve_is_open) = (0, true);
            } else {
                next += 1;
            }
        }
        granted
    }

    /// A caller gets only a part of what the others leave, so there is always some left for the next.
    fn take_share(&mut self, id: Id, size: u64) -> bool {
        self.take_pool(id, size, if size <= SMALL { 7 } else { 4 })
    }

    /// While the reserve is taken, one call of each caller can still grow.
    fn take_lead(&mut self, id: Id, size: u64) -> bool {
        let taken = size <= self.pool / 2 && self.take_pool(id, size, 7);
        if taken {
            self.shares.entry(self.holdings[&id].caller).or_default().lead = Some(id);
        }
        taken
    }

    fn take_pool(&mut self, id: Id, size: u64, eighths: u64) -> bool {
        let Some(holding) = self.holdings.get_mut(&id) else { return false };
        let (share, more) = (self.shares.entry(holding.caller).or_default(), size.saturating_sub(holding.bytes));
        let left_by_others = self.pool - (self.pooled - share.pooled);
        let fits = more == 0 || share.pooled.saturating_add(more) <= left_by_others / 8 * eighths;
        if fits {
            holding.bytes += more;
            share.pooled += more;
            self.pooled += more;
        }
        fits
    }

    /// A limit that is larger than the reserve takes all of it.
    fn take_reserve(&mut self, id: Id) -> bool {
        let Some(holding) = self.holdings.get_mut(&id) else { return false };
        let wanted = holding.limit.min(self.reserve);
        let fits = self.reserved + wanted <= self.reserve;
        if fits {
            let share = self.shares.entry(holding.caller).or_default();
            share.lead = Some(id);
            share.pooled -= holding.bytes;
            self.pooled -= holding.bytes;
            self.reserved += wanted;
            (holding.bytes, holding.in_reserve) = (wanted, true);
        }
        fits
    }
}

pub(super) enum Granted {
    AtOnce,
    /// The calls that may now go on. If the one that asked is not among them, it waits.
    To(Vec<Id>),
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn charts() -> Ledger {
        Ledger::new(1024 * MIB)
    }

    fn grows(ledger: &mut Ledger, id: Id, mib: u64) -> bool {
        ledger.grow(id, mib * MIB);
        !ledger.waiting.iter().any(|(waiter, _)| *waiter == id)
    }

    /// Starts calls that grow in step to `size` and stay. Returns those that get there.
    fn sit(ledger: &mut Ledger, caller: &str, calls: usize, size: u64, limit: u64) -> Vec<Id> {
        let mut running = Vec::from_iter((0..calls).map(|_| ledger.open(Caller::new(caller), limit * MIB)));
        (1..=size).for_each(|mib| running.retain(|id| grows(ledger, *id, mib)));
        running
    }

    #[test]
    fn ordinary_calls_do_not_wait() {
        for (calls, size) in [(128, 1), (56, 4), (16, 8)] {
            assert_eq!(sit(&mut charts(), "one", calls, size, 128).len(), calls);
        }
    }

    #[test]
    fn a_caller_that_sits_on_memory_leaves_room_for_others() {
        for (calls, limit) in [(16, 128), (128, 128), (16, 4096), (1, 4096)] {
            let mut ledger = charts();
            assert_ne!(sit(&mut ledger, "hog", calls, limit, limit), [0; 0]);
            assert_eq!(sit(&mut ledger, "hooks", 4, 2, 128).len(), 4, "{calls} of {limit}");
            assert_ne!(sit(&mut ledger, "large", 16, 28, 128), [0; 0], "{calls} of {limit}");
        }
    }

    #[test]
    fn callers_take_turns_at_the_reserve_and_a_large_limit_is_not_passed() {
        let mut ledger = charts();
        let hog = sit(&mut ledger, "hog", 16, 128, 128);
        let [giant, late] =
            [("giant", 4096), ("late", 256)].map(|(name, mib)| ledger.open(Caller::new(name), mib * MIB));
        assert!(!grows(&mut ledger, giant, 2000) && !grows(&mut ledger, late, 200));
        assert!(ledger.close(hog[0]).contains(&giant));
        assert_eq!(ledger.reserved, ledger.holdings[&giant].bytes);
        assert!(ledger.close(giant).contains(&late));
    }

    #[test]
    fn any_mix_of_calls_ends_and_stays_within_the_budget() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let container = MIB << random.u32(6..13);
            let mut ledger = Ledger::new(container);
            // By call: its size, and the size at which it ends.
            let mut calls = HashMap::new();
            let (mut running, mut unstarted) = (Vec::new(), 60);
            while unstarted > 0 || !calls.is_empty() {
                if unstarted > 0 && (running.is_empty() || random.bool()) {
                    let limit = MIB << random.u32(0..13);
                    let id = ledger.open(Caller::new(random.u8(..6)), limit);
                    calls.insert(id, (0, random.u64(..=limit)));
                    running.push(id);
                    unstarted -= 1;
                }
                assert!(!running.is_empty(), "seed {seed}: every call waits");
                let id = running.swap_remove(random.usize(..running.len()));
                let (size, end) = calls[&id];
                if size == end {
                    calls.remove(&id);
                    running.extend(ledger.close(id));
                } else if let Some(&(waiter, _)) = ledger.waiting.back().filter(|_| random.u8(..20) == 0) {
                    // A call is cancelled while it waits.
                    calls.remove(&waiter);
                    running.extend(ledger.close(waiter).into_iter().chain([id]));
                } else {
                    let size = end.min(size + random.u64(1..=size.max(MIB)));
                    calls.insert(id, (size, end));
                    match ledger.grow(id, size) {
                        Granted::AtOnce => running.push(id),
                        Granted::To(ids) => running.extend(ids),
                    }
                }
                let held = |id: &Id| if running.contains(id) { calls[id].0 } else { ledger.holdings[id].bytes };
                let total: u64 = calls.keys().map(|id| held(id).min(ledger.reserve)).sum();
                assert!(total <= container / 4 * 3, "seed {seed}: {total} bytes");
            }
            assert_eq!((ledger.pooled, ledger.reserved, ledger.shares.len()), (0, 0, 0));
        }
    }
}
