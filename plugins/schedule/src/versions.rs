//! `spec.schedule` is one text in v1, and five named fields in v2. All else is the same.

use trimtab_sdk::{Error, Result, Value};

const V1: &str = "examples.trimtab.dev/v1";
const V2: &str = "examples.trimtab.dev/v2";
const FIELDS: [&str; 5] = ["minute", "hour", "dayOfMonth", "month", "dayOfWeek"];

/// From the schedule of either version.
pub fn expression(schedule: &Value) -> String {
    schedule.as_str().map_or_else(|| FIELDS.map(|name| schedule[name].as_str().unwrap_or("*")).join(" "), Into::into)
}

/// The schemas allow only what the other version can hold, so nothing is lost on the way there and back.
pub fn convert(mut object: Value, api_version: &str) -> Result<Value> {
    if ![V1, V2].contains(&api_version) {
        return Err(Error::terminal("UnknownVersion", format!("there is no {api_version}")));
    }
    object["apiVersion"] = api_version.into();
    // The server also converts parts of objects, when it tracks who owns which field.
    if let Some(schedule) = object.pointer_mut("/spec/schedule").filter(|schedule| !schedule.is_null()) {
        let text = expression(schedule);
        *schedule = if api_version == V1 { text.into() } else { FIELDS.into_iter().zip(text.split(' ')).collect() };
    }
    Ok(object)
}

#[cfg(test)]
mod tests {
    use trimtab_sdk::{json, testing};

    use super::*;

    #[test]
    fn an_object_or_a_part_of_one_comes_back_as_it_was() -> Result<()> {
        let object = |spec| json!({"apiVersion": V1, "kind": "Schedule", "metadata": {"name": "a"}, "spec": spec});
        let whole = object(json!({"schedule": "*/5 9-17 * * mon", "suspend": true}));
        let fields = json!({"minute": "*/5", "hour": "9-17", "dayOfMonth": "*", "month": "*", "dayOfWeek": "mon"});
        assert_eq!(testing::convert(convert, &whole, V2)?["spec"], json!({"schedule": fields, "suspend": true}));
        for object in [whole, object(json!({"suspend": true})), object(Value::Null)] {
            assert_eq!(testing::convert(convert, testing::convert(convert, &object, V2)?, V1)?, object);
            assert!(testing::convert(convert, &object, "examples.trimtab.dev/v3").is_err());
        }
        Ok(())
    }
}
