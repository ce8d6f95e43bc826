//! Reads a map as Whitebox does: keys in any case, scalars as strings, and unknown keys ignored.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::SignedDuration;
use serde_json::{Map, Value};
use trimtab_plan::text;

pub struct Section<'w> {
    /// Such as `resources[0].reconciler`.
    pub path: String,
    unread: Map<String, Value>,
    known: Vec<&'static str>,
    warnings: &'w RefCell<Vec<String>>,
}

impl<'w> Section<'w> {
    pub fn open(path: String, value: Value, warnings: &'w RefCell<Vec<String>>) -> Result<Self> {
        let Value::Object(unread) = value else {
            bail!("{} must be a map", if path.is_empty() { "the file" } else { &path })
        };
        Ok(Self { path, unread, known: Vec::new(), warnings })
    }

    pub fn at(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    pub fn warn(&self, key: &str, warning: &str) {
        self.warnings.borrow_mut().push(format!("{} {warning}", self.at(key)));
    }

    pub fn value(&mut self, key: &'static str) -> Option<Value> {
        self.known.push(key);
        let spelt = || self.unread.keys().find(|spelt| spelt.eq_ignore_ascii_case(key)).cloned();
        let spelt = if self.unread.contains_key(key) { key.to_owned() } else { spelt()? };
        self.unread.remove(&spelt).filter(|value| !value.is_null())
    }

    /// An empty string counts as absent.
    pub fn text(&mut self, key: &'static str) -> Result<Option<String>> {
        let text = self.value(key).map(|value| scalar(&self.at(key), value)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub fn required(&mut self, key: &'static str) -> Result<String> {
        self.text(key)?.with_context(|| format!("{} is required", self.at(key)))
    }

    pub fn flag(&mut self, key: &'static str) -> Result<bool> {
        match self.text(key)?.unwrap_or_default().to_lowercase().as_str() {
            "true" | "yes" | "on" | "y" => Ok(true),
            "false" | "no" | "off" | "n" | "" => Ok(false),
            _ => bail!("{} must be true or false", self.at(key)),
        }
    }

    /// A negative duration reads as zero.
    pub fn duration(&mut self, key: &'static str) -> Result<Option<Duration>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        go_duration(&text)
            .map(Some)
            .with_context(|| format!("{}: `{text}` is not a duration such as 30s or 1h30m", self.at(key)))
    }

    pub fn texts(&mut self, key: &'static str) -> Result<Vec<String>> {
        self.list(key)?.into_iter().map(|(path, value)| scalar(&path, value)).collect()
    }

    pub fn text_map(&mut self, key: &'static str) -> Result<BTreeMap<String, String>> {
        let Some(mut map) = self.section(key)? else { return Ok(BTreeMap::new()) };
        std::mem::take(&mut map.unread)
            .into_iter()
            .map(|(name, value)| Ok((name.clone(), scalar(&map.at(&name), value)?)))
            .collect()
    }

    pub fn section(&mut self, key: &'static str) -> Result<Option<Self>> {
        self.value(key).map(|value| Self::open(self.at(key), value, self.warnings)).transpose()
    }

    pub fn sections(&mut self, key: &'static str) -> Result<Vec<Self>> {
        self.list(key)?.into_iter().map(|(path, value)| Self::open(path, value, self.warnings)).collect()
    }

    fn list(&mut self, key: &'static str) -> Result<Vec<(String, Value)>> {
        match self.value(key) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => {
                Ok((0..).map(|index| format!("{}[{index}]", self.at(key))).zip(items).collect())
            }
            Some(_) => bail!("{} must be a list", self.at(key)),
        }
    }
}

impl Drop for Section<'_> {
    fn drop(&mut self) {
        for key in self.unread.keys() {
            let meant = text::suggestion(text::nearest(key, self.known.iter().copied()));
            self.warn(key, &format!("is unknown, and has no effect{meant}"));
        }
    }
}

fn scalar(path: &str, value: Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Null => Ok(String::new()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        _ => bail!("{path} must be text"),
    }
}

/// Parses as Go does: units in any order, each with an optional fraction.
fn go_duration(text: &str) -> Option<Duration> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (mut total, is_number) = (SignedDuration::ZERO, |c: char| c.is_ascii_digit() || c == '.');
    while rest != "0" || !total.is_zero() {
        let (number, after) = rest.split_at(rest.find(|c| !is_number(c))?);
        let unit;
        (unit, rest) = after.split_at(after.find(is_number).unwrap_or(after.len()));
        let units = [
            ("ns", 1e-9),
            ("us", 1e-6),
            ("µs", 1e-6),
            ("μs", 1e-6),
            ("ms", 1e-3),
            ("s", 1.0),
            ("m", 60.0),
            ("h", 3600.0),
        ];
        let (_, seconds) = units.into_iter().find(|(name, _)| *name == unit)?;
        total = total.checked_add(SignedDuration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()?)?;
        if rest.is_empty() {
            break;
        }
    }
    Some(if text.starts_with('-') { Duration::ZERO } else { total.unsigned_abs() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_in_go() {
        for (text, micros) in [
            ("300ms", 300_000),
            ("1.5h", 5_400_000_000),
            ("1s1h", 3_601_000_000),
            (".5s", 500_000),
            ("2µs", 2),
            ("0", 0),
            ("-5s", 0),
        ] {
            assert_eq!(go_duration(text).map(|duration| duration.as_micros()), Some(micros), "{text}");
        }
        for text in ["5", "s", "1d", "1h 2m", "1.2.3s", "-", "1s5", "1e400h", "99999999999999999999999h"] {
            assert_eq!(go_duration(text), None, "{text}");
        }
    }
}
