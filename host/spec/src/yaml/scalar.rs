//! What a scalar means to kubectl, once it has gone through Go's YAML library and then through JSON.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use serde_json::Value;
use serde_saphyr::granit_parser::Tag;
use trimtab_plan::text;

pub fn resolve(written: &str, is_plain: bool, tag: Option<&Tag>) -> Result<Value> {
    let Some(tag) = tag else { return if is_plain { plain(written) } else { Ok(written.into()) } };
    let name = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
    let fits: fn(&Value) -> bool = match &*name {
        "null" => Value::is_null,
        "bool" => Value::is_boolean,
        "int" => Value::is_i64,
        "float" => Value::is_number,
        "binary" => {
            let bytes = base64::engine::general_purpose::STANDARD.decode(written.replace(['\r', '\n'], ""));
            return Ok(String::from_utf8_lossy(&bytes.ok().context("!!binary needs base64")?).into());
        }
        _ => return Ok(written.into()),
    };
    let meant = plain(written)?;
    ensure!(fits(&meant), "`{}` is no !!{name}", text::line(written, 100));
    Ok(meant)
}

/// A scalar with no quotes and no tag.
pub fn plain(written: &str) -> Result<Value> {
    Ok(match written {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => {
            bail!("`{written}` is no number in JSON; put it in quotes")
        }
        _ => number(written).unwrap_or_else(|| written.into()),
    })
}

fn number(written: &str) -> Option<Value> {
    let is_digit = |c: char| c.is_ascii_digit();
    let is_candidate = match written.chars().next()? {
        // Here alone, an underscore must stand between digits.
        '.' => written
            .split('_')
            .zip(written.split('_').skip(1))
            .all(|(a, b)| a.ends_with(is_digit) && b.starts_with(is_digit)),
        first => is_digit(first) || "+-".contains(first),
    };
    let text = is_candidate.then(|| written.replace('_', ""))?;
    let float = match integer(&text) {
        Some(whole) if i64::try_from(whole).is_ok() => return Value::from(i64::try_from(whole).ok()?).into(),
        Some(whole) => whole as f64,
        None => text.parse::<f64>().ok().filter(|float| float.is_finite())?,
    };
    // JSON does not tell 1.0 from 1.
    Some(float.to_string().parse::<i64>().map_or(float.into(), Value::from))
}

/// As Go reads one of 64 bits.
fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(i128::from);
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let whole = if text.starts_with('-') { -size } else { size };
    Some(whole).filter(|whole| text == unsigned || i64::try_from(*whole).is_ok())
}

/// A key is resolved like a value, and then printed: `on` becomes `true`.
pub fn key(meant: &Value) -> Option<String> {
    match meant {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
