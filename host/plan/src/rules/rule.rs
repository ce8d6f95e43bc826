//! A rule on a path, and where it came from.

use std::fmt;

use crate::schema::{Purpose, check_path};
use crate::{GroupKind, Path, PathError, Schema};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    AdditiveMembers,
    IgnoreFieldDrift,
    IgnoreFields,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Reconciler,
    Plugin,
    ParentAnnotation,
    DependentAnnotation,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rule {
    pub effect: Effect,
    pub path: Path,
    pub source: Source,
}

impl Rule {
    pub(crate) fn new(
        effect: Effect,
        text: &str,
        source: Source,
        kind: &GroupKind,
        schema: &Schema,
    ) -> Result<Self, PathError> {
        let purpose = if effect == Effect::AdditiveMembers { Purpose::Additive } else { Purpose::Ignore };
        Ok(Self { effect, path: check_path(schema, kind, text, purpose)?, source })
    }

    pub(crate) fn is_from_user(&self) -> bool {
        matches!(self.source, Source::ParentAnnotation | Source::DependentAnnotation)
    }
}

impl Effect {
    /// The name of the Reconciler's option. Stored digests depend on it.
    pub fn option(self) -> &'static str {
        match self {
            Self::AdditiveMembers => "additiveMembers",
            Self::IgnoreFieldDrift => "ignoreFieldDrift",
            Self::IgnoreFields => "ignoreFields",
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reconciler => "Reconciler",
            Self::Plugin => "plugin",
            Self::ParentAnnotation => "parent annotation",
            Self::DependentAnnotation => "dependent annotation",
        })
    }
}

/// The paths that users' annotations may name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ignorable {
    Anything,
    Under(Vec<Path>),
}

impl Ignorable {
    pub fn new(texts: &[String], kind: &GroupKind, schema: &Schema) -> Result<Self, PathError> {
        let paths =
            texts.iter().filter(|text| *text != "*").map(|text| check_path(schema, kind, text, Purpose::Ignore));
        let paths = paths.collect::<Result<Vec<_>, _>>()?;
        Ok(if paths.len() < texts.len() { Self::Anything } else { Self::Under(paths) })
    }

    pub fn allows(&self, path: &Path) -> bool {
        match self {
            Self::Anything => true,
            Self::Under(allowed) => allowed.iter().any(|allowed| allowed.covers(path)),
        }
    }
}
