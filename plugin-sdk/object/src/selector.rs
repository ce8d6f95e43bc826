//! Label selectors, in their object form and their text form.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A label selector. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    /// Keys that must have these values.
    #[serde(deserialize_with = "crate::or_default")]
    match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(deserialize_with = "crate::or_default")]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Requirement {
    /// The key to test.
    key: String,
    /// How to test it.
    operator: Operator,
    /// The values for `In` and `NotIn`.
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// `value_of` gives an object's label.
    pub fn matches<'v>(&self, value_of: impl Fn(&str) -> Option<&'v str>) -> bool {
        self.match_labels.iter().all(|(key, value)| value_of(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| {
                let value = value_of(&requirement.key);
                let listed = requirement.values.iter().any(|listed| Some(listed.as_str()) == value);
                match requirement.operator {
                    Operator::In => listed,
                    Operator::NotIn => !listed,
                    Operator::Exists => value.is_some(),
                    Operator::DoesNotExist => value.is_none(),
                }
            })
    }

    /// The text form. It fails on a key or value that no label can have, which could change the meaning.
    pub fn to_text(&self) -> Result<String, String> {
        self.validate()?;
        let labels = self.match_labels.iter().map(|(key, value)| (key, Operator::In, std::slice::from_ref(value)));
        let expressions = self.match_expressions.iter().map(|one| (&one.key, one.operator, &one.values[..]));
        let terms = labels.chain(expressions).map(|(key, operator, values)| {
            if key.is_empty() || !is_word(key) || !values.iter().all(|value| is_word(value)) {
                return Err(format!("{key:?} with {values:?} cannot be a label"));
            }
            Ok(match operator {
                Operator::In => format!("{key} in ({})", values.join(",")),
                Operator::NotIn => format!("{key} notin ({})", values.join(",")),
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
            })
        });
        Ok(terms.collect::<Result<Vec<_>, _>>()?.join(","))
    }

    /// Whether each operator has the values that it needs.
    pub fn validate(&self) -> Result<(), String> {
        for Requirement { key, operator, values } in &self.match_expressions {
            if values.is_empty() == matches!(operator, Operator::In | Operator::NotIn) {
                let needs = if values.is_empty() { "needs values" } else { "takes no values" };
                return Err(format!("{operator:?} on `{key}` {needs}"));
            }
        }
        Ok(())
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > 4096 {
            return Err("a selector has at most 4096 bytes".into());
        }
        if text.starts_with('{') {
            let selector: Self =
                serde_json::from_str(text).map_err(|error| format!("it is no label selector: {error}"))?;
            return selector.validate().map(|()| selector);
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let parsed = terms.filter(|_| !text.trim().is_empty()).map(|term| {
            requirement(term.trim()).ok_or_else(|| {
                format!("`{}` is not a label requirement", String::from_iter(term.chars().take(100)).escape_debug())
            })
        });
        Ok(Self { match_labels: BTreeMap::new(), match_expressions: parsed.collect::<Result<_, _>>()? })
    }
}

fn is_word(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
        let (key, word) = head.trim_end().rsplit_once(char::is_whitespace)?;
        let operator =
            [("in", Operator::In), ("notin", Operator::NotIn)].into_iter().find(|(name, _)| *name == word)?.1;
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, Operator::In, vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, Operator::DoesNotExist, Vec::new())
    } else {
        (term, Operator::Exists, Vec::new())
    };
    let word = |text: &str| Some(text.trim().to_owned()).filter(|text| is_word(text));
    let key = word(key).filter(|key| !key.is_empty())?;
    Some(Requirement { key, operator, values: values.into_iter().map(word).collect::<Option<_>>()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selects(text: &str) -> bool {
        text.parse::<Selector>().unwrap().matches(|key| (key == "tier").then_some("web"))
    }

    #[test]
    fn every_operator_selects_and_rejects() {
        for text in ["", "tier", "!x", "tier=web", "tier == web", "x!=1", "tier in (db, web),!x", "tier notin (db)"] {
            assert!(selects(text), "{text}");
        }
        for text in ["x", "!tier", "tier=db", "tier!=web", "tier in (db)", "tier notin (db,web)", "tier,x"] {
            assert!(!selects(text), "{text}");
        }
    }

    #[test]
    fn the_text_form_means_the_same_and_takes_no_syntax_from_a_value() {
        let text = |json| serde_json::from_str::<Selector>(json).unwrap().to_text();
        let both =
            r#"{"matchLabels": {"tier": "web"}, "matchExpressions": [{"key": "x", "operator": "DoesNotExist"}]}"#;
        assert!(selects(&text(both).unwrap()) && !selects(&text(r#"{"matchLabels": {"tier": ""}}"#).unwrap()));
        assert!(text(r#"{"matchLabels": {"tier": "db,web"}}"#).is_err());
    }

    #[test]
    fn a_malformed_selector_is_an_error_and_not_everything() {
        for text in [",", "a,", "=b", "a in (b", "a within (b)", "a=b=c", "a b", "!", r#"{"tier": "web"}"#] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
