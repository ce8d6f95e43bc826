//! A preview as `explain` shows it. The JSON form is public.

use serde::Serialize;
use serde_json::Value;
use trimtab_controller::{BoundSpec, Intent, Preview, PreviewedObject};
use trimtab_plan::{ConflictPolicy, DependentOptions, FieldAction, Finding, ObjectId, Source, marks, text};

use super::output::table;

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
    pub fn new(bound: &BoundSpec, preview: &Preview, only: Option<&ObjectId>) -> Self {
        let objects = std::iter::once(&preview.parent).chain(preview.objects()).chain(&preview.references);
        let objects = objects.filter(|object| only.is_none_or(|only| *only == object.id));
        Self {
            reconciler: bound.name().to_owned(),
            parent: preview.parent.id.to_string(),
            reason: preview.summary.reason().to_string(),
            message: preview.summary.message(),
            objects: objects.map(|object| ExplainedObject::new(bound, preview, object)).collect(),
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
    pub fn new(bound: &BoundSpec, preview: &Preview, object: &PreviewedObject) -> Self {
        let ObjectId { kind, namespace, name } = object.id.clone();
        let options =
            bound.policy.dependent(&kind).filter(|_| object.id != preview.parent.id).map(|kind| &kind.options);
        let sharing = marks::sharing_manager(bound.name(), &preview.parent.id);
        let (manager, options) = match &object.patched_as {
            Some((manager, kind)) => (manager, Some(&kind.rules.options)),
            None if object.is_shared => (&sharing, options),
            None => (&bound.policy.manager, options),
        };
        let (next, why) = match &object.intent {
            Intent::Nothing => ("nothing", String::new()),
            Intent::Create => ("create", String::new()),
            Intent::Update if object.may_be_replaced => {
                ("update", "it is deleted and created anew if the change is immutable".into())
            }
            Intent::Update => ("update", String::new()),
            Intent::Retain => {
                ("update", "a patch lets it outlive the output or the parent, since it is retained".into())
            }
            Intent::Delete(why) => ("delete", (*why).into()),
            Intent::Patch(why) => ("patch", (*why).into()),
            Intent::Evict => ("evict", String::new()),
            Intent::DeleteLater => ("nothing", "its deletion is held up by a failure or a wait".into()),
            Intent::Act(shown) => ("act", shown.clone()),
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
            (preview.draws_on_secrets || object.may_hold_secret)
                && finding.declared != finding.live
                && (finding.ours || holds_secret)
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
            managers: finding.ours.then(|| manager.clone()).into_iter().chain(finding.others.iter().cloned()).collect(),
            rule: rule(finding, options),
            next: next_step(
                finding.action,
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
    let contested = matches!(
        finding.action,
        FieldAction::Correct | FieldAction::Set | FieldAction::Conflict | FieldAction::Yielded
    ) && !finding.others.is_empty();
    match (options.filter(|_| contested), &finding.rule) {
        (Some(options), _)
            if finding.action == FieldAction::Yielded && options.on_conflict != ConflictPolicy::Yield =>
        {
            of_reconciler("yieldTo", options.yield_to.join(", "))
        }
        (Some(options), _)
            if finding.action == FieldAction::Conflict && options.on_conflict != ConflictPolicy::Fail =>
        {
            Some(Rule {
                name: "neverForce",
                value: if finding.others.iter().any(|one| marks::is_parents_manager(one)) {
                    "another parent"
                } else {
                    "another Reconciler"
                }
                .into(),
                source: "host".into(),
            })
        }
        (Some(options), _) if finding.action.writes() && options.on_conflict != ConflictPolicy::Force => None,
        (Some(options), _) => of_reconciler("onConflict", format!("{:?}", options.on_conflict)),
        (None, rule) => rule.as_ref().map(|rule| Rule {
            name: rule.effect.option(),
            value: rule.path.to_string(),
            source: rule.source.to_string(),
        }),
    }
}

fn next_step(action: FieldAction, blocked: bool, at_rest: bool) -> &'static str {
    match action {
        _ if action.writes() && blocked => "wait",
        _ if action.writes() && at_rest => "nothing",
        FieldAction::InSync => "nothing",
        FieldAction::Set => "set",
        FieldAction::SetOnce => "set once",
        FieldAction::Correct => "change back",
        FieldAction::Claim => "claim",
        FieldAction::Remove => "remove",
        FieldAction::Release => "release",
        FieldAction::Conflict => "fail",
        FieldAction::Yielded => "yield",
        FieldAction::Drifted => "leave drifted",
        FieldAction::Ignored => "leave",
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
