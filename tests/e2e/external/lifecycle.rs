//! Creation, adoption, change and deletion of IAM roles, with all that can come between.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{GRANT, Roles, TRUST};
use crate::harness::{Iam, Interference, edited, require};

pub fn managed_policy(roles: &Roles, name: &str) -> String {
    roles.iam.call("CreatePolicy", &[("PolicyName", &roles.role(name)), ("PolicyDocument", GRANT)]);
    format!("arn:aws:iam::123456789012:policy/{}", roles.role(name))
}

fn make_outside(roles: &Roles, name: &str) {
    roles.outside(
        name,
        "CreateRole",
        &[("AssumeRolePolicyDocument", TRUST), ("Description", "theirs"), ("MaxSessionDuration", "7200")],
    );
}

#[test]
fn every_field_is_created_changed_and_deleted_and_lists_are_paged() {
    let roles = Roles::start("{}", false);
    let [one, two] = ["one", "two"].map(|name| managed_policy(&roles, name));
    let spec = json!({"path": "/team/", "policies": [one], "permissionsBoundary": one, "inlinePolicies": {"a": GRANT}, "tags": [{"key": "k", "value": "1"}]});
    roles.declare("r", spec, &[]);
    roles.expect(
        "IamRole/r",
        "{status.arn: 'arn:aws:iam::123456789012:role/team/$ns-r', 'status.conditions[type=Ready].status': 'True'}",
    );
    roles.change("r", json!({"spec.policies": [two], "spec.permissionsBoundary": two, "spec.inlinePolicies": {"b": GRANT}, "spec.tags[key=k].value": "2"}));
    let read = |action, element| roles.iam.read(&roles.role("r"), action, element);
    assert_eq!(
        (read("ListAttachedRolePolicies", "PolicyArn"), read("ListRolePolicies", "member")),
        (vec![two.clone()], vec!["b".into()])
    );
    assert_eq!(
        (roles.field("r", "PermissionsBoundaryArn"), roles.tags("r")),
        (Some(two), "k=2".into()),
        "a tag outlives a change of its value"
    );

    // moto's pages have 100 members, and ours is on the second.
    for batch in 0..3 {
        let tags: Vec<_> = (1..=40)
            .flat_map(|n| {
                [
                    (format!("Tags.member.{n}.Key"), format!("a{batch}-{n}")),
                    (format!("Tags.member.{n}.Value"), "x".into()),
                ]
            })
            .collect();
        roles.outside(
            "r",
            "TagRole",
            &Vec::from_iter(tags.iter().map(|(name, value)| (name.as_str(), value.as_str()))),
        );
    }
    roles.annotate("r", "trimtab.dev/ignore-fields", json!("spec.tags[value=x]"));
    roles.iam.take_calls();
    roles.change("r", json!({"spec.permissionsBoundary": null}));
    assert!(matches!(&roles.iam.take_writes()[..], [only] if only.starts_with("DeleteRolePermissionsBoundary")));
    roles.delete("IamRole/r");
    roles.expect("IamRole/r", "null");
    assert!(!roles.exists("r"));
}

