//! Keeps an AWS IAM role for each IamRole. The fields are those of ACK's Role.

mod iam;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_sdk::external::{Comparator, Description, External, Observed, Session};
use trimtab_sdk::{Object, Result, Value, json};

use self::iam::{Iam, Parameters, Removals, parameters, policy, text, unless_missing};

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Role {
    name: String,
    path: Option<String>,
    assume_role_policy_document: Option<String>,
    description: Option<String>,
    max_session_duration: Option<u32>,
    permissions_boundary: Option<String>,
    tags: Vec<Tag>,
    policies: Vec<String>,
    inline_policies: BTreeMap<String, String>,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Tag {
    key: String,
    value: String,
}

impl External for Role {
    type Identity = Self;
    type Spec = Self;

    fn describe() -> Description {
        Description::identified_by(&["spec.name"])
            .immutable(&["spec.path"])
            .late_initialized(&["spec.path", "spec.maxSessionDuration"])
            .compare("spec.assumeRolePolicyDocument", Comparator::IamPolicy)
            .compare("spec.inlinePolicies", Comparator::IamPolicy)
            .compare("spec.policies", Comparator::Unordered)
            .compare("spec.tags", Comparator::Unordered)
    }

    fn observe(session: &Session, target: Object<Self>) -> Result<Option<Observed<Self>>> {
        let iam = Iam { session, role: &target.spec.name };
        let found = iam.call("GetRole", Parameters::new(), |role| Observed {
            spec: Self {
                name: target.spec.name.clone(),
                path: text(role, "Path"),
                assume_role_policy_document: policy(role, "AssumeRolePolicyDocument"),
                description: text(role, "Description"),
                max_session_duration: text(role, "MaxSessionDuration").and_then(|seconds| seconds.parse().ok()),
                permissions_boundary: text(role, "PermissionsBoundaryArn"),
                ..Self::default()
            },
            status: json!({"arn": text(role, "Arn"), "roleID": text(role, "RoleId"), "createDate": text(role, "CreateDate")}),
        });
        // Only this answer means that there is no role. The same from a list is retried.
        let Some(mut observed) = unless_missing(found)? else { return Ok(None) };
        let role = &mut observed.spec;
        role.policies = iam.list("ListAttachedRolePolicies", |member| text(member, "PolicyArn").unwrap_or_default())?;
        role.tags = iam.list("ListRoleTags", |member| Tag {
            key: text(member, "Key").unwrap_or_default(),
            value: text(member, "Value").unwrap_or_default(),
        })?;
        // They are AWS's own, and nobody can remove them.
        role.tags.retain(|tag| !tag.key.starts_with("aws:"));
        for name in iam.list("ListRolePolicies", |member| member.text().unwrap_or_default().to_owned())? {
            let document =
                iam.call("GetRolePolicy", parameters([("PolicyName", &name)]), |root| policy(root, "PolicyDocument"));
            role.inline_policies.extend(unless_missing(document)?.flatten().map(|document| (name, document)));
        }
        Ok(Some(observed))
    }

    fn create(session: &Session, Object { spec: role, .. }: Object<Self>) -> Result<Value> {
        let iam = Iam { session, role: &role.name };
        let optional = [
            ("Path", role.path.clone()),
            ("AssumeRolePolicyDocument", role.assume_role_policy_document.clone()),
            ("Description", role.description.clone()),
            ("MaxSessionDuration", role.max_session_duration.map(|seconds| seconds.to_string())),
            ("PermissionsBoundary", role.permissions_boundary.clone()),
        ];
        let given = optional
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value.filter(|value| !value.is_empty())?)));
        iam.send("CreateRole", given.chain(tag_parameters(&role.tags)).collect())?;
        change_policies(&iam, &role, &Self::default()).map(|()| Value::Null)
    }

    fn update(session: &Session, Object { spec: role, .. }: Object<Self>, old: Self) -> Result<()> {
        let iam = Iam { session, role: &role.name };
        // A boundary is set before more is granted, and lifted only once what it held back is gone.
        let new_boundary = Some(role.permissions_boundary.as_deref().unwrap_or_default())
            .filter(|_| role.permissions_boundary != old.permissions_boundary);
        if let Some(boundary) = new_boundary.filter(|boundary| !boundary.is_empty()) {
            iam.send("PutRolePermissionsBoundary", parameters([("PermissionsBoundary", boundary)]))?;
        }
        if let Some(trust) = role
            .assume_role_policy_document
            .as_ref()
            .filter(|trust| Some(*trust) != old.assume_role_policy_document.as_ref())
        {
            iam.send("UpdateAssumeRolePolicy", parameters([("PolicyDocument", trust)]))?;
        }
        change_policies(&iam, &role, &old)?;
        if new_boundary == Some("") {
            iam.remove("DeleteRolePermissionsBoundary", Parameters::new())?;
        }
        if (&role.description, role.max_session_duration) != (&old.description, old.max_session_duration) {
            // What this call leaves out may be reset.
            let (description, seconds) =
                (role.description.as_deref().unwrap_or_default(), role.max_session_duration.unwrap_or(3600));
            iam.send(
                "UpdateRole",
                parameters([("Description", description), ("MaxSessionDuration", &seconds.to_string())]),
            )?;
        }
        // Last, since this is what an organisation most often denies.
        change_tags(&iam, &role.tags, &old.tags)
    }

    fn delete(session: &Session, Object { spec: role, .. }: Object<Self>) -> Result<()> {
        let iam = Iam { session, role: &role.name };
        change_policies(&iam, &Self::default(), &role)?;
        iam.remove("DeleteRole", Parameters::new())
    }
}

