//! The body of an apply. It is JSON, which audit logs expect, but the server reads it as YAML.

use std::io;

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{Formatter, Serializer};

pub(crate) fn for_yaml_parser(body: &Value) -> String {
    let mut json = Vec::with_capacity(1024);
    let _ = body.serialize(&mut Serializer::with_formatter(&mut json, ForYaml));
    String::from_utf8(json).unwrap_or_default()
}

struct ForYaml;

impl Formatter for ForYaml {
    /// In YAML a map on one line might be a key, so the server's parser would buffer all of its tokens.
    fn begin_object<W: io::Write + ?Sized>(&mut self, json: &mut W) -> io::Result<()> {
        json.write_all(b"{\n")
    }

    /// YAML rejects or folds some characters that JSON leaves unescaped.
    fn write_string_fragment<W: io::Write + ?Sized>(&mut self, json: &mut W, text: &str) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return json.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                write!(json, "\\u{:04x}", u32::from(c))
            }
            _ => write!(json, "{c}"),
        })
    }
}
