//! Carries the deepest parts of an object past a plugin whose JSON reader refuses them.
//!
//! One such object would otherwise fail every list of its kind.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

/// Well below what any SDK reads, and above any schema.
const LEVELS: usize = 100;
const PLACEHOLDER: &str = "trimtab.dev/deep-part/";

pub(super) struct DeepParts<'j>(Vec<&'j RawValue>);

impl<'j> DeepParts<'j> {
    /// The object with a text in place of each deep part, if it has any.
    pub fn take_from(object: &'j RawValue) -> Option<(String, Self)> {
        let mut parts = Self(Vec::new());
        let shallow = parts.take(object, LEVELS).ok()?;
        (!parts.0.is_empty()).then(|| (shallow.to_string(), parts))
    }

    fn take(&mut self, raw: &'j RawValue, levels: usize) -> serde_json::Result<Value> {
        let json = raw.get();
        match json.bytes().next() {
            Some(b'{' | b'[') if levels == 0 => {
                self.0.push(raw);
                Ok(format!("{PLACEHOLDER}{}", self.0.len() - 1).into())
            }
            Some(b'{') => {
                let members: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
                members.into_iter().map(|(name, raw)| Ok((name, self.take(raw, levels - 1)?))).collect()
            }
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(json)?;
                items.into_iter().map(|raw| self.take(raw, levels - 1)).collect()
            }
            _ => serde_json::from_str(json),
        }
    }

    /// `None` unless each text is there once and unchanged, since a part would be lost.
    pub fn put_into(self, output: &str) -> Option<String> {
        let (mut parts, start) = (Vec::from_iter(self.0.into_iter().map(Some)), format!("\"{PLACEHOLDER}"));
        let mut pieces = output.split(&start);
        let mut whole = pieces.next()?.to_owned();
        for piece in pieces {
            let (index, rest) = piece.split_once('"')?;
            whole.extend([parts.get_mut(index.parse::<usize>().ok()?)?.take()?.get(), rest]);
        }
        parts.iter().all(Option::is_none).then_some(whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_comes_back_or_nothing_does() {
        let nested = |levels: usize| format!("{}1{}", "[".repeat(levels), "]".repeat(levels));
        let shallow = RawValue::from_string(nested(LEVELS)).unwrap();
        assert!(DeepParts::take_from(&shallow).is_none());
        let object = RawValue::from_string(format!(r#"{{"a":{},"b":{}}}"#, nested(9_000), nested(200))).unwrap();
        let through = |plugin: fn(Value) -> Value| {
            let (input, parts) = DeepParts::take_from(&object).unwrap();
            parts.put_into(&plugin(serde_json::from_str(&input).unwrap()).to_string())
        };
        assert_eq!(through(|same| same).as_deref(), Some(object.get()));
        assert_eq!(through(|object| object["a"].clone()), None);
        assert_eq!(through(|object| object.to_string().into()), None);
        assert_eq!(through(|object| [object.clone(), object].into()), None);
    }
}
