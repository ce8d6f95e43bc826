//! Previews as `diff` shows them. The JSON form is public.

use std::collections::BTreeSet;

use serde::Serialize;
use trimtab_controller::{BoundSpec, Preview, PreviewedObject};
use trimtab_plan::{ObjectId, text};

use super::explanation::ExplainedObject;

const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const PLAIN: u8 = 0;
const MAX_LINE_BYTES: usize = 2048;

#[derive(Default, Serialize)]
pub struct Changes {
    pub parents: usize,
    pub changes: Vec<Change>,
    /// Parents for which the plugin failed or its output was refused.
    pub failures: Vec<String>,
}

#[derive(Serialize)]
pub struct Change {
    reconciler: String,
    parent: String,
    #[serde(flatten)]
    object: ExplainedObject,
    /// A deletion that the brake holds.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    held: bool,
    #[serde(skip)]
    id: ObjectId,
    #[serde(skip)]
    assumed: bool,
}

impl Change {
    pub fn new(bound: &BoundSpec, parent: &str, preview: &Preview, object: &PreviewedObject) -> Self {
        let mut change = Self::with_drift(bound, parent, preview, object);
        change.object.fields.retain(|field| !field.is_left_drifted());
        change
    }

    /// Also with the differences that a rule leaves as they are.
    pub fn with_drift(bound: &BoundSpec, parent: &str, preview: &Preview, object: &PreviewedObject) -> Self {
        let (id, assumed, mut object) =
            (object.id.clone(), object.assumed, ExplainedObject::new(bound, preview, object));
        object.fields.retain(|field| {
            matches!(field.next, "set" | "set once" | "change back" | "remove") || field.is_left_drifted()
        });
        Self { reconciler: bound.name().to_owned(), parent: parent.to_owned(), object, held: false, id, assumed }
    }

    pub fn text(&self, colour: bool) -> String {
        let (_, sign, code) = self.style();
        let mut shown = line("", code, &format!("{sign} {}", self.title()), colour);
        for field in &self.object.fields {
            let sides = if field.is_left_drifted() {
                vec![('=', PLAIN, &field.live)]
            } else {
                vec![('-', RED, &field.live), ('+', GREEN, &field.declared)]
            };
            let rule = field
                .rule
                .as_ref()
                .filter(|_| field.is_left_drifted())
                .map(|rule| format!(" (left by {rule})"))
                .unwrap_or_default();
            for (sign, code, value) in sides {
                shown.extend(
                    value
                        .iter()
                        .map(|value| line("    ", code, &format!("{sign} {}: {value}{rule}", field.path), colour)),
                );
            }
        }
        if self.object.next == "update" && self.assumed {
            shown += &line("    ", YELLOW, "(what it removes shows only with kubectl's --show-managed-fields)", colour);
        } else if self.object.next == "update" && self.object.fields.is_empty() && self.object.why.is_empty() {
            shown += &line("    ", YELLOW, "(only trimtab's marks and claims)", colour);
        }
        shown
    }

    /// Its place in the diff, its sign and its colour. Deletions come first.
    fn style(&self) -> (u8, char, u8) {
        match self.object.next {
            "delete" | "evict" => (0, '-', RED),
            "update" | "patch" => (1, '~', YELLOW),
            "act" => (1, '>', YELLOW),
            "create" => (2, '+', GREEN),
            _ if self.object.why.is_empty() => (4, '=', PLAIN),
            _ => (3, '?', YELLOW),
        }
    }

    fn title(&self) -> String {
        let ExplainedObject { kind, namespace, name, next, why, .. } = &self.object;
        let object = format!("{kind} {namespace}{}{name}", if namespace.is_empty() { "" } else { "/" });
        match *next {
            "nothing" if why.is_empty() => format!("leave {object} (of {})", self.parent),
            "nothing" => format!("leave {object} (of {}): {why}", self.parent),
            "act" => format!("act on {object} (of {}): {why}", self.parent),
            _ if self.held => format!("{next} {object} (of {}): held until it is promoted", self.parent),
            _ if object == self.parent => format!("{next} {object}"),
            "update" | "patch" if !why.is_empty() => format!("{next} {object} (of {}): {why}", self.parent),
            _ => format!("{next} {object} (of {})", self.parent),
        }
    }
}

impl Changes {
    pub fn mark_held(&mut self, reconciler: &str, held: &BTreeSet<ObjectId>) {
        for change in self.changes.iter_mut().filter(|change| change.reconciler == reconciler) {
            change.held = held.contains(&change.id);
        }
    }

    pub fn sort(&mut self) {
        self.changes.sort_by_cached_key(|change| (change.style(), change.title()));
        self.failures.sort();
    }

    pub fn writes(&self) -> bool {
        self.count("nothing") < self.changes.len()
    }

    fn count(&self, next: &str) -> usize {
        self.changes.iter().filter(|change| change.object.next == next).count()
    }

    pub fn text(&self, colour: bool) -> String {
        let mut shown: String = self.changes.iter().map(|change| change.text(colour)).collect();
        shown.extend(self.failures.iter().map(|failure| line("", RED, &format!("! {failure}"), colour)));
        let [deleted, updated, created, left] = ["delete", "update", "create", "nothing"].map(|next| self.count(next));
        let (parents, failed) = (self.parents, self.failures.len());
        let held = match self.changes.iter().filter(|change| change.held).count() {
            0 => String::new(),
            held => format!(" ({held} held, since too many would go that no known edit to a parent explains)"),
        };
        let counts =
            ["patch", "evict", "act"].into_iter().map(|next| (self.count(next), next)).filter(|(count, _)| *count > 0);
        let others = String::from_iter(counts.map(|(count, next)| format!("{count} to {next}, ")));
        shown
            + &format!(
                "{parents} parents: {deleted} to delete{held}, {updated} to update, {created} to create, \
                 {others}{left} blocked, {failed} failed\n"
            )
    }
}

fn line(indent: &str, code: u8, said: &str, colour: bool) -> String {
    let said = text::line(said, MAX_LINE_BYTES);
    if colour { format!("{indent}\x1b[{code}m{said}\x1b[0m\n") } else { format!("{indent}{said}\n") }
}
