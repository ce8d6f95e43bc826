//! Reads YAML as kubectl does. The library finds the structure, and this gives it kubectl's meaning, which is that of
//! neither YAML 1.1 nor 1.2.

mod deserializer;
mod scalar;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, StrInput};
use trimtab_plan::text;

const MAX_DEPTH: usize = 64;
const MAX_DOCUMENTS: usize = 1024;
const MAX_ALIASED_VALUES: usize = 1_000_000;
const MAX_ALIASED_BYTES: usize = 64 << 20;

pub struct Node {
    line: usize,
    shape: Shape,
}

enum Shape {
    Scalar {
        written: Box<str>,
        meant: Value,
        is_merge: bool,
    },
    List(Vec<Rc<Node>>),
    /// With the line of each key.
    Map(BTreeMap<String, (usize, Rc<Node>)>),
}

impl Node {
    fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar { meant: Value::Null, .. })
    }

    /// The items of a `List` of any kind, or else the node itself.
    pub fn unlisted(self: &Rc<Self>) -> &[Rc<Self>] {
        let Shape::Map(members) = &self.shape else { return std::slice::from_ref(self) };
        match ["kind", "items"].map(|key| members.get(key).map(|(_, node)| &node.shape)) {
            [Some(Shape::Scalar { written, .. }), Some(items)] if written.ends_with("List") => match items {
                Shape::List(items) => items,
                _ => &[],
            },
            _ => std::slice::from_ref(self),
        }
    }
}

/// The documents that are not empty.
pub fn parse(text: &str) -> Result<Vec<Rc<Node>>> {
    let (mut documents, mut aliased, mut lines_before) = (Vec::new(), Extent::default(), 0);
    for piece in json_values(text).unwrap_or_else(|| vec![text]) {
        let parser = Parser::new_from_str_with_options(piece, granit_parser::options! { emit_comments: false });
        let mut reader = Reader { parser, lines_before, anchors: HashMap::new(), aliased: &mut aliased };
        while let Some((document, _)) = reader.node(0)? {
            documents.extend(Some(document).filter(|document| !document.is_null()));
            ensure!(documents.len() <= MAX_DOCUMENTS, "the file has more than {MAX_DOCUMENTS} documents");
        }
        lines_before += piece.matches('\n').count();
    }
    Ok(documents)
}

/// JSON objects need no `---` between them, and jq prints none.
fn json_values(text: &str) -> Option<Vec<&str>> {
    text.trim_start().strip_prefix('{')?;
    let (mut stream, mut pieces) = (serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>(), Vec::new());
    let mut start = 0;
    while let Some(value) = stream.next() {
        value.ok()?;
        pieces.push(text.get(start..stream.byte_offset())?);
        start = stream.byte_offset();
    }
    Some(pieces)
}

/// How large a node is with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Extent {
    fn hold(&mut self, inner: Self) {
        self.values += inner.values;
        self.bytes += inner.bytes;
        self.depth = self.depth.max(inner.depth + 1);
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    anchors: HashMap<usize, (Rc<Node>, Extent)>,
    aliased: &'a mut Extent,
}