#[test]
fn an_existing_role_is_taken_over_only_when_asked() {
    let roles = Roles::start("{}", false);
    ["unasked", "adopt", "or-create", "read-only"].iter().for_each(|name| make_outside(&roles, name));
    let ours = || json!({"description": "ours", "tags": [{"key": "k", "value": "1"}]});
    roles.declare("unasked", ours(), &[]);
    roles.declare("adopt", ours(), &[("adoption-policy", "adopt"), ("ignore-field-drift", "spec.tags")]);
    roles.declare("read-only", ours(), &[("read-only", "TRUE")]);
    roles.declare("missing", ours(), &[("adoption-policy", "adopt")]);
    roles.settles("unasked", "ObjectNotOwned", &["$ns-unasked exists already"]);
    roles.settles("missing", "Waiting", &["does not exist"]);
    roles.settles("adopt", "Synced", &[]);
    roles.settles("read-only", "Synced", &[]);
    roles.expect(
        "IamRole/adopt",
        "{spec.description: theirs, spec.maxSessionDuration: 7200, 'spec.tags[key=k].value': '1'}",
    );
    roles.expect(
        "IamRole/read-only",
        "{metadata.finalizers: null, spec.path: null, 'status.conditions[type=Drifted].status': 'True'}",
    );
    assert_eq!(roles.iam.take_writes(), [""; 0]);

    for name in ["or-create", "created"] {
        roles.declare(name, ours(), &[("adoption-policy", "adopt-or-create")]);
        roles.settles(name, "Synced", &[]);
        assert_eq!(roles.field(name, "Description").unwrap(), "ours");
    }
    assert_eq!(
        roles.field("or-create", "MaxSessionDuration").unwrap(),
        "7200",
        "late initialisation comes before the update"
    );

    // A copy has the marks of the original, and none of its claim.
    let copy = edited(
        &roles.get("IamRole/created"),
        &json!({"metadata.name": "copy", "metadata.resourceVersion": null, r#"metadata.annotations["trimtab.dev/adoption-policy"]"#: null}),
    );
    roles.create(&copy);
    roles.settles("copy", "ObjectNotOwned", &[]);
    roles.annotate("or-create", "services.k8s.aws/deletion-policy", json!("Delete"));
    for (name, stays) in
        [("unasked", true), ("read-only", true), ("or-create", true), ("adopt", false), ("copy", false)]
    {
        roles.delete(&format!("IamRole/{name}"));
        roles.expect(&format!("IamRole/{name}"), "null");
        assert_eq!(roles.exists(name), stays, "{name}");
    }
    assert!(roles.exists("created"));
}

#[test]
fn a_role_that_someone_makes_just_ahead_of_us_is_not_ours() {
    let roles = Roles::start("{}", false);
    let (rival, name) = (Iam::start(), roles.role("r"));
    roles.iam.at(
        "CreateRole",
        Some(Interference::First(Box::new(move || {
            drop(rival.call("CreateRole", &[("RoleName", &name), ("AssumeRolePolicyDocument", TRUST)]))
        }))),
    );
    roles.declare("r", json!({}), &[]);
    roles.settles("r", "ObjectNotOwned", &[]);
    roles.expect("IamRole/r", "metadata.finalizers: null");
}

#[test]
fn a_new_name_or_path_is_refused_and_nothing_is_abandoned() {
    let roles = Roles::start("{}", false);
    roles.declare("r", json!({}), &[]);
    roles.settles("r", "Synced", &[]);
    roles.iam.take_calls();
    roles.set("IamRole/r", "{spec.path: /other/, spec.description: new}");
    roles.settles("r", "ImmutableField", &["spec.path"]);
    // A tool that replaces all annotations does not free the name.
    roles.set("IamRole/r", "{spec.path: /, spec.name: $ns-renamed, metadata.annotations: null}");
    roles.settles("r", "ImmutableField", &["spec.name", "$ns-r\""]);
    assert_eq!(roles.iam.take_writes(), [""; 0]);
    roles.look_again();
    roles.delete("IamRole/r");
    roles.expect("IamRole/r", "null");
    assert!(!roles.exists("r") && !roles.exists("renamed"));
}

#[test]
fn throttling_and_stale_reads_pass_and_a_malformed_policy_waits_for_a_change() {
    let roles = Roles::start("resyncPeriod: 1s", false);
    roles.iam.at("CreateRole", Some(Interference::Refuse(400, "Throttling")));
    roles.iam.at("PutRolePolicy", Some(Interference::Refuse(404, "NoSuchEntity")));
    (0..2).for_each(|_| roles.iam.at("GetRole", Some(Interference::Refuse(404, "NoSuchEntity"))));
    roles.declare("r", json!({"inlinePolicies": {"p": GRANT}}), &[("ignore-field-drift", "spec.inlinePolicies")]);
    roles.settles("r", "Synced", &[]);
    assert_eq!(roles.iam.take_writes().iter().filter(|call| call.starts_with("CreateRole")).count(), 2);
    assert_eq!(
        roles.iam.read(&roles.role("r"), "ListRolePolicies", "member"),
        ["p"],
        "a creation that was cut short is finished"
    );

    roles.set("IamRole/r", "spec.assumeRolePolicyDocument: nonsense");
    roles.settles("r", "PluginError", &["MalformedPolicyDocument"]);
    // The witness is made anew after each deletion, by a resync that passes the other over.
    roles.declare("witness", json!({}), &[]);
    for _ in 0..3 {
        roles.until(|| require(roles.exists("witness"), || "no witness".into()));
        roles.until(|| {
            let stored = &roles.get("IamRole/witness")["metadata"]["annotations"]["state.trimtab.dev/external-v1"];
            require(*stored == claim(&roles, "witness", stored), || stored.to_string())
        });
        roles.outside("witness", "DeleteRole", &[]);
    }
    assert_eq!(roles.iam.take_writes().iter().filter(|call| call.starts_with("UpdateAssumeRolePolicy")).count(), 1);
}

/// The stored form, which every later release must read. Its digests vary with the test, and are those of `stored`.
fn claim(roles: &Roles, name: &str, stored: &Value) -> Value {
    let stored: Value = serde_json::from_str(stored.as_str().unwrap_or("{}")).unwrap();
    let (uid, identity) =
        (&roles.get(&format!("IamRole/{name}"))["metadata"]["uid"], json!({"name": roles.role(name)}));
    json!({"uid": uid, "identity": identity, "address": stored["address"], "account": stored["account"]})
        .to_string()
        .into()
}

#[test]
fn a_kill_between_any_two_steps_leaves_no_duplicate_and_no_leak() {
    let roles = Roles::start("{}", false);
    let policy = managed_policy(&roles, "policy");
    let die_at = |earlier: Option<&'static str>, action, delivered| {
        let host = Pid::from_raw(roles.with_host(|host| host.id()).try_into().unwrap()).unwrap();
        earlier.inspect(|earlier| roles.iam.at(earlier, None));
        roles.iam.at(
            action,
            Some(Interference::Hang { delivered, then: Box::new(move || kill_process(host, Signal::KILL).unwrap()) }),
        );
    };
    // The host's writes to the parent lie between these calls.
    let steps = [
        ((None, "GetRole"), "GetRole"),
        ((None, "CreateRole"), "DetachRolePolicy"),
        ((None, "AttachRolePolicy"), "DeleteRolePolicy"),
        ((None, "PutRolePolicy"), "DeleteRole"),
        ((Some("CreateRole"), "GetRolePolicy"), "GetRolePolicy"),
    ];
    for (index, (((earlier, creating), deleting), delivered)) in
        steps.into_iter().flat_map(|step| [(step, false), (step, true)]).enumerate()
    {
        let (name, parent) = (format!("r{index}"), format!("IamRole/r{index}"));
        die_at(earlier, creating, delivered);
        roles.declare(&name, json!({"policies": [policy], "inlinePolicies": {"p": GRANT}}), &[]);
        assert_eq!(roles.exit_code(), None);
        let made = roles.field(&name, "RoleId");
        roles.restart();
        roles.settles(&name, "Synced", &[]);
        assert!(made.is_none() || made == roles.field(&name, "RoleId"));
        assert_eq!(roles.iam.read(&roles.role(&name), "ListRolePolicies", "member"), ["p"]);

        roles.look_again();
        die_at(None, deleting, delivered);
        roles.delete(&parent);
        assert_eq!(roles.exit_code(), None);
        roles.restart();
        roles.expect(&parent, "null");
        assert!(!roles.exists(&name), "{creating}, {deleting}, {delivered}");
    }
    // Deleted while the host is down, and not shown by the first read.
    die_at(None, "CreateRole", true);
    roles.declare("brief", json!({}), &[]);
    assert_eq!(roles.exit_code(), None);
    roles.delete("IamRole/brief");
    roles.iam.at("GetRole", Some(Interference::Refuse(404, "NoSuchEntity")));
    roles.restart();
    roles.expect("IamRole/brief", "null");
    assert!(!roles.exists("brief"));
}

#[test]
fn a_plugin_that_would_abandon_the_resources_is_refused() {
    let roles = Roles::start("{}", false);
    roles.declare("r", json!({}), &[]);
    roles.settles("r", "Synced", &[]);
    let edits = json!({"plugin.file": crate::harness::plugin("bundle"), "resource.additiveMembers": null});
    roles.configure(&[super::example(&roles, "iam-role", &roles.iam.url(), &edits.to_string())]);
    roles.await_log("it would abandon those that the parents have", 1);
    // A flag that names the gate still parses.
    roles.spawn(&mut roles.with_keys(&["run", "--preview=ExternalResources"]));
    assert_eq!(roles.exit_code(), Some(1));
    roles.await_log("it would abandon those that the parents have", 2);
}
