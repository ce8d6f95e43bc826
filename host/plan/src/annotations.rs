//! Users' `trimtab.dev/` annotations. A typo in a name or a value is read the safe way, and reported.

use serde_json::Value;

use crate::{Object, Problem, Reason, marks, text};

const PREFIX: &str = "trimtab.dev/";
const FLAG: &[&str] = &["true", "false"];

/// Each name with its allowed values, or none if any will do. A Reconciler's are included: it may be a dependent.
const KNOWN: [(&str, &[&str]); 11] = [
    ("adopt", FLAG),
    ("adoption-policy", &[]),
    ("deletion-policy", &["delete", "retain"]),
    ("ignore-field-drift", &[]),
    ("ignore-fields", &[]),
    ("parent", &[]),
    ("paused", FLAG),
    ("preview-allowed", FLAG),
    ("promote", &[]),
    ("read-only", FLAG),
    ("skip-finalize", FLAG),
];

/// The names that the host knows, without their domain.
pub fn names() -> [&'static str; KNOWN.len()] {
    KNOWN.map(|(name, _)| name)
}

struct Request<'v> {
    key: &'v str,
    value: &'v str,
    /// The known name that it has, or is most likely a typo of.
    name: Option<&'static str>,
    is_label: bool,
    /// It is an annotation with exactly that name.
    is_exact: bool,
}

fn requests(object: &Value) -> impl Iterator<Item = Request<'_>> {
    let metadata = object.metadata();
    let annotations = metadata["annotations"].members().map(|member| (member, false));
    annotations.chain(metadata["labels"].members().map(|member| (member, true))).filter_map(
        |((key, value), is_label)| {
            // Every dependent has it, and looking for a typo is slow.
            if is_label && key == marks::RECONCILER {
                return None;
            }
            let (domain, given) = key.split_at(key.find('/')? + 1);
            let names = names();
            let is_ours = domain.eq_ignore_ascii_case(PREFIX) || domain == marks::INSTRUCTION_PREFIX;
            if !(is_ours || domain.contains("trimtab") && given == "deletion-policy") {
                return None;
            }
            let same = names.into_iter().find(|name| *name == given);
            let name = same.or_else(|| text::nearest(given, names));
            // Labels are free for other uses, such as the host's `--selector`.
            if is_label && name != Some("deletion-policy") && !matches!(same, Some("paused" | "read-only")) {
                return None;
            }
            Some(Request {
                key,
                value: value.text(),
                name,
                is_label,
                is_exact: same.is_some() && domain == PREFIX && !is_label,
            })
        },
    )
}

/// The values of an annotation that protects something. Misspelt keys count too, to be safe.
pub(crate) fn protective<'v>(object: &'v Value, name: &'v str) -> impl Iterator<Item = &'v str> {
    requests(object).filter(move |request| request.name == Some(name)).map(|request| request.value)
}

/// Anything but `false` turns a protection on.
pub(crate) fn is_on(value: &str) -> bool {
    !value.eq_ignore_ascii_case("false")
}

pub fn is_paused(parent: &Value) -> bool {
    protective(parent, "paused").any(is_on)
}

pub fn is_read_only(parent: &Value) -> bool {
    protective(parent, "read-only").any(is_on)
}

/// Whether deletion is ruled out, by `deletion-policy` or by an annotation that the host does not understand.
pub fn retains(object: &Value) -> bool {
    requests(object).any(|one| !one.is_exact || (one.name == Some("deletion-policy") && one.value != "delete"))
}

/// One problem for each name or value that is unknown. `shown` names the object.
pub fn faults(object: &Value, shown: &str) -> Vec<Problem> {
    let faults = requests(object).filter_map(|request| request.fault());
    faults.map(|fault| Reason::InvalidAnnotation.because(format!("{shown}: {fault}"))).collect()
}

/// Its `trimtab.dev/` keys other than `names`, which are the ones that apply to its kind.
pub fn besides<'v>(object: &'v Value, names: &'v [&str]) -> impl Iterator<Item = &'v str> {
    let is_elsewhere =
        |request: &Request<'_>| !request.is_exact || request.name.is_none_or(|name| !names.contains(&name));
    requests(object).filter(is_elsewhere).map(|request| request.key)
}

impl Request<'_> {
    fn fault(&self) -> Option<String> {
        let key = text::line(self.key, 200);
        if self.is_label {
            return Some(format!("{key} must be an annotation and not a label, and nothing is deleted until it is"));
        }
        if !self.is_exact {
            let meant = text::suggestion(self.name.map(|name| format!("{PREFIX}{name}")));
            return Some(format!("the annotation {key} is unknown, and nothing is deleted while it is there{meant}"));
        }
        let (name, values) = KNOWN.into_iter().find(|(name, _)| self.name == Some(name))?;
        // Only the exact word deletes.
        let fits =
            |value: &&str| self.value == *value || (*value != "delete" && self.value.eq_ignore_ascii_case(value));
        let read_as = match name {
            _ if values.is_empty() || values.iter().any(fits) => return None,
            "deletion-policy" => "retain",
            "paused" | "read-only" => "true",
            _ => "false",
        };
        let (value, values) = (text::line(self.value, 100), values.join(" or "));
        Some(format!("the annotation {key} is `{value}` and must be {values}; it is read as {read_as}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_typo_is_read_the_safe_way_and_reported() {
        for (map, key, value, paused, retained, said) in [
            ("annotations", "trimtab.dev/paused", "True", true, false, ""),
            ("annotations", "trimtab.dev/paused", "FALSE", false, false, ""),
            ("annotations", "trimtab.dev/paused", "yes", true, false, "read as true"),
            ("annotations", "trimtab.dev/pause", "true", true, true, "did you mean `trimtab.dev/paused`"),
            ("annotations", "trimtab.dev/skip-finalize", "1", false, false, "read as false"),
            ("annotations", "trimtab.dev/deletion-policy", "delete", false, false, ""),
            ("annotations", "trimtab.dev/deletion-policy", "Retain", false, true, ""),
            ("annotations", "trimtab.dev/deletion-policy", "Delete", false, true, "read as retain"),
            ("annotations", "trimtab.dev/deletion-policy", "", false, true, "read as retain"),
            ("annotations", "trimtab.dev/deletionPolicy", "delete", false, true, "is unknown"),
            ("annotations", "trimtab.dev/keep", "true", false, true, "is unknown"),
            ("annotations", "output.trimtab.dev/deletion-policy", "Retain", false, true, "did you mean"),
            ("annotations", "state.trimtab.dev/v1", "{}", false, false, ""),
            ("annotations", "example.com/paused", "true", false, false, ""),
            ("labels", "trimtab.dev/deletion-policy", "retain", false, true, "not a label"),
            ("annotations", "trimtab.io/deletion-policy", "retain", false, true, "did you mean"),
            ("labels", "trimtab.dev/deletion-polcy", "retain", false, true, "not a label"),
            ("labels", "trimtab.dev/reconciler", "one", false, false, ""),
        ] {
            let object = json!({"metadata": {map: {key: value}}});
            let told = String::from_iter(faults(&object, "it").into_iter().map(|fault| fault.message));
            assert_eq!((is_paused(&object), retains(&object)), (paused, retained), "{object}");
            assert!(told.contains(said) && told.is_empty() == said.is_empty(), "{object}: {told}");
        }
    }
}
