//! Lists of paths, as annotations hold them, and the objects that their entries aim at.

use std::str::FromStr;

use crate::path::quoted;
use crate::{GroupKind, ObjectId, PathError};

const MAX_ENTRIES: usize = 256;

/// `Kind[.group][/[namespace/]name]`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub kind: String,
    pub group: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Target {
    pub fn names_kind(&self, kind: &GroupKind) -> bool {
        self.kind.eq_ignore_ascii_case(&kind.kind)
            && self.group.as_ref().is_none_or(|group| group.eq_ignore_ascii_case(&kind.group))
    }

    pub fn names(&self, id: &ObjectId) -> bool {
        self.names_kind(&id.kind)
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace)
            && self.name.as_ref().is_none_or(|name| *name == id.name)
    }
}

impl FromStr for Target {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let malformed = || PathError::new(text, "a target is Kind[.group][/[namespace/]name]");
        let (kind, namespace, name) = match text.splitn(4, '/').collect::<Vec<_>>()[..] {
            [kind] => (kind, None, None),
            [kind, name] => (kind, None, Some(name)),
            [kind, namespace, name] => (kind, Some(namespace), Some(name)),
            _ => return Err(malformed()),
        };
        let (kind, group) = kind.split_once('.').map_or((kind, None), |(kind, group)| (kind, Some(group)));
        let is_word =
            |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        let is_name = |name: &str| ObjectId::is_valid_segment(name) && !name.contains(char::is_whitespace);
        if !(is_word(kind) && group.is_none_or(is_word) && namespace.is_none_or(is_word) && name.is_none_or(is_name)) {
            return Err(malformed());
        }
        let owned = |part: Option<&str>| part.map(str::to_owned);
        Ok(Self { kind: kind.to_owned(), group: owned(group), namespace: owned(namespace), name: owned(name) })
    }
}

/// One entry of a list: `Deployment/web:spec.replicas`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathEntry<'t> {
    pub text: &'t str,
    pub target: Option<&'t str>,
    pub path: &'t str,
}

/// Splits at the commas and line breaks outside brackets.
pub fn parse_path_list(list: &str) -> Result<Vec<PathEntry<'_>>, PathError> {
    let mut entries = Vec::new();
    let mut rest = list;
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',' || c == '\u{feff}');
        if rest.is_empty() {
            return Ok(entries);
        }
        if entries.len() == MAX_ENTRIES {
            return Err(PathError::new(rest, format!("a list has at most {MAX_ENTRIES} entries")));
        }
        let (text, after) = rest.split_at(entry_length(rest));
        let text = text.trim_end();
        let colon = text[..text.find('[').unwrap_or(text.len())].rfind(':');
        let target = colon.map(|colon| text[..colon].trim_end());
        entries.push(PathEntry { text, target, path: colon.map_or(text, |colon| text[colon + 1..].trim_start()) });
        rest = after;
    }
}

fn entry_length(text: &str) -> usize {
    let mut rest = text;
    while let Some(stop) = rest.find([',', '\n', '\r', '[']) {
        let Some(inside) = rest[stop..].strip_prefix('[') else {
            return text.len() - rest.len() + stop;
        };
        // A quoted key or value may hold a `]`.
        let start =
            inside.find(['"', '=', ']']).map_or(inside, |at| inside[at..].strip_prefix('=').unwrap_or(&inside[at..]));
        let unquoted = if start.starts_with('"') { quoted(start).map_or(start, |(_, after)| after) } else { start };
        rest = unquoted.split_once(']').map_or("", |(_, after)| after);
    }
    text.len()
}
