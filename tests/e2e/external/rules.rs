//! Field rules and comparators, on IAM roles.

use serde_json::{Value, json};

use super::{GRANT, Roles, TRUST};
use crate::harness::{Finish, documents, edited, require};

const DRIFT: &str = "trimtab.dev/ignore-field-drift";

#[test]
fn a_denied_untag_fails_visibly_until_the_tags_are_ignored() {
    let roles = Roles::start("{}", true);
    let example = edited(
        &documents("examples/iam-role/parent.yaml")[0],
        &json!({"metadata": {"name": "r"}, "spec.name": roles.role("r")}),
    );
    roles.create(&example);
    roles.settles("r", "Synced", &[]);
    roles.tag("r", "org", "audit");
    roles.look_again();
    roles.settles("r", "PluginError", &["UntagRole: AccessDenied"]);
    roles.expect_event(&["Warning AccessDenied"]);

    for key in [DRIFT, "services.k8s.aws/ignore-field-drift"] {
        roles.annotate("r", key, json!("spec.tags"));
        roles.settles("r", "Synced", &[]);
        roles.expect("IamRole/r", "{'status.conditions[type=Drifted].message': IamRole/r spec.tags, spec.tags: [{key: team, value: reports}]}");
        roles.iam.take_calls();
        roles.change("r", json!({"spec.description": key, "spec.tags[key=team].value": "reports"}));
        assert!(matches!(&roles.iam.take_writes()[..], [only] if only.starts_with("UpdateRole")));
        assert_eq!(
            (roles.tags("r"), roles.field("r", "Description").unwrap()),
            ("org=audit team=reports".into(), key.into())
        );
        roles.annotate("r", key, Value::Null);
        roles.settles("r", "PluginError", &["AccessDenied"]);
    }
}

#[test]
fn additive_members_change_only_our_own_tags() {
    let roles = Roles::start("resource.additiveMembers: [spec.tags]", false);
    roles.declare("r", json!({"tags": [{"key": "a", "value": "1"}, {"key": "b", "value": "1"}]}), &[]);
    roles.settles("r", "Synced", &[]);
    roles.tag("r", "org", "audit");
    roles.tag("r", "a", "tampered");
    roles.look_again();
    assert_eq!(roles.tags("r"), "a=1 b=1 org=audit");
    roles.kill();
    roles.set("IamRole/r", "spec.tags: [{key: a, value: '2'}, {key: c, value: '1'}]");
    roles.look_again();
    assert_eq!(roles.tags("r"), "a=2 c=1 org=audit");
    // What we have given up is anyone's.
    roles.tag("r", "b", "theirs");
    roles.change("r", json!({"spec.tags": null}));
    assert_eq!(roles.tags("r"), "b=theirs org=audit");
}