impl Reader<'_> {
    /// The next node, inside `depth` lists and maps. `None` at the end of the innermost, or of the text.
    fn node(&mut self, depth: usize) -> Result<Option<(Rc<Node>, Extent)>> {
        let too_deep = |line| anyhow!("line {line}: it is nested more than {MAX_DEPTH} levels deep");
        loop {
            let (event, line) = match self.parser.next() {
                None => return Ok(None),
                Some(Ok((event, span))) => (event, self.lines_before + span.start.line()),
                Some(Err(error)) => {
                    let (line, column) = (self.lines_before + error.marker().line(), error.marker().col() + 1);
                    ensure!(!matches!(error.kind(), ErrorKind::RecursionLimitExceeded), too_deep(line));
                    bail!("line {line}, column {column}: {}", text::line(&error.info(), 200));
                }
            };
            let mut extent = Extent { values: 1, bytes: 0, depth: 1 };
            let (shape, anchor) = match event {
                Event::SequenceEnd | Event::MappingEnd => return Ok(None),
                Event::SequenceStart(..) | Event::MappingStart(..) if depth >= MAX_DEPTH => return Err(too_deep(line)),
                Event::SequenceStart(_, anchor, _) => (self.list(depth, &mut extent)?, anchor),
                Event::MappingStart(_, anchor, _) => (self.map(depth, &mut extent)?, anchor),
                Event::Scalar(written, style, anchor, tag) => {
                    let (is_plain, tag) = (style == ScalarStyle::Plain, tag.as_deref());
                    let meant = scalar::resolve(&written, is_plain, tag).with_context(|| format!("line {line}"))?;
                    (extent.bytes, extent.depth) = (written.len(), 0);
                    (Shape::Scalar { is_merge: is_plain && written == "<<", written: written.into(), meant }, anchor)
                }
                Event::Alias(anchor) => {
                    let (node, extent) = self.alias(anchor).with_context(|| format!("line {line}"))?;
                    ensure!(depth + extent.depth <= MAX_DEPTH, too_deep(line));
                    return Ok(Some((node, extent)));
                }
                _ => continue,
            };
            let node = Rc::new(Node { line, shape });
            if anchor != 0 {
                self.anchors.insert(anchor, (node.clone(), extent));
            }
            return Ok(Some((node, extent)));
        }
    }

    fn alias(&mut self, anchor: usize) -> Result<(Rc<Node>, Extent)> {
        let (node, extent) = self.anchors.get(&anchor).context("an alias stands inside its own anchor")?;
        self.aliased.hold(*extent);
        ensure!(
            self.aliased.values <= MAX_ALIASED_VALUES && self.aliased.bytes <= MAX_ALIASED_BYTES,
            "the file's aliases stand for more than {MAX_ALIASED_VALUES} values or {}Mi of text",
            MAX_ALIASED_BYTES >> 20
        );
        Ok((node.clone(), *extent))
    }

    fn list(&mut self, depth: usize, extent: &mut Extent) -> Result<Shape> {
        let mut items = Vec::new();
        while let Some((item, inner)) = self.node(depth + 1)? {
            extent.hold(inner);
            items.push(item);
        }
        Ok(Shape::List(items))
    }

    /// Unlike in the standard, `<<` also replaces the keys above it.
    fn map(&mut self, depth: usize, extent: &mut Extent) -> Result<Shape> {
        let (mut members, mut own) = (BTreeMap::new(), HashMap::new());
        while let Some((key, of_key)) = self.node(depth + 1)? {
            let line = key.line;
            let (value, inner) = self.node(depth + 1)?.with_context(|| format!("line {line}: a key has no value"))?;
            [of_key, inner].into_iter().for_each(|part| extent.hold(part));
            let name = match &key.shape {
                Shape::Scalar { is_merge: true, .. } => {
                    let maps = if let Shape::List(maps) = &value.shape { maps } else { std::slice::from_ref(&value) };
                    for map in maps.iter().rev() {
                        let Shape::Map(merged) = &map.shape else {
                            bail!("line {line}: `<<` needs a map, or a list of maps")
                        };
                        members.extend(merged.clone());
                    }
                    continue;
                }
                Shape::Scalar { meant, .. } => scalar::key(meant),
                _ => None,
            };
            let name = name.with_context(|| format!("line {line}: a key cannot be null, a list or a map"))?;
            // kubectl would drop the first value in silence.
            if let Some(first) = own.insert(name.clone(), line) {
                bail!("line {line}: the key `{}` is on line {first} already", text::line(&name, 100));
            }
            members.insert(name, (line, value));
        }
        Ok(Shape::Map(members))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Value, String> {
        let documents = parse(text).map_err(|error| format!("{error:#}"))?;
        Ok(documents.iter().map(|document| Value::deserialize(&**document).unwrap()).collect())
    }

    #[test]
    fn text_means_what_it_does_to_kubectl() {
        for (text, meant) in [
            (
                "[0400, '0400', 0o17, 0x1F, 1_000, 089, 1.0, 1e3, 1:30]",
                json!([[256, "0400", 15, 31, 1000, 89, 1, 1000, "1:30"]]),
            ),
            (
                "[yes, Off, n, 'no', yEs, ~, 2001-01-01, !!str 1]",
                json!([[true, false, false, "no", "yEs", null, "2001-01-01", "1"]]),
            ),
            ("{on: a, 0x10: b, 1.50: c}", json!([{"true": "a", "16": "b", "1.5": "c"}])),
            ("{a: 1, <<: [{a: 2, b: 2}, {a: 3, c: 3}], b: 4}", json!([{"a": 2, "b": 4, "c": 3}])),
            ("---\n# nothing\n---\na: 1\n---\n", json!([{"a": 1}])),
            ("{\"a\": \"\\ud83d\\ude00\"}\n{\n\t\"b\":2}{}", json!([{"a": "😀"}, {"b": 2}, {}])),
        ] {
            assert_eq!(read(text), Ok(meant), "{text}");
        }
    }

    #[test]
    fn each_limit_can_be_reached_and_has_a_plain_message() {
        let nested = |depth: usize| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        let aliases = |anchored: &str, uses: usize| format!("- &a {anchored}\n{}", "- *a\n".repeat(uses));
        let (thousand, large) = (format!("[{}]", "1,".repeat(999)), "x".repeat(1 << 20));
        for (within, over, words) in [
            (nested(64), nested(65), "line 1: it is nested more than 64 levels deep"),
            (nested(1), nested(100_000), "line 1: it is nested more than 64 levels deep"),
            (aliases(&nested(63), 1), aliases(&nested(63), 0) + "- [*a]", "line 2: it is nested more than 64"),
            ("---\n1\n---\n".repeat(1024), "---\n1\n".repeat(1025), "the file has more than 1024 documents"),
            (aliases(&thousand, 1000), aliases(&thousand, 1001), "line 1002: the file's aliases stand for more"),
            (aliases(&large, 64), aliases(&large, 65), "or 64Mi of text"),
        ] {
            assert!(parse(&within).is_ok(), "{words}");
            assert!(read(&over).is_err_and(|error| error.contains(words)), "{words}");
        }
        let commented = format!("a:\n{}- 1\n", "# - 0\n".repeat(5000));
        assert_eq!(read(&commented), Ok(json!([{"a": [1]}])));
    }

    #[test]
    fn what_has_no_one_meaning_is_refused_with_its_line() {
        for (text, words) in [
            ("a: 1\nb: .inf", "line 2: `.inf` is no number in JSON"),
            ("y: 1\non: 2", "line 2: the key `true` is on line 1 already"),
            ("{\"a\": 1}\n{\"a\": 1,\n\"a\": 2}", "line 3: the key `a` is on line 2 already"),
            ("a: {{ name }}", "line 1: a key cannot be"),
            ("a: &a [*a]", "line 1: an alias stands inside its own anchor"),
            ("<<: 1", "line 1: `<<` needs a map"),
            ("a: !!int x", "line 1: `x` is no !!int"),
            ("a: 1\n b: 2", "line 2, column"),
        ] {
            assert!(read(text).is_err_and(|error| error.starts_with(words)), "{text}: {:?}", read(text));
        }
    }
}
