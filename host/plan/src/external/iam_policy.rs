//! One spelling for an IAM policy, which AWS rewrites when it stores it.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::object::scalar_text;
use crate::{Object, canonical};

/// `None` if it is no policy.
pub(super) fn normal(policy: &Value) -> Option<Value> {
    let mut normal = Map::new();
    for (element, value) in policy.as_object()? {
        let element = element.to_lowercase();
        let value = match element.as_str() {
            "version" | "id" if value != "" => value.clone(),
            "statement" => {
                let mut statements = one_or_many(value).iter().map(statement).collect::<Option<Vec<_>>>()?;
                statements.sort_by_cached_key(canonical::text);
                statements.into()
            }
            _ => continue,
        };
        normal.insert(element, value);
    }
    normal.contains_key("statement").then(|| normal.into())
}

fn statement(statement: &Value) -> Option<Value> {
    let mut normal = Map::new();
    for (element, value) in statement.as_object()? {
        let element = element.to_lowercase();
        let value = match element.as_str() {
            "sid" if value == "" => continue,
            "condition" if value.as_object()?.is_empty() => continue,
            "sid" | "effect" => value.clone(),
            "action" | "notaction" => set(value, str::to_lowercase)?,
            "resource" | "notresource" => set(value, str::to_owned)?,
            "principal" | "notprincipal" if value == "*" => json!({"AWS": ["*"]}),
            "principal" | "notprincipal" => each(value, |principals| set(principals, account))?,
            "condition" => each(value, |keys| each(keys, |values| set(values, str::to_owned)))?,
            _ => return None,
        };
        normal.insert(element, value);
    }
    Some(normal.into())
}

fn one_or_many(value: &Value) -> &[Value] {
    if value.is_array() { value.items() } else { std::slice::from_ref(value) }
}

fn set(values: &Value, spell: fn(&str) -> String) -> Option<Value> {
    let texts = one_or_many(values).iter().map(|value| Some(spell(&scalar_text(value)?)));
    Some(json!(texts.collect::<Option<BTreeSet<_>>>()?))
}

fn each(map: &Value, normal: impl Fn(&Value) -> Option<Value>) -> Option<Value> {
    map.as_object()?.iter().map(|(key, value)| Some((key.clone(), normal(value)?))).collect()
}

/// IAM stores an account's number as the ARN of its root.
fn account(principal: &str) -> String {
    match principal.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "iam", "", account, "root"] => account.to_owned(),
        _ => principal.to_owned(),
    }
}