fn change_policies(iam: &Iam<'_>, role: &Role, old: &Role) -> Result<()> {
    let detached = old.policies.iter().filter(|arn| !role.policies.contains(arn));
    let mut detached = Removals::from_iter(detached.map(|arn| ("DetachRolePolicy", parameters([("PolicyArn", arn)]))));
    let deleted = old.inline_policies.keys().filter(|name| !role.inline_policies.contains_key(*name));
    let mut deleted = Removals::from_iter(deleted.map(|name| ("DeleteRolePolicy", parameters([("PolicyName", name)]))));
    for arn in role.policies.iter().filter(|arn| !old.policies.contains(arn)) {
        iam.add("AttachRolePolicy", parameters([("PolicyArn", arn)]), &mut detached)?;
    }
    let mut changed = Vec::from_iter(
        role.inline_policies.iter().filter(|(name, document)| old.inline_policies.get(*name) != Some(document)),
    );
    // Inline policies share one quota of characters besides white space, so those that shrink go first.
    let size = |document: &String| document.chars().filter(|c| !c.is_whitespace()).count();
    changed.sort_by_key(|(name, document)| size(document) > old.inline_policies.get(*name).map_or(0, size));
    for (name, document) in changed {
        iam.add("PutRolePolicy", parameters([("PolicyName", name), ("PolicyDocument", document)]), &mut deleted)?;
    }
    iam.remove_all([detached, deleted].concat())
}

fn change_tags(iam: &Iam<'_>, tags: &[Tag], old: &[Tag]) -> Result<()> {
    let add = |parameters: Parameters, removals: &mut Removals| {
        if parameters.is_empty() { Ok(()) } else { iam.add("TagRole", parameters, removals) }
    };
    let dropped: Vec<&String> =
        old.iter().map(|tag| &tag.key).filter(|key| tags.iter().all(|tag| tag.key != **key)).collect();
    let keys = (1..).zip(&dropped).map(|(number, key)| (format!("TagKeys.member.{number}"), (*key).clone()));
    let mut removals = Removals::from_iter((!dropped.is_empty()).then(|| ("UntagRole", keys.collect())));
    add(tag_parameters(tags.iter().filter(|tag| !old.contains(tag))), &mut removals)?;
    iam.remove_all(removals)?;
    // IAM takes two keys that differ only in case for one, so that removal took these along.
    let taken = tags.iter().filter(|tag| dropped.iter().any(|key| key.eq_ignore_ascii_case(&tag.key)));
    add(tag_parameters(taken), &mut Removals::new())
}

fn tag_parameters<'t>(tags: impl IntoIterator<Item = &'t Tag>) -> Parameters {
    let pair = |(number, tag): (usize, &Tag)| {
        [
            (format!("Tags.member.{number}.Key"), tag.key.clone()),
            (format!("Tags.member.{number}.Value"), tag.value.clone()),
        ]
    };
    (1..).zip(tags).flat_map(pair).collect()
}

trimtab_sdk::export!(external = Role);
