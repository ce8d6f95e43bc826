//! Tells which live member of an atomic list is which declared one.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use super::FieldCursor;
use crate::canonical;
use crate::compare::{covers, same};

/// Past this many comparisons, members that have no name and no exact twin stay unpaired.
const MAX_COMPARISONS: usize = 1_000_000;

struct Member<'v> {
    whole: &'v Value,
    name: Vec<(String, String)>,
    /// Absent where the member is ignored as a whole.
    unignored: Option<Value>,
    earlier: Option<&'v Value>,
}

impl Member<'_> {
    fn content(&self) -> &Value {
        self.unignored.as_ref().unwrap_or(self.whole)
    }
}

/// For each declared member, the index of its live match. `earlier` has what each live member was declared as.
/// If the list is `untouched` since our write, whatever was added to a member is the server's doing.
pub(crate) fn pair<'v>(
    list: &FieldCursor<'_>,
    declared: &'v [Value],
    live: &'v [Value],
    earlier: &[Option<&'v Value>],
    untouched: bool,
) -> Vec<Option<usize>> {
    let additive = list.rules.additive.is_some();
    let describe = |whole: &'v Value, earlier| {
        let mut name = list.naming(whole);
        // A subject or reference with the same name but another kind or namespace is a different member.
        let scope =
            ["kind", "namespace"].into_iter().filter_map(|key| Some((key.to_owned(), whole.get(key)?.to_string())));
        name.extend(scope.take(if additive && !name.is_empty() { 2 } else { 0 }));
        Member { whole, name, unignored: list.member(whole, None).unignored(whole), earlier }
    };
    let declared: Vec<_> = declared.iter().map(|whole| describe(whole, None)).collect();
    let live: Vec<_> =
        live.iter().enumerate().map(|(index, whole)| describe(whole, earlier.get(index).copied().flatten())).collect();
    let mut pairs = Pairs { twins: vec![None; declared.len()], taken: vec![false; live.len()], declared, live };

    pairs.by_key(|member| Some(canonical::text(member.earlier.unwrap_or(member.content()))));
    // Names may repeat, so match by content before matching by name alone.
    pairs.by_test(|ours, theirs| {
        ours.name == theirs.name && same(ours.content(), Some(theirs.content()), list.schema.item())
    });
    if untouched || !additive {
        pairs.by_test(|ours, theirs| {
            ours.name == theirs.name && covers(ours.content(), Some(theirs.content()), list.schema.item())
        });
    }
    pairs.by_key(|member| (!member.name.is_empty()).then(|| format!("{:?}", member.name)));

    // Two members with different names are different members, wherever they stand.
    let nameless = |ours: &Member<'_>, theirs: &Member<'_>| ours.name.is_empty() || theirs.name.is_empty();
    pairs.by_test(|ours, theirs| {
        (!additive || ours.unignored.is_none())
            && nameless(ours, theirs)
            && list.rules.singles_out(list.schema, ours.whole, theirs.whole)
    });
    let (ours, theirs) = pairs.left_over();
    if !additive && ours.len() == theirs.len() {
        for (one, other) in ours.into_iter().zip(theirs) {
            let (ours, theirs) = (&pairs.declared[one], &pairs.live[other]);
            if nameless(ours, theirs) && ours.unignored.is_some() == theirs.unignored.is_some() {
                pairs.twins[one] = Some(other);
            }
        }
    }
    pairs.twins
}

struct Pairs<'v> {
    declared: Vec<Member<'v>>,
    live: Vec<Member<'v>>,
    twins: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl Pairs<'_> {
    fn left_over(&self) -> (Vec<usize>, Vec<usize>) {
        let ours = (0..self.twins.len()).filter(|index| self.twins[*index].is_none());
        (ours.collect(), (0..self.taken.len()).filter(|index| !self.taken[*index]).collect())
    }

    fn join(&mut self, one: usize, other: Option<usize>) {
        self.twins[one] = other;
        if let Some(other) = other {
            self.taken[other] = true;
        }
    }

    fn by_key(&mut self, key: impl Fn(&Member<'_>) -> Option<String>) {
        let (ours, theirs) = self.left_over();
        let mut waiting: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (key, other) in theirs.into_iter().filter_map(|other| Some((key(&self.live[other])?, other))) {
            waiting.entry(key).or_default().push_back(other);
        }
        for one in ours {
            self.join(one, key(&self.declared[one]).and_then(|key| waiting.get_mut(&key)?.pop_front()));
        }
    }

    fn by_test(&mut self, alike: impl Fn(&Member<'_>, &Member<'_>) -> bool) {
        let (ours, theirs) = self.left_over();
        let mut budget = MAX_COMPARISONS;
        for one in ours {
            let mut free =
                theirs.iter().copied().filter(|other| !self.taken[*other]).take(budget).inspect(|_| budget -= 1);
            let twin = free.find(|other| alike(&self.declared[one], &self.live[*other]));
            self.join(one, twin);
        }
    }
}
