//! What must hold for any input to the parsers. The property tests include this file too.

use std::sync::{Arc, LazyLock};

use serde_json::json;
use trimtab_plan::{
    DependentKind, DependentOptions, FieldSet, GroupKind, KindInfo, OpenApi, Path, Target, parse_path_list,
};

static WIDGET: LazyLock<Arc<KindInfo>> = LazyLock::new(|| {
    let text = json!({"type": "string"});
    let spec = json!({"type": "object", "properties": {
        "tags": {"type": "object", "additionalProperties": text},
        "hooks": {"type": "array", "items": {"type": "object", "properties": {"name": text, "url": text}}},
        "values": {"x-kubernetes-preserve-unknown-fields": true},
    }});
    let widget =
        json!({"properties": {"spec": spec}, "x-kubernetes-group-version-kind": [{"group": "", "kind": "Widget"}]});
    let document: OpenApi = serde_json::from_value(json!({"components": {"schemas": {"Widget": widget}}})).unwrap();
    let kind = GroupKind::new("v1", "Widget");
    let schema = document.schema(&kind).unwrap();
    Arc::new(KindInfo {
        api_version: "v1".into(),
        kind,
        plural: "widgets".into(),
        namespaced: true,
        status_subresource: false,
        schema,
    })
});

/// Why a small schema refuses the path.
pub fn fault(path: &str) -> Option<String> {
    DependentKind::new(
        DependentOptions { ignore_fields: vec![path.into()], ..DependentOptions::default() },
        Some(WIDGET.clone()),
    )
    .fault
}

pub fn path(text: &str) {
    let Ok(path) = text.parse::<Path>() else {
        return assert!(fault(text).is_some());
    };
    fault(text);
    // Quoting can make the printed form longer than a path may be.
    let printed = path.to_string();
    if printed.len() <= 1024 {
        assert_eq!(printed.parse().as_ref(), Ok(&path));
    }
    assert!(path.covers(&path));
}

pub fn targets(list: &str) {
    for entry in parse_path_list(list).unwrap_or_default() {
        assert_eq!(parse_path_list(entry.text), Ok(vec![entry]));
        assert!(entry.text.ends_with(entry.path));
        if let Some(Ok(target)) = entry.target.map(str::parse::<Target>) {
            assert!(target.name.is_some() || target.namespace.is_none());
            assert!(target.names_kind(&GroupKind {
                group: target.group.clone().unwrap_or_default(),
                kind: target.kind.to_uppercase()
            }));
        }
    }
}

pub fn managed_fields(json: &str) {
    let Ok(fields) = serde_json::from_str(json) else { return };
    let set = FieldSet::parse(&fields);
    if !set.is_empty() {
        assert_eq!(FieldSet::parse(&set.to_value()), set);
    }
}