/// `description` is an ordinary field, and `maxSessionDuration` one that is initialised late.
#[test]
fn every_row_of_the_table_holds() {
    let roles = Roles::start("{}", false);
    let (text, seconds) = (
        ("description", "Description", json!("X"), "E"),
        ("maxSessionDuration", "MaxSessionDuration", json!(4000), "5000"),
    );
    // The annotation, the field, whether it is declared; what creation sends, the value in the end, the stored spec.
    let rows = [
        ("none", &text, true, true, Some("X"), json!("X")),
        ("none", &seconds, true, true, Some("4000"), json!(4000)),
        ("none", &text, false, false, None, Value::Null),
        ("none", &seconds, false, false, Some("3600"), json!(3600)),
        ("ignore-field-drift", &text, true, true, Some("E"), json!("X")),
        ("ignore-field-drift", &seconds, true, true, Some("5000"), json!(4000)),
        ("ignore-field-drift", &text, false, false, Some("E"), Value::Null),
        ("ignore-field-drift", &seconds, false, false, Some("5000"), json!(3600)),
        ("ignore-fields", &text, true, false, Some("E"), json!("X")),
        ("ignore-fields", &seconds, true, false, Some("5000"), json!(4000)),
        ("ignore-fields", &text, false, false, Some("E"), Value::Null),
        ("ignore-fields", &seconds, false, false, Some("5000"), Value::Null),
    ];
    for (row, (annotation, (field, element, declared, outside), is_declared, is_sent, ..)) in rows.iter().enumerate() {
        let name = format!("row{row}");
        roles.declare(
            &name,
            json!({*field: is_declared.then_some(declared)}),
            &[(*annotation, &*format!("spec.{field}"))][..usize::from(*annotation != "none")],
        );
        roles.settles(&name, "Synced", &[]);
        let writes = roles.iam.take_writes();
        assert!(
            matches!(&writes[..], [only] if only.contains(&format!("&{element}=")) == *is_sent),
            "row {row}: {writes:?}"
        );
        roles.outside(&name, "UpdateRole", &[(element, outside)]);
    }
    roles.look_again();
    let corrected = roles.iam.take_writes();
    assert_eq!(corrected.len(), 4, "only the rows with no annotation: {corrected:?}");
    for (row, (annotation, (field, element, ..), _, _, in_the_end, stored)) in rows.iter().enumerate() {
        // The two fields go to IAM in one call.
        let (name, other) = (
            format!("row{row}"),
            if *field == "description" {
                json!({"spec.maxSessionDuration": 9000})
            } else {
                json!({"spec.description": "other"})
            },
        );
        roles.change(&name, other);
        assert_eq!(roles.iam.take_writes().len(), 1, "row {row}");
        assert_eq!(roles.field(&name, element).filter(|value| !value.is_empty()).as_deref(), *in_the_end, "row {row}");
        assert_eq!(roles.get(&format!("IamRole/{name}"))["spec"][field], *stored, "row {row}, {annotation}");
    }

    roles.change("row4", json!({"spec.description": "Y"}));
    assert_eq!(roles.iam.take_writes(), [""; 0], "an edit is kept, and not sent");
    roles.annotate("row4", DRIFT, Value::Null);
    roles.until(|| require(roles.field("row4", "Description").as_deref() == Some("Y"), || "not restored".into()));
}

#[test]
fn nested_paths_cover_one_tag_or_one_policy_and_a_reconciler_sets_them_for_all() {
    let roles = Roles::start(
        "resource: {apiVersion: examples.trimtab.dev/v1, kind: IamRole, namespaces: [$ns], ignoreFieldDrift: ['spec.tags[key=a].value'], ignoreFields: [spec.inlinePolicies.theirs, 'spec.tags[key=org]']}",
        false,
    );
    roles.declare(
        "r",
        json!({"tags": [{"key": "a", "value": "1"}, {"key": "b", "value": "1"}], "inlinePolicies": {"ours": GRANT}}),
        &[],
    );
    roles.settles("r", "Synced", &[]);
    ["a", "b", "org", "stray"].iter().for_each(|key| roles.tag("r", key, "2"));
    ["theirs", "stray"]
        .iter()
        .for_each(|name| roles.outside("r", "PutRolePolicy", &[("PolicyName", name), ("PolicyDocument", GRANT)]));
    roles.look_again();
    assert_eq!(roles.tags("r"), "a=2 b=1 org=2");
    assert_eq!(roles.iam.read(&roles.role("r"), "ListRolePolicies", "member"), ["ours", "theirs"]);
    roles.annotate("r", DRIFT, json!("spec.description"));
    roles.settles("r", "PathNotAllowed", &["resource.ignorable"]);
}

#[test]
fn a_bad_path_or_policy_stops_everything_before_any_call_but_not_the_deletion() {
    let roles = Roles::start("{}", false);
    for (index, (key, value, reason, words)) in [
        ("ignore-field-drift", "spec..tags", "InvalidPath", "spec..tags"),
        ("ignore-field-drift", "spec.tagz", "InvalidPath", "did you mean `spec.tags`"),
        ("ignore-field-drift", "spec.Description", "InvalidPath", "did you mean `spec.description`"),
        ("ignore-fields", "spec.name", "InvalidPath", "identity cannot be ignored"),
        ("ignore-fields", "spec", "InvalidPath", "identity cannot be ignored"),
        ("adoption-policy", "steal", "InvalidAnnotation", "adopt or adopt-or-create"),
    ]
    .into_iter()
    .enumerate()
    {
        roles.declare(&format!("bad{index}"), json!({}), &[(key, value)]);
        roles.settles(&format!("bad{index}"), reason, &[words]);
        roles.expect(&format!("IamRole/bad{index}"), "'status.conditions[type=Ready].status': 'False'");
    }
    assert_eq!(roles.iam.take_calls(), [""; 0]);
    roles.declare("r", json!({}), &[]);
    roles.settles("r", "Synced", &[]);
    roles.annotate("r", DRIFT, json!("spec["));
    roles.settles("r", "InvalidPath", &[]);
    roles.delete("IamRole/r");
    roles.expect("IamRole/r", "null");
    assert!(!roles.exists("r"));
}

