//! A gauge that a plugin sets, within the bounds that keep it fit for Prometheus.

use std::collections::BTreeMap;
use std::fmt;

use crate::problem::refused;
use crate::{Problem, text};

const MAX_NAME_BYTES: usize = 63;
const MAX_LABELS: usize = 8;
const MAX_VALUE_BYTES: usize = 128;
/// The host adds these.
const HOSTS_LABELS: [&str; 2] = ["reconciler", "parent"];

/// Each with its value.
pub type Gauges = BTreeMap<Series, f64>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    pub name: String,
    pub labels: BTreeMap<String, String>,
}

/// Of two with the same name and labels, the later counts. Long values of labels are cut, since users may choose them.
pub fn admit_gauges(gauges: Vec<trimtab_contract::Gauge>) -> Result<Gauges, Problem> {
    let admit = |trimtab_contract::Gauge { name, labels, value }| {
        let fail = |fault: &str| Err(refused(&format!("the gauge `{name}`"), fault));
        let form = format!("a lower-case letter, then such letters, digits or `_`, up to {MAX_NAME_BYTES} in all");
        if !is_name(&name) {
            return fail(&format!("needs another name: {form}"));
        }
        if labels.len() > MAX_LABELS {
            return fail(&format!("has more than {MAX_LABELS} labels"));
        }
        if let Some((bad, _)) = labels.iter().find(|(key, _)| !is_name(key) || HOSTS_LABELS.contains(&&**key)) {
            return fail(&format!("has the label `{bad}`, which must not be `reconciler` or `parent`, and be {form}"));
        }
        let labels = labels.into_iter().map(|(key, value)| (key, text::line(&value, MAX_VALUE_BYTES)));
        // To Prometheus an empty label is none.
        Ok((Series { labels: labels.filter(|(_, value)| !value.is_empty()).collect(), name }, value))
    };
    gauges.into_iter().map(admit).collect()
}

fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
}

/// As in the text format of Prometheus.
impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels = Vec::from_iter(self.labels.iter().map(|(key, value)| format!("{key}=\"{}\"", escaped(value))));
        if labels.is_empty() { f.write_str(&self.name) } else { write!(f, "{}{{{}}}", self.name, labels.join(",")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_labels_are_bounded_and_text_stays_text() {
        let (long, many) = ("a".repeat(64), [("a", "b"); 9]);
        for (name, labels, wanted) in [
            ("lag_seconds", &[("pod", "a\"} 1\\"), ("empty", "")][..], Some(r#"lag_seconds{pod="a\"} 1\\"}"#)),
            (&long[1..], &[], Some(&long[1..])),
            (&long, &[], None),
            ("", &[], None),
            ("a b", &[], None),
            ("a", &many[1..], Some(r#"a{a="b"}"#)),
            ("a", &many, None),
            ("a", &[("parent", "b")], None),
            ("a", &[("__name__", "b")], None),
        ] {
            let labels = labels.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
            let admitted = admit_gauges(vec![trimtab_contract::Gauge { name: name.into(), labels, value: 1.0 }]);
            assert_eq!(
                admitted.ok().map(|all| all.keys().map(Series::to_string).collect::<String>()).as_deref(),
                wanted
            );
        }
    }
}
