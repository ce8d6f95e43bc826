//! Preview gates. A feature is either in preview, behind two switches, or generally available.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde_json::Value;

use crate::{Reconciler, Spec};

const ALLOWED: &str = "trimtab.dev/preview-allowed";

pub struct Gate {
    pub name: &'static str,
    /// JSON pointers into the spec, with `*` for each item of a list. A gate that has graduated or been removed has none,
    /// and its name still parses.
    pub fields: &'static [&'static str],
}

pub(crate) const GATES: &[Gate] = &[
    Gate { name: "CanaryRollout", fields: &[] },
    Gate { name: "ExternalResources", fields: &[] },
    Gate { name: "IgnoreFieldDrift", fields: &[] },
    Gate { name: "PodExec", fields: &["/external/endpoints/*/commands"] },
    Gate { name: "SelectiveReconciliation", fields: &[] },
];

/// The gates that the host was started with.
#[derive(Clone)]
pub struct Gates {
    known: &'static [Gate],
    enabled: BTreeSet<&'static str>,
}

impl FromStr for Gates {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        Self::parse(GATES, list)
    }
}

impl std::fmt::Display for Gates {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&Vec::from_iter(self.enabled.iter().copied()).join(","))
    }
}

impl Gates {
    fn parse(known: &'static [Gate], list: &str) -> Result<Self, String> {
        let names = || known.iter().map(|gate| gate.name);
        let mut enabled = BTreeSet::new();
        for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            if word != "ALL" && names().all(|name| name != word) {
                return Err(format!(
                    "unknown gate `{word}`; the gates are {}, or ALL",
                    Vec::from_iter(names()).join(", ")
                ));
            }
            enabled.extend(names().filter(|name| word == "ALL" || *name == word));
        }
        Ok(Self { known, enabled })
    }

    /// A value that is already in the `accepted` spec is not checked again.
    pub fn check(&self, reconciler: &Reconciler, accepted: Option<&Spec>) -> Result<(), String> {
        let [spec, accepted] =
            [Some(&reconciler.spec), accepted].map(|spec| serde_json::to_value(spec).unwrap_or_default());
        self.check_values(
            &spec,
            &accepted,
            reconciler.annotation(ALLOWED).is_some_and(|value| value.eq_ignore_ascii_case("true")),
        )
    }

    fn check_values(&self, spec: &Value, accepted: &Value, allowed: bool) -> Result<(), String> {
        for (Gate { name, .. }, field) in
            self.known.iter().flat_map(|gate| gate.fields.iter().map(move |field| (gate, field)))
        {
            let is_new = |value: &&Value| !values_at(accepted, field).contains(value);
            let switches = [
                (self.enabled.contains(name), format!("--preview={name} on the host")),
                (allowed, format!("the annotation {ALLOWED}: \"true\" on the Reconciler")),
            ];
            let missing: Vec<String> = switches.into_iter().filter(|(on, _)| !on).map(|(_, switch)| switch).collect();
            if values_at(spec, field).iter().any(is_new) && !missing.is_empty() {
                return Err(format!(
                    "spec{} is in preview, and needs {}",
                    field.replace("/*", "[*]").replace('/', "."),
                    missing.join(" and ")
                ));
            }
        }
        Ok(())
    }
}

fn values_at<'v>(value: &'v Value, field: &str) -> Vec<&'v Value> {
    match field.split_once("/*") {
        None => Vec::from_iter(value.pointer(field).filter(|value| !value.is_null())),
        Some((list, rest)) => {
            let items = value.pointer(list).and_then(Value::as_array).into_iter().flatten();
            items.flat_map(|item| values_at(item, rest)).collect()
        }
    }
}

/// Where the schema of the spec describes a gate's field.
pub(crate) fn description_of(field: &str) -> String {
    format!("{}/description", field.replace('/', "/properties/").replace("/properties/*", "/items"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FAKE: &[Gate] = &[
        Gate { name: "Sails", fields: &["/rig/sails"] },
        Gate { name: "Oars", fields: &["/oars"] },
        Gate { name: "Flags", fields: &["/masts/*/flag"] },
        Gate { name: "Graduated", fields: &[] },
    ];

    fn check(flag: &str, allowed: bool, spec: &Value, accepted: &Value) -> Result<(), String> {
        Gates::parse(FAKE, flag)?.check_values(spec, accepted, allowed)
    }

    #[test]
    fn a_gated_field_needs_both_switches_and_names_the_missing_one() {
        let spec = json!({"rig": {"sails": 2}, "oars": null});
        for (flag, allowed, names_flag, names_annotation) in
            [("Oars,Graduated", true, true, false), ("Sails", false, false, true), ("", false, true, true)]
        {
            let error = check(flag, allowed, &spec, &Value::Null).unwrap_err();
            assert!(error.starts_with("spec.rig.sails is in preview"), "{error}");
            assert_eq!((error.contains("--preview=Sails"), error.contains(ALLOWED)), (names_flag, names_annotation));
        }
        for flag in ["Sails", " Oars, Sails,", "ALL"] {
            assert_eq!(check(flag, true, &spec, &Value::Null), Ok(()));
        }
    }

    #[test]
    fn an_accepted_value_outlasts_its_gate_until_it_changes() {
        let accepted = json!({"oars": 2, "other": 1});
        assert_eq!(check("", false, &json!({"oars": 2, "other": 5}), &accepted), Ok(()));
        assert_eq!(check("", false, &json!({}), &accepted), Ok(()));
        assert!(check("", true, &json!({"oars": 4}), &accepted).is_err());
        let accepted = json!({"masts": [{"flag": "red"}]});
        assert_eq!(check("", false, &json!({"masts": [{}, {"flag": "red"}]}), &accepted), Ok(()));
        let error = check("", true, &json!({"masts": [{"flag": "red"}, {"flag": "blue"}]}), &accepted).unwrap_err();
        assert!(error.starts_with("spec.masts[*].flag is in preview"), "{error}");
    }

    #[test]
    fn an_unknown_name_lists_the_known_ones() {
        assert_eq!(
            Gates::parse(FAKE, "sails").err().unwrap(),
            "unknown gate `sails`; the gates are Sails, Oars, Flags, Graduated, or ALL"
        );
    }
}
