//! Whether a case has given what it expects.

use serde_json::Value;

/// Compares numbers by value, since YAML does not distinguish `1.0` from `1`.
pub fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(one), Value::Object(other)) => {
            let is_same_at = |(key, a): (&String, &Value)| match (a, &other[key]) {
                (Value::String(a), Value::String(b)) if key == "message" && one.contains_key("parent") => {
                    without_place(a) == without_place(b)
                }
                (a, b) => is_same(a, b),
            };
            one.keys().eq(other.keys()) && one.iter().all(is_same_at)
        }
        _ => one == other,
    }
}

/// An error ends in ` (file:line)`, which any edit above that line changes.
fn without_place(message: &str) -> &str {
    let split = message.strip_suffix(')').and_then(|rest| rest.rsplit_once(" ("));
    let is_place = |place: &str| {
        place.rsplit_once(':').is_some_and(|(file, line)| file.contains('.') && line.parse::<u32>().is_ok())
    };
    split.filter(|(_, place)| is_place(place)).map_or(message, |(text, _)| text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_place_of_an_error_may_differ() {
        let failed = |message| json!({"parent": "A a", "message": message});
        assert!(is_same(&failed("no (plugin.py:8)"), &failed("no (plugin.py:9)")));
        assert!(is_same(&failed("no"), &failed("no (src/lib.rs:9)")));
        assert!(!is_same(&failed("no (plugin.py:8)"), &failed("not (plugin.py:8)")));
        assert!(!is_same(&failed("no (port:8)"), &failed("no (port:9)")));
        assert!(!is_same(&json!({"message": "(a.b:8)"}), &json!({"message": "(a.b:9)"})));
    }
}
