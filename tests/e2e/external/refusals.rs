//! What `iam-role` does when IAM refuses for a reason that passes.

use serde_json::json;

use super::{GRANT, Roles};
use crate::harness::Interference;

#[test]
fn a_principal_that_is_not_visible_yet_is_tried_again() {
    let roles = Roles::start("{}", false);
    let unseen = Interference::RefuseSaying(400, "MalformedPolicyDocument", "Invalid principal in policy: first");
    roles.iam.at("CreateRole", Some(unseen));
    roles.declare("r", json!({}), &[]);
    roles.settles("r", "Synced", &[]);
    assert_eq!(roles.iam.take_writes().iter().filter(|call| call.starts_with("CreateRole")).count(), 2);
}

#[test]
fn what_is_dropped_goes_first_only_at_a_quota() {
    let roles = Roles::start("{}", false);
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| super::lifecycle::managed_policy(&roles, name));
    let larger = GRANT.replace("s3:GetObject", "s3:GetObjectVersion");
    let spec =
        json!({"policies": [a, b], "inlinePolicies": {"a": GRANT, "z": larger}, "tags": [{"key": "a", "value": "1"}]});
    roles.declare("r", spec, &[]);
    roles.settles("r", "Synced", &[]);
    for (full, edits, calls) in [
        (Some("AttachRolePolicy"), json!({"spec.policies": [c]}), "Attach Detach Attach Detach"),
        (None, json!({"spec.policies": [d]}), "Attach Detach"),
        (None, json!({"spec.inlinePolicies": {"a": larger, "z": GRANT}}), "Put:z Put:a"),
        (Some("PutRolePolicy"), json!({"spec.inlinePolicies": {"b": GRANT, "z": GRANT}}), "Put:b Delete:a Put:b"),
        (Some("TagRole"), json!({"spec.tags": [{"key": "b", "value": "1"}]}), "Tag Untag Tag"),
    ] {
        roles.iam.take_calls();
        full.into_iter().for_each(|action| roles.iam.at(action, Some(Interference::Refuse(409, "LimitExceeded"))));
        roles.change("r", edits);
        let short = |call: &String| {
            let name = call.split_once("PolicyName=").map(|(_, rest)| format!(":{}", &rest[..1]));
            call.split("Role").next().unwrap().to_owned() + &name.unwrap_or_default()
        };
        assert_eq!(Vec::from_iter(roles.iam.take_writes().iter().map(short)).join(" "), calls);
    }
    assert_eq!(roles.iam.read(&roles.role("r"), "ListAttachedRolePolicies", "PolicyArn"), [d]);
    assert_eq!(roles.tags("r"), "b=1");
}
