//! Reads the `Status` of a failed request, and describes it without the values that it quotes.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::field_set::Managers;
use crate::{Object, Problem, Reason, text};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiStatus {
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub causes: Vec<StatusCause>,
    /// The object that it is about.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StatusCause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

/// The server has no code for an immutable field, only these wordings.
const IMMUTABLE: [&str; 15] = [
    "immutable",
    "may not change once set",
    "cannot change roleref",
    "forbidden: updates to ",
    "pod updates may not ",
    "existing toleration can not be modified",
    "only deletion is allowed",
    "must be less than or equal to previous value",
    "must not update from a positive integer to nil",
    "may not be updated",
    "cannot be updated",
    "cannot be modified",
    "may not be changed",
    "cannot be changed",
    "self == oldself",
];

/// Words after which the server quotes a name and not a value.
const BEFORE_A_NAME: [&str; 11] = [
    "webhook",
    "field",
    "User",
    "resource",
    "group",
    "namespace",
    "namespaces",
    "with",
    "subresource",
    "binding",
    "ValidatingAdmissionPolicy",
];

impl ApiStatus {
    /// Reads the body of a failed response, which is usually a `Status`.
    pub fn parse(code: u16, body: &[u8]) -> Self {
        let Ok(status @ Value::Object(_)) = serde_json::from_slice(body) else {
            return Self { code, message: String::from_utf8_lossy(body).into_owned(), ..Self::default() };
        };
        let text = |value: &Value| value.text().to_owned();
        let cause = |c: &Value| StatusCause {
            reason: text(&c["reason"]),
            field: text(&c["field"]),
            message: text(&c["message"]),
        };
        let causes = status["details"]["causes"].items().iter().map(cause).collect();
        let name = text(&status["details"]["name"]);
        Self { code, reason: text(&status["reason"]), message: text(&status["message"]), causes, name }
    }

    /// Whether the object does not exist. A 404 that names none says only that its kind or version is not served.
    pub fn is_not_found(&self) -> bool {
        self.code == 404 && !self.name.is_empty()
    }

    /// Whether the object is no longer what the write was planned on.
    pub fn is_conflict(&self) -> bool {
        self.code == 409 || self.causes.iter().any(|cause| cause.field == "metadata.uid")
    }

    /// The managers that a conflict names.
    pub fn rivals(&self) -> impl Iterator<Item = &str> {
        let conflicts = self.causes.iter().filter(|cause| cause.reason == "FieldManagerConflict");
        conflicts.filter_map(|cause| cause.message.split('"').nth(1))
    }

    pub fn is_immutable_change(&self) -> bool {
        let says_so = |message: &str| {
            let said = without_values(message).to_lowercase();
            IMMUTABLE.iter().any(|wording| said.contains(wording))
        };
        match self.denial() {
            _ if self.is_conflict() => false,
            Some(denial) => matches!(self.code, 400 | 403 | 422) && says_so(denial),
            None => self.code == 422 && self.causes.iter().any(|cause| says_so(&cause.message)),
        }
    }

    /// Whether admission refuses a change and names no field of the object, as in a change freeze.
    pub fn names_no_field_of(&self, object: &Value) -> bool {
        fn has_field(value: &Value, word: &str) -> bool {
            value.items().iter().any(|item| has_field(item, word))
                || value.members().any(|(name, below)| name.eq_ignore_ascii_case(word) || has_field(below, word))
        }
        self.denial().is_some_and(|denial| {
            let mut words = denial.split(|c: char| !c.is_alphanumeric());
            !words.any(|word| word.eq_ignore_ascii_case("immutable") || has_field(object, word))
        })
    }

    /// What a webhook or an admission policy said, without its name, which may have any word in it.
    fn denial(&self) -> Option<&str> {
        let (by, said) =
            [" denied the request: ", " denied request: "].iter().find_map(|at| self.message.split_once(at))?;
        (by.starts_with("admission webhook ") || by.contains(" is forbidden: ValidatingAdmissionPolicy '"))
            .then_some(said)
    }

    /// Whether the dry run of a replacement failed only because `old` is still there.
    pub fn only_misses_room(&self, old: &Value) -> bool {
        let spec = &old["spec"];
        let held = spec["ports"].items().iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
        let held: Vec<String> = held.filter(|port| port.is_number()).map(|port| format!(": {port}: ")).collect();
        let own_port = |cause: &StatusCause| {
            cause.message.contains("already allocated") && held.iter().any(|port| cause.message.contains(port))
        };
        self.reason == "AlreadyExists" || (!self.causes.is_empty() && self.causes.iter().all(own_port))
    }

    pub fn describe(&self) -> String {
        let detailed = self.causes.iter().filter(|cause| !cause.field.is_empty());
        // Later lines of a cause hold a diff of the values.
        let causes =
            detailed.map(|c| format!("{}: {}", c.field, without_values(&c.message).lines().next().unwrap_or_default()));
        let told = match text::first_few(causes.map(|cause| text::line(&cause, 300)), "; ") {
            told if told.is_empty() => without_values(&self.message),
            told => told,
        };
        if told.trim().is_empty() { format!("HTTP {}", self.code) } else { text::line(&told, 700) }
    }

    /// The problem to report on the parent when a write by `manager` fails with this status.
    pub fn problem(&self, shown: &str, manager: &str, live: Option<&Value>) -> Problem {
        let mut message = format!("{shown}: {}", self.describe());
        if self.is_immutable_change() {
            // Admission may change its mind, and no watch would tell.
            return Problem { retry: self.denial().is_some(), ..Reason::ImmutableField.because(message) };
        }
        let managers = live.map(|live| Managers::of(live, manager, "")).unwrap_or_default();
        let mut holders = BTreeSet::new();
        for cause in self.causes.iter().filter(|cause| !cause.field.is_empty()) {
            // The server's index is into a merged list that we never see, so look up the managers of the whole list.
            let fields: Vec<&str> = cause.field.split('[').next().unwrap_or_default().split('.').collect();
            let nearest = if cause.reason == "FieldValueRequired" && !cause.field.contains('[') {
                fields.len() - 1
            } else {
                fields.len()
            };
            holders.extend(managers.holding(&fields[..nearest.max(1)]));
        }
        if !holders.is_empty() {
            message += &format!(" (fields there are held by {})", Vec::from_iter(holders).join(" and "));
        }
        if self.message.contains("request to convert CR to an invalid group/version") {
            message += " (an entry in its managedFields names an API version that was removed)";
        }
        // This error is an HTTP 500, but a retry cannot help until the output or the schema changes.
        let lasting = self.message.starts_with("failed to create typed patch object");
        Problem { retry: !lasting, ..Reason::ApplyFailed.because(message) }
    }
}

fn without_values(message: &str) -> String {
    let mut told = String::new();
    let mut rest = message;
    // What follows a value is the server's complaint about it.
    let mut after_value = 0;
    while let Some(c) = rest.chars().next() {
        let word = told.trim_end().rsplit(' ').next().unwrap_or_default();
        let skipped = if told.len() != after_value && (told.ends_with(" value: ") || told.ends_with("Not found: ")) {
            after_value = told.len();
            told.truncate(told.len() - 2);
            value_length(rest).max(c.len_utf8())
        } else if told.ends_with(", got ") {
            told.truncate(told.len() - 6);
            rest.find('\n').unwrap_or(rest.len()).max(c.len_utf8())
        } else if told.ends_with("supported values: ") || told.ends_with("RBAC permissions not currently held:") {
            told.push_str(rest);
            rest.len()
        } else if c == '"' {
            let quoted = &rest[..quoted_length(rest)];
            told.push_str(if BEFORE_A_NAME.contains(&word) { quoted } else { "\"…\"" });
            quoted.len()
        } else {
            told.push(c);
            c.len_utf8()
        };
        rest = &rest[skipped..];
        if told.len() > 2000 {
            break;
        }
    }
    told
}

/// The length of a value as Go or JSON prints it, up to the `: ` that ends it.
fn value_length(text: &str) -> usize {
    let (mut depth, mut rest) = (0usize, text);
    while let Some(c) = rest.chars().next().filter(|_| depth > 0 || !rest.starts_with(": ")) {
        match c {
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        rest = &rest[if c == '"' { quoted_length(rest) } else { c.len_utf8() }..];
    }
    text.len() - rest.len()
}

fn quoted_length(text: &str) -> usize {
    let mut escaped = false;
    let closes = |(_, c): &(usize, char)| {
        let closes = *c == '"' && !escaped;
        escaped = *c == '\\' && !escaped;
        closes
    };
    text.char_indices().skip(1).find(closes).map_or(text.len(), |(end, _)| end + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invalid(field: &str, message: &str) -> ApiStatus {
        let cause = StatusCause { field: field.into(), message: message.into(), ..StatusCause::default() };
        ApiStatus { code: 422, causes: vec![cause], ..ApiStatus::default() }
    }

    #[test]
    fn values_are_left_out_and_names_are_kept() {
        for (message, wanted) in [
            (
                r#"Invalid value: {"env":[{"value":"a\": }b"}]}: field is immutable"#,
                "Invalid value: field is immutable",
            ),
            ("Invalid value: -1: must be positive", "Invalid value: must be positive"),
            (
                r#"Unsupported value: "x": supported values: "A", "B""#,
                r#"Unsupported value: supported values: "A", "B""#,
            ),
            (r#"Duplicate value: "http""#, "Duplicate value"),
            (".data.a: expected string, got &value{Value:123}", ".data.a: expected string"),
            (
                r#"admission webhook "gate" denied: "hunter2" is weak"#,
                r#"admission webhook "gate" denied: "…" is weak"#,
            ),
        ] {
            assert_eq!(without_values(message), wanted);
        }
    }

    #[test]
    fn only_the_servers_own_words_make_a_change_immutable() {
        assert!(invalid("spec.selector", "Invalid value: {}: field is immutable").is_immutable_change());
        assert!(!invalid("spec.mode", r#"Invalid value: "immutable": must be a number"#).is_immutable_change());
        assert!(!invalid("metadata.uid", r#"Invalid value: "1": field is immutable"#).is_immutable_change());
    }

    #[test]
    fn a_freeze_names_no_field() {
        let object = serde_json::json!({"spec": {"zones": [{"region": "north"}]}});
        for (said, wanted) in [
            ("the Region cannot be changed", false),
            ("it is immutable", false),
            ("widgets cannot be changed during the release freeze", true),
        ] {
            let message = format!(r#"admission webhook "a.example.com" denied the request: {said}"#);
            let status = ApiStatus { code: 403, message: message.clone(), ..invalid("", &message) };
            assert_eq!(status.names_no_field_of(&object), wanted, "{said}");
        }
    }

    #[test]
    fn admission_makes_a_change_immutable_by_its_message_and_not_by_its_name() {
        let policy =
            r#"widgets "a" is forbidden: ValidatingAdmissionPolicy 'immutable' with binding 'b' denied request:"#;
        let webhook = r#"admission webhook "immutable.example.com" denied the request:"#;
        for (code, message, wanted) in [
            (403, format!("{policy} spec.size is immutable"), true),
            (422, format!("{policy} spec.size is too large"), false),
            (400, format!("{webhook} the region cannot be changed"), true),
            (403, format!("{webhook} no changes on Fridays"), false),
            (500, format!("{webhook} cannot list immutable fields"), false),
            (403, "immutables is forbidden: User cannot patch".into(), false),
        ] {
            let status = ApiStatus { code, message: message.clone(), ..invalid("", &message) };
            assert_eq!(status.is_immutable_change(), wanted, "{message}");
        }
    }

    #[test]
    fn a_taken_port_clears_a_replacement_only_if_the_old_object_has_it() {
        let old = serde_json::json!({"spec": {"ports": [{"nodePort": 30001}]}});
        let taken = |port| {
            invalid("spec.ports[0].nodePort", &format!("Invalid value: {port}: provided port is already allocated"))
        };
        assert!(taken(30001).only_misses_room(&old));
        assert!(!taken(30002).only_misses_room(&old));
    }
}
