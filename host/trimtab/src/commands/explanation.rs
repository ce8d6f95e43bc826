//! A preview as `explain` shows it. The JSON form is public.

use serde::Serialize;
use serde_json::Value;
use trimtab_plan::{ConflictPolicy, DependentOptions, Finding, ImmutablePolicy, ObjectId, Source, Verdict, text};

use super::output::table;
use crate::controller::{Intent, Preview, PreviewedObject, Revision};

const CELL_BYTES: usize = 40;

#[derive(Serialize)]
pub struct Explanation {
    reconciler: String,
    parent: String,
    /// The reason that `Synced` would have, short of refusals by the server.
    reason: String,
    message: String,
    objects: Vec<ExplainedObject>,
}

#[derive(Serialize)]
pub struct ExplainedObject {
    group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub next: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub why: String,
    pub fields: Vec<Field>,
}

#[derive(Serialize)]
pub struct Field {
    pub path: String,
    pub declared: Option<Value>,
    pub live: Option<Value>,
    managers: Vec<String>,
    pub rule: Option<Rule>,
    pub next: &'static str,
}

#[derive(Serialize)]
pub struct Rule {
    name: &'static str,
    value: String,
    source: String,
}

impl Explanation {
    /// With `only`, one dependent in place of the parent and all of them.
    pub fn new(revision: &Revision, preview: &Preview, only: Option<&ObjectId>) -> Self {
        let objects = std::iter::once(&preview.parent).chain(&preview.dependents);
        let objects = objects.filter(|object| only.is_none_or(|only| *only == object.id));
        Self {
            reconciler: revision.name().to_owned(),
            parent: preview.parent.id.to_string(),
            reason: preview.summary.reason().to_string(),
            message: preview.summary.message(),
            objects: objects.map(|object| ExplainedObject::new(revision, preview, object)).collect(),
        }
    }

    pub fn tables(&self) -> String {
        let sentence = |start: String, rest: &str| {
            text::line(&if rest.is_empty() { start } else { format!("{start}: {rest}") }, 8192) + "\n"
        };
        let mut shown =
            sentence(format!("Reconciler {}, parent {}: {}", self.reconciler, self.parent, self.reason), &self.message);
        for object in &self.objects {
            shown += "\n";
            shown += &sentence(format!("{}/{}, next: {}", object.kind, object.name, object.next), &object.why);
            if !object.fields.is_empty() {
                shown += &table(
                    "  ",
                    ["FIELD", "DECLARED", "LIVE", "MANAGER", "RULE", "FROM", "NEXT"],
                    object.fields.iter().map(Field::row),
                );
            }
        }
        shown
    }
}

impl ExplainedObject {
    pub fn new(revision: &Revision, preview: &Preview, object: &PreviewedObject) -> Self {
        let ObjectId { kind, namespace, name } = object.id.clone();
        let options =
            revision.policy.dependent(&kind).filter(|_| object.id != preview.parent.id).map(|kind| &kind.options);
        let recreates = options.is_some_and(|options| options.on_immutable == ImmutablePolicy::Recreate);
        let (next, why) = match &object.intent {
            Intent::Nothing => ("nothing", String::new()),
            Intent::Create => ("create", String::new()),
            Intent::Update if recreates && object.findings.iter().any(Finding::changes_more_than_metadata) => {
                ("update", "it is deleted and created anew if the change is immutable".into())
            }
            Intent::Update => ("update", String::new()),
            Intent::Delete if options.is_none() => ("delete", "the handler answers object: null".into()),
            Intent::Delete => ("delete", "it has left the output".into()),
            Intent::Keep(why) => ("nothing", why.clone()),
            Intent::Blocked(problem) => ("nothing", format!("{}: {}", problem.reason, problem.message)),
        };
        let show = |value: &Option<Value>| {
            value
                .as_ref()
                .map(|value| if kind.is_secret() { text::HIDDEN.into() } else { preview.secrets.hide_in(value) })
        };
        // What a Secret held before its last change is not known any more.
        let may_be_old_secret = |finding: &Finding| {
            let holds_secret = finding.declared.is_some() && show(&finding.declared) != finding.declared;
            preview.draws_on_secrets && finding.declared != finding.live && (finding.ours || holds_secret)
        };
        let field = |finding: &Finding| Field {
            path: preview.secrets.hide(&finding.path.to_string()),
            declared: show(&finding.declared),
            live: show(&finding.live).map(|live| {
                if may_be_old_secret(finding) {
                    without_texts(&live, &show(&finding.declared).unwrap_or_default())
                } else {
                    live
                }
            }),
            managers: finding
                .ours
                .then(|| revision.policy.manager.clone())
                .into_iter()
                .chain(finding.others.iter().cloned())
                .collect(),
            rule: rule(finding, options),
            next: next_step(
                finding.verdict,
                matches!(object.intent, Intent::Blocked(_)),
                object.intent == Intent::Nothing,
            ),
        };
        let fields = object.findings.iter().map(field).collect();
        Self { group: kind.group, kind: kind.kind, namespace, name, next, why, fields }
    }
}

