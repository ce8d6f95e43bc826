use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_plan::{Object, predict_apply};

use crate::fixture::{self, MANAGER, Managers, remove_common, with_managers};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Given {
    #[serde(default)]
    subresource: String,
    live: Option<Value>,
    #[serde(default)]
    managers: Managers,
    sent: Value,
}

#[test]
fn predicting() {
    crate::table::check("predicting", |given: Given| {
        let live = given.live.map_or(Value::Null, |fields| with_managers(fixture::object(&fields), &given.managers));
        let schema = &fixture::kind_info("Widget").unwrap().schema;
        let mut result = predict_apply(schema, MANAGER, &given.subresource, &live, &fixture::object(&given.sent));

        let entries = result["metadata"].as_object_mut().unwrap().remove("managedFields").unwrap();
        let before = live.metadata()["managedFields"].items();
        let (kept, added) = entries.items().split_at(before.len());
        assert_eq!(kept, before);
        if !added.is_empty() {
            result["addedEntries"] = json!(added);
        }
        remove_common(&mut result, &fixture::object(&Value::Null));
        result
    });
}
