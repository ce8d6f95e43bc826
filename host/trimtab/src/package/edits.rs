//! Carries what users have changed on an installed Reconciler into its next version.

use serde_json::Value;
use trimtab_plan::Object;

/// Puts the fields of `live`'s spec that others than `manager` hold into `next`, and returns their paths.
/// Which module and assets run stays the package's to say.
pub fn keep_edits(next: &mut Value, live: &Value, manager: &str) -> Vec<String> {
    let entries = live.metadata()["managedFields"].items();
    let (mut paths, mut edits) = (Vec::new(), next.clone());
    for entry in entries.iter().filter(|entry| entry["manager"] != manager) {
        leaves(&entry["fieldsV1"]["f:spec"], &mut vec!["spec"], &mut paths);
    }
    paths.retain(|path| {
        let value = path.iter().fold(live, |value, name| &value[name]);
        let is_source = match path[..] {
            ["spec", "plugin", "assets", name, field] => {
                ["oci", "sha256"].contains(&field) || next["spec"]["plugin"]["assets"][name].is_null()
            }
            ["spec", "plugin", field] => ["oci", "sha256", "file", "url", "configMap"].contains(&field),
            _ => false,
        };
        !is_source && !value.is_null() && value != path.iter().fold(&*next, |value, name| &value[name])
    });
    for path in &paths {
        let value = path.iter().fold(live, |value, name| &value[name]).clone();
        json_patch::merge(&mut edits, &path.iter().rfold(value, |inner, name| Value::from_iter([(*name, inner)])));
    }
    *next = edits;
    paths.iter().map(|path| path.join(".")).collect()
}

fn leaves<'v>(held: &'v Value, at: &mut Vec<&'v str>, found: &mut Vec<Vec<&'v str>>) {
    for (name, inner) in held.members().filter_map(|(key, inner)| Some((key.strip_prefix("f:")?, inner))) {
        at.push(name);
        if inner.members().next().is_none() {
            found.push(at.clone())
        } else {
            leaves(inner, at, found)
        }
        at.pop();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_stays_unless_it_chooses_the_code() {
        let plugin =
            json!({"f:oci": {}, "f:config": {".": {}, "f:mine": {}}, "f:assets": {"f:gone": {"f:verify": {}}}});
        let live = json!({
            "metadata": {"managedFields": [
                {"manager": "package", "fieldsV1": {"f:spec": {"f:resyncPeriod": {}}}},
                {"manager": "kubectl", "fieldsV1": {"f:spec": {"f:concurrency": {}, "f:plugin": plugin}}},
            ]},
            "spec": {
                "concurrency": 2, "resyncPeriod": "1m",
                "plugin": {"oci": "old", "config": {"mine": [1], "old": 1}, "assets": {"gone": {"verify": 1}}},
            },
        });
        let mut next = json!({"spec": {"concurrency": 4, "plugin": {"oci": "new", "config": {"new": 1}}}});
        assert_eq!(keep_edits(&mut next, &live, "package"), ["spec.concurrency", "spec.plugin.config.mine"]);
        assert_eq!(
            next["spec"],
            json!({"concurrency": 2, "plugin": {"oci": "new", "config": {"mine": [1], "new": 1}}})
        );
    }
}
