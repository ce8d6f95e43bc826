//! Whether a declared value and an observed one mean the same.

use serde::Deserialize;
use serde_json::Value;

use super::{Description, iam_policy};
use crate::compare::meaning;
use crate::compose::FieldCursor;
use crate::object::is_empty_collection;
use crate::schema::Layout;
use crate::{Object, Quantity, Schema, canonical};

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

impl Description {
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
