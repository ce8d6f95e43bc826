//! The path language: `spec.containers[name=app].env[*]`, `metadata.labels["example.com/key"]`.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::object::scalar_text;
use crate::text;

const MAX_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Step {
    Field(String),
    /// The list items with all these scalar values. None means every item.
    Items(Vec<(String, String)>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(pub(crate) Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{path}`: {fault}{}", text::suggestion(.meant.as_ref()))]
pub struct PathError {
    path: String,
    fault: String,
    pub(crate) meant: Option<String>,
}

impl PathError {
    pub(crate) fn new(path: &str, fault: impl Into<String>) -> Self {
        Self { path: text::line(path, 200), fault: fault.into(), meant: None }
    }
}

impl Path {
    /// Whether everything at `other` is at or under this path.
    pub fn covers(&self, other: &Path) -> bool {
        self.0.len() <= other.0.len()
            && self.0.iter().zip(&other.0).all(|steps| match steps {
                (Step::Items(wide), Step::Items(narrow)) => wide.iter().all(|condition| narrow.contains(condition)),
                (one, other) => one == other,
            })
    }

    pub fn starts_with(&self, fields: &[&str]) -> bool {
        let same = |(name, step): (&&str, &Step)| matches!(step, Step::Field(field) if field == name);
        fields.len() <= self.0.len() && fields.iter().zip(&self.0).all(same)
    }

    /// The JSON pointer to the first value at this path.
    pub(crate) fn pointer(&self, root: &Value) -> Option<String> {
        let (mut pointer, mut value) = (String::new(), root);
        for step in &self.0 {
            let (token, below) = match step {
                Step::Field(name) => (name.replace('~', "~0").replace('/', "~1"), value.get(name)?),
                Step::Items(conditions) => {
                    let fits = |item: &Value| {
                        conditions.iter().all(|(key, wanted)| scalar_text(&item[key]).as_ref() == Some(wanted))
                    };
                    let index = value.as_array()?.iter().position(fits)?;
                    (index.to_string(), &value[index])
                }
            };
            (pointer, value) = (format!("{pointer}/{token}"), below);
        }
        Some(pointer)
    }
}

/// The JSON pointer to a field of the value at `above`.
pub(crate) fn pointer_to(above: &str, name: &str) -> String {
    format!("{above}/{}", name.replace('~', "~0").replace('/', "~1"))
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        parse(text).map(Path).map_err(|fault| PathError::new(text, fault))
    }
}

fn parse(text: &str) -> Result<Vec<Step>, &'static str> {
    if text.len() > MAX_BYTES {
        return Err("a path has at most 1024 bytes");
    }
    let mut steps = Vec::new();
    let mut rest = text;
    while steps.is_empty() || !rest.is_empty() {
        if let Some(inside) = rest.strip_prefix('[') {
            let (step, after) = bracket(inside)?;
            rest = after.strip_prefix(']').ok_or("a `[` is not closed")?;
            match (steps.last_mut(), step) {
                (None, Step::Items(_)) => return Err("a path starts with a field"),
                (Some(Step::Items(first)), Step::Items(more)) if !first.is_empty() && !more.is_empty() => {
                    first.extend(more);
                }
                (_, step) => steps.push(step),
            }
            continue;
        }
        if !steps.is_empty() {
            rest = rest.strip_prefix('.').ok_or("fields are joined by dots, and unusual keys go in [\"…\"]")?;
        }
        let (name, after) = name(rest).ok_or("a field name is missing, or needs [\"…\"]")?;
        steps.push(Step::Field(name.to_owned()));
        rest = after;
    }
    Ok(steps)
}

fn bracket(inside: &str) -> Result<(Step, &str), &'static str> {
    if let Some(after) = inside.strip_prefix('*') {
        return Ok((Step::Items(Vec::new()), after));
    }
    if inside.starts_with('"') {
        return quoted(inside).map(|(key, after)| (Step::Field(key), after));
    }
    if inside.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
        return Err("list items are chosen by a value, not by position");
    }
    let expected = "brackets hold `*`, `key=value` or a key in double quotes";
    let (key, after) = name(inside).ok_or(expected)?;
    let value = after.strip_prefix('=').filter(|value| !value.starts_with(['=', '\''])).ok_or(expected)?;
    let (value, after) = match value.find(']') {
        _ if value.starts_with('"') => quoted(value)?,
        Some(end) => (value[..end].to_owned(), &value[end..]),
        None => return Err("a `[` is not closed"),
    };
    Ok((Step::Items(vec![(key.to_owned(), value)]), after))
}

fn name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-').unwrap_or(text.len());
    text.starts_with(|c: char| c.is_ascii_alphabetic()).then(|| text.split_at(end))
}

/// The JSON string that `text` starts with, and what follows it.
pub(crate) fn quoted(text: &str) -> Result<(String, &str), &'static str> {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let string = strings.next().and_then(Result::ok).ok_or("a quoted key must be a JSON string")?;
    Ok((string, &text[strings.byte_offset()..]))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            match step {
                Step::Field(key) if name(key).is_some_and(|(_, rest)| rest.is_empty()) => {
                    write!(f, "{}{key}", if index == 0 { "" } else { "." })?;
                }
                Step::Field(key) => write!(f, "[{}]", Value::from(key.as_str()))?,
                Step::Items(conditions) if conditions.is_empty() => f.write_str("[*]")?,
                Step::Items(conditions) => {
                    for (key, value) in conditions {
                        if value.starts_with(['=', '\''])
                            || value.contains(|c: char| "]\"".contains(c) || c.is_control())
                        {
                            write!(f, "[{key}={}]", Value::from(value.as_str()))?;
                        } else {
                            write!(f, "[{key}={value}]")?;
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
