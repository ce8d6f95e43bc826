//! Reads the lists of paths in a Reconciler.

use super::{Effect, Ignorable, Rule, Source};
use crate::schema::{Purpose, check_path};
use crate::{GroupKind, Path, Schema};

/// From `ignoreFieldDrift`, `ignoreFields` and `additiveMembers`, in that order.
pub fn reconciler_rules(options: [&[String]; 3], kind: &GroupKind, schema: &Schema) -> Result<Vec<Rule>, String> {
    let effects = [Effect::IgnoreFieldDrift, Effect::IgnoreFields, Effect::AdditiveMembers].into_iter().zip(options);
    let rule = |effect: Effect, path: &String| {
        Rule::new(effect, path, Source::Reconciler, kind, schema)
            .map_err(|error| format!("{}: {error}", effect.option()))
    };
    effects.flat_map(|(effect, paths)| paths.iter().map(move |path| rule(effect, path))).collect()
}

pub(crate) fn writable(paths: &[String], kind: &GroupKind, schema: &Schema) -> Result<Vec<Path>, String> {
    // The path with no steps covers everything.
    let checked = paths
        .iter()
        .map(|path| if path == "*" { Ok(Path::default()) } else { check_path(schema, kind, path, Purpose::Write) });
    checked.collect::<Result<_, _>>().map_err(|error| format!("writable: {error}"))
}

pub(crate) fn ignorable(paths: &[String], kind: &GroupKind, schema: &Schema) -> Result<Ignorable, String> {
    Ignorable::new(paths, kind, schema).map_err(|error| format!("ignorable: {error}"))
}
