//! What counts as a change of a resource outside the cluster.

use std::sync::Arc;

use serde_json::{Value, json};
use trimtab_plan::external::{Description, Lifecycle, Progress};
use trimtab_plan::{GroupKind, KindInfo, ParentKind, Policy, Schema, UserRules};

fn differ(comparator: &str, declared: &Value, observed: &Value) -> bool {
    let kind = GroupKind::new("a.example/v1", "A");
    let info = KindInfo {
        api_version: "a.example/v1".into(),
        kind,
        plural: "as".into(),
        namespaced: true,
        status_subresource: true,
        schema: Schema::default(),
    };
    let policy = Policy::new("a", ParentKind::new(Arc::new(info), true, None, &[]).unwrap(), Vec::new());
    let description = Description::parse(&json!({"comparators": {"spec.field": comparator}}).to_string()).unwrap();
    let parent = json!({"metadata": {"annotations": {"trimtab.dev/read-only": "true"}}, "spec": {"field": declared}});
    let observed = serde_json::from_value(json!({"spec": {"field": observed}})).unwrap();
    let lifecycle = Lifecycle::new(&policy, &description, &parent, &UserRules::default()).unwrap();
    lifecycle
        .decide(&parent, None, Some(&observed), Progress::default())
        .findings
        .iter()
        .any(|finding| finding.is_drift())
}

#[test]
fn each_comparator_overlooks_spelling_and_nothing_else() {
    for (comparator, declared, same, different) in [
        (
            "document",
            json!(r#"{"a": 1, "b": [1, 2]}"#),
            json!(["b: [1, 2] # c\na: 1.0"]),
            json!(["{a: 1, b: [2, 1]}", "{a: '1', b: [1, 2]}", "{a: 1, b: [1, 2], c: null}", "{"]),
        ),
        ("document", json!("{ broken"), json!(["{ broken"]), json!(["{  broken"])),
        ("unordered", json!([1, [1, 2], 1]), json!([[[1, 2], 1, 1]]), json!([[1, [2, 1], 1], [1, [1, 2]], null])),
        ("quantity", json!("1Gi"), json!(["1024Mi", 1_073_741_824]), json!(["1G", "lots"])),
        ("writeOnly", json!("password"), json!([null, "***"]), json!([])),
    ] {
        same.as_array()
            .unwrap()
            .iter()
            .for_each(|observed| assert!(!differ(comparator, &declared, observed), "{observed}"));
        different
            .as_array()
            .unwrap()
            .iter()
            .for_each(|observed| assert!(differ(comparator, &declared, observed), "{observed}"));
    }
}

#[test]
fn an_iam_policy_is_compared_by_what_it_grants() {
    let first = r#"{"Effect": "Allow", "Action": ["s3:Get", "s3:Put"], "Principal": {"AWS": "123456789012"}, "Condition": {"Bool": {"k": true}}}"#;
    let second = r#"{"Sid": "", "Effect": "Deny", "Principal": "*", "Resource": "a", "Condition": {}}"#;
    let policy = |one: &str, other: &str| format!(r#"{{"Version": "2012-10-17", "Statement": [{one}, {other}]}}"#);
    let declared = policy(first, second);
    let differs = |observed: String| differ("iamPolicy", &json!(declared), &json!(observed));
    assert!(!differs(policy(second, first)));
    for (old, new, is_change) in [
        (r#"["s3:Get", "s3:Put"]"#, r#"["S3:put", "s3:Get", "s3:Get"]"#, false),
        (r#""123456789012""#, r#"["arn:aws:iam::123456789012:root"]"#, false),
        ("true", r#"["true"]"#, false),
        (r#""*""#, r#"{"AWS": "*"}"#, false),
        (r#""Sid": "", "Effect""#, r#""effect""#, false),
        (r#", "Condition": {}"#, "", false),
        ("2012", "2008", true),
        ("Deny", "Allow", true),
        (r#""Sid": """#, r#""Sid": "s""#, true),
        (r#""a""#, r#""A""#, true),
        ("Bool", "bool", true),
        (r#""Resource""#, r#""NotResource""#, true),
        (r#""Sid": """#, r#""Unknown": """#, true),
        (second, &format!("{second}, {second}"), true),
    ] {
        assert_eq!(differs(declared.replace(old, new)), is_change, "{old} as {new}");
    }
}
