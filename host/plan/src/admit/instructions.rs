//! The `output.trimtab.dev/` annotations, by which a plugin tells the host how to treat one object.

use serde_json::Value;

use crate::marks::INSTRUCTION_PREFIX;
use crate::problem::refused;
use crate::retention::declares_retention;
use crate::run::MAX_NAME_BYTES;
use crate::{
    DeletionPolicy, DependentKind, Effect, Path, Problem, Reason, Rule, Source, Target, parse_path_list, text,
};

const NAMES: [&str; 11] = [
    "ignore-field-drift",
    "ignore-fields",
    "additive-members",
    "generated",
    "deletion-policy",
    "hold",
    "after",
    "stage",
    "run",
    "patch",
    "evict",
];

pub(super) struct Instructions {
    pub rules: Vec<Rule>,
    pub generated: Vec<Path>,
    pub deletion_policy: DeletionPolicy,
    pub hold: bool,
    pub after: Vec<Target>,
    pub stage: i16,
    pub run: Option<String>,
}

impl Instructions {
    /// Reads them and takes them off the object.
    pub fn take(object: &mut Value, kind: &DependentKind, shown: &str) -> Result<Self, Problem> {
        let mut taken = Self {
            rules: Vec::new(),
            generated: Vec::new(),
            deletion_policy: kind.deletion_policy,
            hold: false,
            after: Vec::new(),
            stage: 0,
            run: None,
        };
        let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") else { return Ok(taken) };
        for (key, value) in annotations.iter().filter(|(_, value)| !value.is_null()) {
            let Some(name) = key.strip_prefix(INSTRUCTION_PREFIX) else { continue };
            let unusable = |fault: &str| refused(shown, &format!("has the instruction {key}, {fault}"));
            let value = value.as_str().ok_or_else(|| unusable("which is not a string"))?;
            let rules = |effect| {
                let listed = parse_path_list(value).and_then(|entries| {
                    entries
                        .iter()
                        .map(|entry| kind.rule(effect, entry.text, Source::Plugin))
                        .collect::<Result<Vec<_>, _>>()
                });
                listed.map_err(|error| Reason::InvalidPath.because(format!("{shown}: instruction {key}: {error}")))
            };
            match name {
                "ignore-field-drift" => taken.rules.extend(rules(Effect::IgnoreFieldDrift)?),
                "ignore-fields" => taken.rules.extend(rules(Effect::IgnoreFields)?),
                "additive-members" => taken.rules.extend(rules(Effect::AdditiveMembers)?),
                "generated" if kind.kind.is_secret() => {
                    for key in value.lines() {
                        let rule =
                            kind.rule(Effect::IgnoreFieldDrift, &format!("data[{}]", Value::from(key)), Source::Plugin);
                        let rule = rule.map_err(|error| unusable(&format!("with {error}")))?;
                        taken.generated.push(rule.path.clone());
                        taken.rules.push(rule);
                    }
                }
                "generated" => return Err(unusable("which is only for a Secret")),
                "hold" => {
                    taken.hold =
                        value.to_lowercase().parse().map_err(|_| unusable("which must be \"true\" or \"false\""))?
                }
                "deletion-policy" => {
                    let policy = serde_json::from_value(value.into());
                    taken.deletion_policy =
                        policy.map_err(|_| unusable("which must be Delete, WithParent or Retain"))?;
                    if taken.deletion_policy < kind.deletion_policy {
                        return Err(unusable(&format!(
                            "which can only go from {:?} toward Retain",
                            kind.deletion_policy
                        )));
                    }
                }
                "after" => {
                    let targets =
                        parse_path_list(value).and_then(|list| list.iter().map(|entry| entry.text.parse()).collect());
                    taken.after = targets.map_err(|error| unusable(&format!("with {error}")))?;
                }
                "stage" => {
                    taken.stage = value.parse().map_err(|_| unusable("which must be a number from -32768 to 32767"))?
                }
                "run" if (1..=MAX_NAME_BYTES).contains(&value.len()) => taken.run = Some(value.into()),
                "run" => return Err(unusable(&format!("which must have 1 to {MAX_NAME_BYTES} bytes"))),
                "patch" | "evict" => return Err(unusable("which must be \"true\", and is not for handlers")),
                _ => {
                    return Err(unusable(&format!("which is unknown{}", text::suggestion(text::nearest(name, NAMES)))));
                }
            }
        }
        annotations.retain(|key, _| !key.starts_with(INSTRUCTION_PREFIX));
        if declares_retention(object) {
            taken.deletion_policy = DeletionPolicy::Retain;
        }
        Ok(taken)
    }
}