/// Hides each text in the value that the declared one does not have in the same place.
fn without_texts(live: &Value, declared: &Value) -> Value {
    match live {
        _ if live == declared => live.clone(),
        Value::Object(map) => {
            map.iter().map(|(key, live)| (key.clone(), without_texts(live, &declared[key]))).collect()
        }
        Value::Array(items) => items.iter().enumerate().map(|(at, live)| without_texts(live, &declared[at])).collect(),
        Value::String(_) => text::HIDDEN.into(),
        _ if declared == text::HIDDEN => text::HIDDEN.into(),
        _ => live.clone(),
    }
}

fn rule(finding: &Finding, options: Option<&DependentOptions>) -> Option<Rule> {
    let of_reconciler = |name, value| Some(Rule { name, value, source: Source::Reconciler.to_string() });
    let contested = matches!(finding.verdict, Verdict::Correct | Verdict::Set | Verdict::Conflict | Verdict::Yielded)
        && !finding.others.is_empty();
    match (options.filter(|_| contested), &finding.rule) {
        (Some(options), _) if finding.verdict == Verdict::Yielded && options.on_conflict != ConflictPolicy::Yield => {
            of_reconciler("yieldTo", options.yield_to.join(", "))
        }
        (Some(options), _) if finding.verdict == Verdict::Conflict && options.on_conflict != ConflictPolicy::Fail => {
            Some(Rule { name: "neverForce", value: "another Reconciler".into(), source: "host".into() })
        }
        (Some(options), _) => of_reconciler("onConflict", format!("{:?}", options.on_conflict)),
        (None, rule) => rule.as_ref().map(|rule| Rule {
            name: rule.effect.option(),
            value: rule.path.to_string(),
            source: rule.source.to_string(),
        }),
    }
}

fn next_step(verdict: Verdict, blocked: bool, at_rest: bool) -> &'static str {
    match verdict {
        _ if verdict.writes() && blocked => "wait",
        _ if verdict.writes() && at_rest => "nothing",
        Verdict::InSync => "nothing",
        Verdict::Set => "set",
        Verdict::SetOnce => "set once",
        Verdict::Correct => "change back",
        Verdict::Claim => "claim",
        Verdict::Remove => "remove",
        Verdict::Release => "release",
        Verdict::Conflict => "fail",
        Verdict::Yielded => "yield",
        Verdict::Drifted => "leave drifted",
        Verdict::Ignored => "leave",
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.name, self.value)
    }
}

impl Field {
    pub fn is_left_drifted(&self) -> bool {
        matches!(self.next, "leave drifted" | "yield")
    }

    fn row(&self) -> [String; 7] {
        let value = |value: &Option<Value>| match value {
            None => String::new(),
            Some(Value::String(text)) if !text.trim().is_empty() => text::line(text, CELL_BYTES),
            Some(other) => text::line(&other.to_string(), CELL_BYTES),
        };
        let (rule, source) = self.rule.as_ref().map(|rule| (rule.to_string(), rule.source.clone())).unwrap_or_default();
        [
            self.path.clone(),
            value(&self.declared),
            value(&self.live),
            self.managers.join(", "),
            rule,
            source,
            self.next.into(),
        ]
    }
}
