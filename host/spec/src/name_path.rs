//! `nameFieldPath`: one expression in kubectl's JSONPath, which differs from the standard's in too much to use a
//! library. Where kubectl would fail on the data, such as at an index past the end, that branch finds nothing.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_BYTES: usize = 512;
/// What ends a name, unless a backslash comes first.
const ENDS: &str = " \t\r\n.,[]$@{}";
/// In a filter, these do too.
const ENDS_IN_FILTER: &str = "!<>=()&|";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct NamePath {
    text: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Field(String),
    Children,
    /// The value itself, and all below it.
    Descendants,
    Index(i64),
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        stride: usize,
    },
    Union(Vec<Vec<Step>>),
    /// The children in which the operand exists, or for which the comparison holds.
    Filter(Operand, Option<(&'static str, Operand)>),
}

#[derive(Clone, Debug, PartialEq)]
enum Operand {
    Path(Vec<Step>),
    Literal(Value),
}

impl NamePath {
    /// The strings at the path, and those in lists at it.
    pub fn names(&self, parent: &Value) -> BTreeSet<String> {
        let found = follow(&self.steps, vec![parent]).into_iter();
        let names = found.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        names.filter_map(Value::as_str).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }
}

/// No step yields a value twice, so none yields more than the parent holds.
fn follow<'v>(steps: &[Step], mut values: Vec<&'v Value>) -> Vec<&'v Value> {
    for step in steps {
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        while let Some(value) = values.pop() {
            for next in step.select(value).into_iter().filter(|next| seen.insert(std::ptr::from_ref(*next))) {
                found.push(next);
                if *step == Step::Descendants {
                    values.extend(children(next));
                }
            }
        }
        values = found;
    }
    values
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()))
}

impl Step {
    fn select<'v>(&self, value: &'v Value) -> Vec<&'v Value> {
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        let place = |index: i64| usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok();
        match self {
            Self::Field(name) => Vec::from_iter(value.get(name)),
            Self::Children => children(value).collect(),
            Self::Descendants => vec![value],
            Self::Index(index) => Vec::from_iter(place(*index).and_then(|index| items.get(index))),
            Self::Slice { start, end, stride } => {
                let (start, end) = (start.and_then(place), end.map_or(Some(items.len()), place));
                items.iter().take(end.unwrap_or(0)).skip(start.unwrap_or(0)).step_by(*stride).collect()
            }
            Self::Union(paths) => paths.iter().flat_map(|path| follow(path, vec![value])).collect(),
            Self::Filter(left, comparison) => {
                let passes = |child: &&Value| match (&left.values(child)[..], comparison) {
                    (found, None) => !found.is_empty(),
                    ([left], Some((operator, right))) => {
                        matches!(right.values(child)[..], [right] if holds(left, operator, right))
                    }
                    _ => false,
                };
                children(value).filter(passes).collect()
            }
        }
    }
}

impl Operand {
    fn values<'v>(&'v self, current: &'v Value) -> Vec<&'v Value> {
        match self {
            Self::Path(steps) => follow(steps, vec![current]),
            Self::Literal(literal) => vec![literal],
        }
    }
}

fn holds(left: &Value, operator: &str, right: &Value) -> bool {
    let order = match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Number(left), Value::Number(right)) => match left.as_i64().zip(right.as_i64()) {
            Some((left, right)) => Some(left.cmp(&right)),
            None => left.as_f64().partial_cmp(&right.as_f64()),
        },
        _ => (left == right).then_some(Ordering::Equal),
    };
    match (operator, order) {
        ("!=", order) => order != Some(Ordering::Equal),
        (_, Some(Ordering::Less)) => operator.contains('<'),
        (_, Some(Ordering::Equal)) => operator.contains('='),
        (_, Some(Ordering::Greater)) => operator.contains('>'),
        (_, None) => false,
    }
}

impl TryFrom<String> for NamePath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("nameFieldPath has at most {MAX_BYTES} bytes"));
        }
        let path = text.trim();
        let path = path.strip_prefix('{').and_then(|path| path.strip_suffix('}')).unwrap_or(path).trim();
        // The first dot may be left out, as in kubectl's custom columns.
        let path = if path.starts_with(['.', '[', '$', '@']) { path.to_owned() } else { format!(".{path}") };
        let mut parser = Parser { rest: path.strip_prefix(['$', '@']).unwrap_or(&path), in_filter: false };
        let is_range = path.starts_with(".range ");
        match parser.steps().filter(|steps| parser.rest.is_empty() && !steps.is_empty() && !is_range) {
            Some(steps) => Ok(Self { text, steps }),
            None => Err(format!(
                "nameFieldPath `{text}` is not one JSONPath expression of kubectl's, such as .spec.items[*].name"
            )),
        }
    }
}

impl From<NamePath> for String {
    fn from(path: NamePath) -> Self {
        path.text
    }
}

struct Parser<'t> {
    rest: &'t str,
    in_filter: bool,
}

