//! The rules that users write in annotations.

use serde_json::Value;

use crate::rules::{Effect, Ignorable, Rule, Source};
use crate::{
    DependentKind, GroupKind, Object, ObjectId, Parent, PathEntry, PathError, Policy, Problem, Reason, Target, marks,
    parse_path_list, text,
};

fn annotations(external: bool) -> impl Iterator<Item = (&'static str, Effect)> {
    let effects = [Effect::IgnoreFieldDrift, Effect::IgnoreFields].into_iter().cycle();
    marks::IGNORE_ANNOTATIONS.into_iter().zip(effects).take(if external { 4 } else { 2 })
}

/// The paths in that annotation, and in any misspelling of it.
fn listed<'v>(object: &'v Value, key: &'v str) -> Result<Vec<PathEntry<'v>>, PathError> {
    let lists: Vec<&str> = match key.strip_prefix("trimtab.dev/") {
        Some(name) => crate::annotations::protective(object, name).collect(),
        None => object.annotation(key).into_iter().collect(),
    };
    Ok(lists.into_iter().map(parse_path_list).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

/// What the annotations on one parent ask for.
#[derive(Debug, Default)]
pub struct UserRules {
    pub own: Vec<Rule>,
    targeted: Vec<(Target, Rule)>,
    /// Entries that have no effect, because the Reconciler does not allow them.
    pub not_allowed: Vec<Problem>,
    /// Entries that cannot be understood. They stop every write, except when the parent is deleted.
    pub invalid: Vec<Problem>,
}

impl UserRules {
    /// Whether [`UserRules::read`] needs the kinds that the cluster serves.
    pub fn names_undeclared_kind(policy: &Policy, parent: &Parent) -> bool {
        let lists = annotations(policy.external.is_some()).filter_map(|(key, _)| listed(&parent.object, key).ok());
        let mut targets = lists.flatten().filter_map(|entry| entry.target?.parse::<Target>().ok());
        targets.any(|target| !policy.dependents.iter().any(|declared| target.names_kind(&declared.kind)))
    }

    pub fn read(policy: &Policy, parent: &Parent, served: &[GroupKind]) -> Self {
        let mut rules = Self::default();
        for (key, effect) in annotations(policy.external.is_some()) {
            let mut add = |entry: PathEntry<'_>| match entry.target {
                None => rules.add_own(policy, effect, entry),
                Some(target) => rules.add_targeted(policy, served, effect, target, entry),
            };
            let errors: Vec<PathError> = match listed(&parent.object, key) {
                Ok(entries) => entries.into_iter().filter_map(|entry| add(entry).err()).collect(),
                Err(error) => vec![error],
            };
            rules
                .invalid
                .extend(errors.iter().map(|error| Reason::InvalidPath.because(format!("annotation {key}: {error}"))));
        }
        rules
    }

    fn add_own(&mut self, policy: &Policy, effect: Effect, entry: PathEntry<'_>) -> Result<(), PathError> {
        let info = &policy.parent.info;
        let rule = Rule::new(effect, entry.path, Source::ParentAnnotation, &info.kind, &info.schema).map_err(
            |mut error| {
                // The commonest mistake is to leave out the target.
                let fits = policy
                    .dependents
                    .iter()
                    .find(|kind| kind.rule(effect, entry.path, Source::ParentAnnotation).is_ok());
                error.meant = error.meant.or(fits.map(|fits| format!("{}:{}", fits.kind.kind, entry.path)));
                error
            },
        )?;
        if policy.parent.ignorable.allows(&rule.path) {
            self.own.push(rule);
        } else {
            self.not_allowed.push(not_allowed(entry.text, "resource.ignorable"));
        }
        Ok(())
    }

    fn add_targeted(
        &mut self,
        policy: &Policy,
        served: &[GroupKind],
        effect: Effect,
        target_text: &str,
        entry: PathEntry<'_>,
    ) -> Result<(), PathError> {
        let target: Target = target_text.parse()?;
        let named = policy.dependents.iter().filter(|declared| target.names_kind(&declared.kind));
        let checked: Vec<_> =
            named.map(|kind| (kind, kind.rule(effect, entry.path, Source::ParentAnnotation))).collect();
        if checked.is_empty() && !served.iter().any(|kind| target.names_kind(kind)) {
            let mut error = PathError::new(target_text, "no such kind is served or declared");
            let declared = policy.dependents.iter().map(|declared| declared.kind.kind.as_str());
            let nearest = text::nearest(&target.kind, declared);
            let nearest = nearest.or_else(|| text::nearest(&target.kind, served.iter().map(|kind| kind.kind.as_str())));
            error.meant = nearest.map(str::to_owned);
            return Err(error);
        }
        // Two groups may share a kind's name; the path has to fit one of them.
        if let (Some((_, Err(error))), false) = (checked.first(), checked.iter().any(|(_, rule)| rule.is_ok())) {
            return Err(error.clone());
        }
        for (kind, rule) in checked.into_iter().filter_map(|(kind, rule)| Some((kind, rule.ok()?))) {
            if kind.ignorable.allows(&rule.path) {
                self.targeted.push((Target { group: Some(kind.kind.group.clone()), ..target.clone() }, rule));
            } else {
                self.not_allowed.push(not_allowed(entry.text, &ignorable_option(kind)));
            }
        }
        Ok(())
    }

    pub(crate) fn for_dependent(&self, id: &ObjectId) -> impl Iterator<Item = &Rule> {
        self.targeted.iter().filter(|(target, _)| target.names(id)).map(|(_, rule)| rule)
    }
}

/// The rules on a live dependent, and the entries without effect. An error stops writes to it.
pub fn rules_on_dependent(
    kind: &DependentKind,
    live: &Value,
    shown: &str,
) -> Result<(Vec<Rule>, Vec<Problem>), Problem> {
    let (mut rules, mut refused) = (Vec::new(), Vec::new());
    for (key, effect) in annotations(false) {
        let checked = match listed(live, key) {
            Err(error) => vec![Err(error)],
            Ok(entries) => {
                let own = entries.into_iter().filter(|entry| entry.target.is_none());
                own.map(|entry| kind.rule(effect, entry.path, Source::DependentAnnotation)).collect()
            }
        };
        for rule in checked {
            match rule {
                Ok(rule) if kind.ignorable.allows(&rule.path) => rules.push(rule),
                Ok(rule) => {
                    let problem = not_allowed(&rule.path.to_string(), &ignorable_option(kind));
                    refused.push(Problem { message: format!("{shown}: {}", problem.message), ..problem });
                }
                Err(error) if kind.ignorable == Ignorable::Anything => {
                    return Err(Reason::InvalidPath.because(format!("{shown}: annotation {key}: {error}")));
                }
                // Blocking here would let a typo switch off drift correction, which `ignorable` does not allow.
                Err(error) => refused.push(Reason::PathNotAllowed.because(format!(
                    "{shown}: annotation {key}: {error} (only paths in {} have effect)",
                    ignorable_option(kind)
                ))),
            }
        }
    }
    Ok((rules, refused))
}

fn ignorable_option(kind: &DependentKind) -> String {
    format!("ignorable of the {} entry in dependents", kind.kind.kind)
}

fn not_allowed(entry: &str, option: &str) -> Problem {
    let entry = text::line(entry, 200);
    Reason::PathNotAllowed.because(format!("`{entry}` has no effect until the Reconciler lists it in {option}"))
}