#[test]
fn a_respelt_policy_is_no_drift_and_at_rest_only_reads_are_sent() {
    let roles = Roles::start("resyncPeriod: 1s", false);
    let spec =
        json!({"inlinePolicies": {"p": GRANT}, "tags": [{"key": "z", "value": ""}, {"key": "a"}], "description": ""});
    roles.declare("plain", spec.clone(), &[]);
    roles.declare("ignored", spec, &[("ignore-field-drift", "spec.assumeRolePolicyDocument, spec.inlinePolicies")]);
    let trust = r#"{"Statement": {"Action": ["sts:AssumeRole"], "Effect": "Allow", "Principal": {"Service": ["b.amazonaws.com", "a.amazonaws.com"]}}, "Version": "2012-10-17"}"#;
    for name in ["plain", "ignored"] {
        roles.settles(name, "Synced", &[]);
        assert!(
            roles
                .iam
                .call("GetRolePolicy", &[("RoleName", &roles.role(name)), ("PolicyName", "p")])
                .contains("a%2Bb/100%25")
        );
        roles.outside(name, "UpdateAssumeRolePolicy", &[("PolicyDocument", trust)]);
        roles.outside(
            name,
            "PutRolePolicy",
            &[("PolicyName", "p"), ("PolicyDocument", &GRANT.replace(r#"["s3:GetObject"]"#, r#""s3:GetObject""#))],
        );
        roles.tag(name, "aws:own", "1");
    }
    roles.iam.take_calls();
    roles.relay.take_writes();
    let mut calls = Vec::new();
    roles.until(|| {
        calls.extend(roles.iam.take_calls());
        require(calls.iter().filter(|call| call.starts_with("GetRole&")).count() >= 6, || "no resync".into())
    });
    assert!(calls.iter().all(|call| call.starts_with("Get") || call.starts_with("List")), "{calls:?}");
    assert_eq!((roles.relay.take_writes(), roles.times_logged("drift")), (vec![], 0));
    roles.expect("IamRole/ignored", "'status.conditions[type=Drifted].status': 'False'");

    roles.outside("plain", "UpdateAssumeRolePolicy", &[("PolicyDocument", &trust.replace("b.amazon", "c.amazon"))]);
    roles.until(|| {
        require(roles.field("plain", "AssumeRolePolicyDocument").as_deref() == Some(TRUST), || "not corrected".into())
    });
}

#[test]
fn explain_and_diff_only_observe() {
    let roles = Roles::start("{}", false);
    roles.declare(
        "r",
        json!({"description": "X", "tags": [{"key": "a", "value": "1"}]}),
        &[("ignore-field-drift", "spec.tags")],
    );
    roles.settles("r", "Synced", &[]);
    roles.kill();
    roles.outside("r", "UpdateRole", &[("Description", "E")]);
    roles.tag("r", "org", "audit");
    roles.declare("new", json!({}), &[]);
    roles.iam.take_calls();
    roles.relay.take_writes();
    let print = |arguments| String::from_utf8(roles.with_keys(arguments).finish().stdout).unwrap();
    let (diff, explained) = (print(&["diff"]), print(&["explain", "iamrole/r"]));
    assert!(
        diff.contains("- spec.description: \"E\"")
            && diff.contains("1 to update, 1 to create")
            && !diff.contains("audit"),
        "{diff}"
    );
    let tags = explained.lines().find(|line| line.contains("spec.tags")).unwrap();
    assert!(tags.contains("parent annotation") && tags.ends_with("leave drifted"), "{explained}");
    assert_eq!((roles.iam.take_writes(), roles.relay.take_writes()), (vec![], vec![]));
}
