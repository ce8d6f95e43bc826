//! How a plugin describes its resource, and the comparison of values that follows from that.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::iam_policy;
use crate::compare::meaning;
use crate::compose::FieldCursor;
use crate::object::{is_empty_collection, map_at};
use crate::path::Step;
use crate::schema::{Layout, Purpose, check_path};
use crate::{KindInfo, Object, Path, Quantity, Schema, canonical};

#[derive(Debug, PartialEq)]
pub struct Description {
    pub(super) identity: Vec<Field>,
    pub(super) immutable: Vec<Path>,
    pub(super) late_initialized: Vec<Field>,
    pub(super) comparators: Vec<(Path, Comparator)>,
}

/// A path that leads through no list.
#[derive(Debug, PartialEq)]
pub(super) struct Field {
    pub path: Path,
    names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Comparator {
    /// Text in JSON or YAML.
    Document,
    IamPolicy,
    Unordered,
    Quantity,
    /// The service never shows it, as with a password.
    WriteOnly,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    identity: Vec<String>,
    immutable: Vec<String>,
    late_initialized: Vec<String>,
    comparators: BTreeMap<String, Comparator>,
}

impl Description {
    pub fn parse(json: &str) -> Result<Self, String> {
        let written: Written = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let fields = |texts: &[String]| texts.iter().map(|text| Field::parse(text)).collect::<Result<_, _>>();
        let comparators = written.comparators.iter().map(|(text, comparator)| Ok((under_spec(text)?, *comparator)));
        Ok(Self {
            identity: fields(&written.identity)?,
            immutable: written.immutable.iter().map(|text| under_spec(text)).collect::<Result<_, _>>()?,
            late_initialized: fields(&written.late_initialized)?,
            comparators: comparators.collect::<Result<_, String>>()?,
        })
    }

    /// Whether its paths exist in the parents' kind.
    pub fn check(&self, info: &KindInfo) -> Result<(), String> {
        let fields = self.identity.iter().chain(&self.late_initialized).map(|field| &field.path);
        let mut paths = fields.chain(&self.immutable).chain(self.comparators.iter().map(|(path, _)| path));
        paths.try_for_each(|path| {
            check_path(&info.schema, &info.kind, &path.to_string(), Purpose::Write)
                .map(drop)
                .map_err(|error| error.to_string())
        })
    }

    /// The part of a spec that says which resource it is.
    pub(super) fn identity_of(&self, spec: &Value) -> Value {
        let mut identity = serde_json::json!({});
        self.identity.iter().for_each(|field| field.set(&mut identity, field.get(spec)));
        identity
    }

    pub(super) fn compares(&self, at: &FieldCursor<'_>, wanted: Comparator) -> bool {
        let mut paths =
            self.comparators.iter().filter(|(_, comparator)| *comparator == wanted).map(|(path, _)| path).peekable();
        paths.peek().is_some() && {
            let here = at.path();
            // The lists inside an unordered list keep their order.
            paths.any(|path| path.covers(&here) && (wanted != Comparator::Unordered || path.0.len() == here.0.len()))
        }
    }

    /// One spelling for all values that mean the same. Null stands for all that is absent or empty.
    pub(super) fn normal(&self, at: &FieldCursor<'_>, value: &Value) -> Value {
        let normal: Value = match value {
            _ if self.compares(at, Comparator::WriteOnly) => Value::Null,
            Value::Object(map) => {
                let fields = map.iter().map(|(name, value)| (name.clone(), self.normal(&at.field(name), value)));
                // An entry of a map counts even if it is empty.
                fields
                    .filter(|(name, normal)| {
                        !normal.is_null()
                            || (at.schema.is_map()
                                && !value[name].is_null()
                                && !self.compares(&at.field(name), Comparator::WriteOnly))
                    })
                    .collect()
            }
            Value::Array(items) => {
                let mut items: Vec<_> = items.iter().map(|item| self.normal(&at.member(item, None), item)).collect();
                if at.schema.layout(value) == Layout::Items
                    || at.rules.additive.is_some()
                    || self.compares(at, Comparator::Unordered)
                {
                    items.sort_by_cached_key(canonical::text);
                }
                items.into()
            }
            Value::String(text) if text.is_empty() => Value::Null,
            scalar => self
                .parsed(at, scalar)
                .map_or_else(|| meaning(scalar, at.schema), |parsed| serde_json::json!({"parsed": parsed})),
        };
        if is_empty_collection(&normal) { Value::Null } else { normal }
    }

    /// What does not parse is compared as it is written.
    fn parsed(&self, at: &FieldCursor<'_>, scalar: &Value) -> Option<Value> {
        if self.compares(at, Comparator::Quantity) {
            Some(Quantity::of(scalar)?.canonical().into())
        } else if self.compares(at, Comparator::IamPolicy) {
            iam_policy::normal(&serde_json::from_str(scalar.as_str()?).ok()?)
        } else if self.compares(at, Comparator::Document) && scalar.is_string() {
            let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
            let document = serde_json::from_str(scalar.text())
                .or_else(|_| serde_saphyr::from_str_with_options(scalar.text(), options));
            Some(meaning(&document.ok()?, Schema::default().root()))
        } else {
            None
        }
    }
}

fn under_spec(text: &str) -> Result<Path, String> {
    let path: Path = text.parse().map_err(|error: crate::PathError| error.to_string())?;
    Some(path)
        .filter(|path| path.starts_with(&["spec"]) && path.0.len() > 1)
        .ok_or(format!("`{text}` is not under spec"))
}

impl Field {
    fn parse(text: &str) -> Result<Self, String> {
        let path = under_spec(text)?;
        let names = path.0[1..].iter().map(|step| if let Step::Field(name) = step { Some(name.clone()) } else { None });
        Ok(Self { names: names.collect::<Option<_>>().ok_or(format!("`{text}` must not lead into a list"))?, path })
    }

    pub fn get<'v>(&self, spec: &'v Value) -> &'v Value {
        self.names.iter().fold(spec, |value, name| &value[name])
    }

    pub fn remove(&self, spec: &mut Value) {
        if let Some((last, way)) = self.names.split_last().filter(|_| !self.get(spec).is_null()) {
            map_at(spec, &Vec::from_iter(way.iter().map(String::as_str))).remove(last);
        }
    }

    /// Null leaves the spec as it is.
    pub fn set(&self, spec: &mut Value, value: &Value) {
        if let Some((last, way)) = self.names.split_last().filter(|_| !value.is_null()) {
            map_at(spec, &Vec::from_iter(way.iter().map(String::as_str))).insert(last.clone(), value.clone());
        }
    }
}
