//! Runs a table.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Each row has a `name`, the fields of `Given`, and under `want` the whole result. All rows that differ are reported.
pub fn check<Given: DeserializeOwned>(table: &str, run: impl Fn(Given) -> Value) {
    let path = format!("{}/tests/tables/{table}.yaml", env!("CARGO_MANIFEST_DIR"));
    let rows: Vec<serde_json::Map<String, Value>> = yaml(&std::fs::read_to_string(path).unwrap());
    assert!(!rows.is_empty(), "{table} has no rows");
    let mut failures = Vec::new();
    for mut row in rows {
        let [name, want] = ["name", "want"].map(|key| row.remove(key).unwrap_or_else(|| panic!("a row lacks {key}")));
        // Shown only on failure, where it names the row of a panic.
        println!("{name}");
        let got = run(serde_json::from_value(row.into()).unwrap());
        if got != want {
            failures.push(format!("{name}\n  want {want}\n   got {got}"));
        }
    }
    assert!(failures.is_empty(), "{table}.yaml:\n{}", failures.join("\n"));
}

pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true }).unwrap()
}