impl Parser<'_> {
    /// Takes the token if it comes next, after any spaces.
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &str {
        let rest = self.rest.trim_start();
        let taken;
        (taken, self.rest) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
        taken
    }

    fn steps(&mut self) -> Option<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            if self.take("..") {
                steps.push(Step::Descendants);
                steps.extend(self.field());
            } else if self.take(".") {
                steps.extend(self.field());
            } else if self.take("[") {
                steps.push(if self.take("?") { self.filter()? } else { self.union()? });
                self.take("]").then_some(())?;
            } else {
                return Some(steps);
            }
        }
    }

    fn field(&mut self) -> Option<Step> {
        let mut is_escaped = false;
        let end = self.rest.find(|c| {
            let ends = !is_escaped && (ENDS.contains(c) || (self.in_filter && ENDS_IN_FILTER.contains(c)));
            is_escaped = !is_escaped && c == '\\';
            ends
        });
        let name;
        (name, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        match name {
            "" => None,
            "*" => Some(Step::Children),
            name => Some(Step::Field(name.replace('\\', ""))),
        }
    }

    fn union(&mut self) -> Option<Step> {
        let mut paths = Vec::new();
        loop {
            if let Some(key) = self.quoted() {
                // To kubectl a dot separates names even here. Whoever leaves one unescaped may mean the key, though.
                paths.push(vec![Step::Field(key.replace('\\', ""))]);
                let mut inner = Parser { rest: &format!(".{key}"), in_filter: false };
                let names = Vec::from_iter(std::iter::from_fn(|| inner.take(".").then(|| inner.field())?));
                paths.extend(Some(names).filter(|names| inner.rest.is_empty() && !names.is_empty()));
            } else {
                paths.push(vec![if self.take("*") { Step::Children } else { self.slice()? }]);
            }
            if !self.take(",") {
                return Some(Step::Union(paths));
            }
        }
    }

    fn slice(&mut self) -> Option<Step> {
        let parts = self.take_while(|c| c.is_ascii_digit() || "-: ".contains(c)).split(':').map(str::trim);
        let parts = parts.map(|part| if part.is_empty() { Some(None) } else { part.parse().ok().map(Some) });
        match parts.collect::<Option<Vec<Option<i64>>>>()?[..] {
            [index] => index.map(Step::Index),
            [start, end] | [start, end, None] => Some(Step::Slice { start, end, stride: 1 }),
            [start, end, Some(stride @ 1..)] => Some(Step::Slice { start, end, stride: stride.try_into().ok()? }),
            _ => None,
        }
    }

    fn filter(&mut self) -> Option<Step> {
        (!self.in_filter && self.take("(")).then_some(())?;
        self.in_filter = true;
        let left = self.operand()?;
        let comparison = match ["==", "!=", "<=", ">=", "<", ">"].into_iter().find(|operator| self.take(operator)) {
            Some(operator) => Some((operator, self.operand()?)),
            None => None,
        };
        self.in_filter = false;
        self.take(")").then_some(Step::Filter(left, comparison))
    }

    fn operand(&mut self) -> Option<Operand> {
        if self.take("@") || self.rest.trim_start().starts_with('.') {
            return self.steps().map(Operand::Path);
        }
        let json = match self.quoted() {
            Some(text) => format!("\"{}\"", text.replace("\\'", "'").replace("\\\"", "\"").replace('"', "\\\"")),
            None => self.take_while(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)).trim_start_matches('+').into(),
        };
        serde_json::from_str(&json).ok().map(Operand::Literal)
    }

    /// The text between quotes, with its backslashes.
    fn quoted(&mut self) -> Option<String> {
        let rest = self.rest.trim_start();
        let quote = rest.chars().next().filter(|c| "'\"".contains(*c))?;
        let (end, _) = rest.match_indices(quote).skip(1).find(|(at, _)| !rest[..*at].ends_with('\\'))?;
        self.rest = &rest[end + 1..];
        Some(rest[1..end].to_owned())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kubectls_spellings_find_the_names() {
        let parent = json!({
            "metadata": {"annotations": {"example.com/config-map": "a"}},
            "spec": {"ref": "b", "all": ["c", "d", 1], "items": [{"use": "yes", "name": "e"}, {"in-use": 0, "name": "f"}]},
        });
        for (path, wanted) in [
            (r".metadata.annotations.example\.com/config-map", "a"),
            ("{.spec.ref}", "b"),
            ("spec.ref", "b"),
            (".spec.all", "cd"),
            (".spec.all[*]", "cd"),
            (r#".spec.items[?(@.use=="yes")].name"#, "e"),
            (".spec.items[1].name", "f"),
            ("..name", "ef"),
            (".spec.missing", ""),
            (r".metadata.annotations['example\.com/config-map']", "a"),
            (r#".metadata.annotations["example.com/config-map"]"#, "a"),
            ("{ $['spec.ref'] }", "b"),
            (".spec.items[?(@.in-use)].name", "f"),
            (".spec.items[?(@.use != 'no')].name", "e"),
            (".spec.items[2].name", ""),
            (".spec.all[-9:9]", "cd"),
            (&"..*".repeat(170), ""),
        ] {
            assert_eq!(
                String::from_iter(NamePath::try_from(path.to_owned()).unwrap().names(&parent)),
                wanted,
                "{path}"
            );
        }
        for path in [
            "",
            ".",
            ".spec[",
            ".spec]",
            ".a b",
            ".a[::0]",
            "{.a}{.b}",
            "a-{.b}",
            "{range .a[*]}{.b}{end}",
            "range .a[*]",
            ".a[?(@.b==1 && @.c==2)]",
            ".a[?(@.b==$.c)]",
            ".a[?(@.b[?(@.c)])]",
            ".a[?(@.b=1)]",
        ] {
            assert!(NamePath::try_from(path.to_owned()).is_err(), "{path}");
        }
    }
}
