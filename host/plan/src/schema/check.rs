//! Checks a path against a kind.

use super::respell::respell;
use super::{Node, Schema};
use crate::path::Step;
use crate::{GroupKind, Path, PathError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Ignore,
    Additive,
    Write,
}

pub(crate) fn check_path(schema: &Schema, kind: &GroupKind, text: &str, purpose: Purpose) -> Result<Path, PathError> {
    let with_suggestion = |mut error: PathError| {
        let works = |meant: &String| meant.parse().is_ok_and(|path| fit(&path, schema.root(), purpose).is_ok());
        error.meant = respell(text, schema.root()).filter(|meant| meant != text && works(meant));
        error
    };
    let mut path: Path = text.parse().map_err(with_suggestion)?;
    if kind.is_secret() && path.starts_with(&["stringData"]) {
        path.0[0] = Step::Field("data".into());
    }
    fit(&path, schema.root(), purpose).map_err(|fault| with_suggestion(PathError::new(text, fault)))?;
    Ok(path)
}

fn fit(path: &Path, root: Node<'_>, purpose: Purpose) -> Result<(), String> {
    let mut node = root;
    let mut keys: &[String] = &[];
    for (index, step) in path.0.iter().enumerate() {
        let so_far = || if index == 0 { "this kind".into() } else { Path(path.0[..index].to_vec()).to_string() };
        match step {
            Step::Field(name) if !node.allows_field(name) => {
                let fault = if node.allows_items() { "is a list".into() } else { format!("has no field {name:?}") };
                return Err(format!("{} {fault}", so_far()));
            }
            Step::Field(name) if purpose != Purpose::Write && keys.contains(name) => {
                return Err(format!("{name} is the key of its list item, and identity cannot be ignored"));
            }
            Step::Field(name) => (node, keys) = (node.field(name), &[]),
            Step::Items(_) if !node.allows_items() => return Err(format!("{} is not a list", so_far())),
            Step::Items(conditions) => {
                (node, keys) = (node.item(), node.keys());
                let is_scalar =
                    |key| node.allows_field(key) && (node.field(key).is_scalar() || node.field(key).is_free_form());
                if let Some((key, _)) = conditions.iter().find(|(key, _)| !is_scalar(key)) {
                    return Err(format!("the items of {} have no scalar field {key:?}", so_far()));
                }
            }
        }
    }
    if purpose != Purpose::Write && is_identity(path) {
        return Err("apiVersion, kind and metadata other than labels and annotations cannot be ignored".into());
    }
    if purpose == Purpose::Additive && !node.allows_items() {
        return Err("only a list has members".into());
    }
    Ok(())
}

fn is_identity(path: &Path) -> bool {
    let shared = path.starts_with(&["metadata", "labels"]) || path.starts_with(&["metadata", "annotations"]);
    !shared && ["apiVersion", "kind", "metadata"].iter().any(|field| path.starts_with(&[field]))
}
