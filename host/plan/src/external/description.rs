//! What a plugin says of its resource.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::compare::Comparator;
use crate::object::map_at;
use crate::path::Step;
use crate::schema::Purpose;
use crate::{KindInfo, Path};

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
            info.schema.path(&info.kind, &path.to_string(), Purpose::Write).map(drop).map_err(|error| error.to_string())
        })
    }

    /// The part of a spec that says which resource it is.
    pub(super) fn identity_of(&self, spec: &Value) -> Value {
        let mut identity = serde_json::json!({});
        self.identity.iter().for_each(|field| field.set(&mut identity, field.get(spec)));
        identity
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
