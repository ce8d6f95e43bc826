//! An admission policy that keeps the garbage collector from overtaking an annotation that retains.
//!
//! It may refuse only what a host of the object would allow by its next reconcile, so it must never see a wish to retain where
//! [`annotations::retains`] sees none.

use serde_json::{Value, json};
use trimtab_plan::{RETAINED, RETAINED_MANAGER, annotations};

use super::installation::{Installation, object};

pub const ADMISSION: &str = "admissionregistration.k8s.io/v1";
/// The name of the policy where no installation of a host owns it. All names end alike.
pub const SHARED_POLICY: &str = "trimtab.retention";

const IS_ANNOTATED: &str = "
    oldObject.metadata.?annotations.orValue({}).exists(key,
        key == 'trimtab.dev/deletion-policy' ? oldObject.metadata.annotations[key] != 'delete'
        : key.matches('^((?i:trimtab[.]dev/)|output[.]trimtab[.]dev/|.*trimtab.*/deletion-policy$)')
            && !key.matches('^trimtab[.]dev/($KNOWN)$'))
    || oldObject.metadata.?labels.orValue({}).exists(key,
        key.matches('^(.*trimtab.*/deletion-policy|(output[.])?trimtab[.]dev/(paused|read-only|(?i:deletion.?pol.{0,4})))$'))";

/// The garbage collector names a UID. kubectl does not, so a user can delete a retained dependent.
/// In 1.30 it names no version, so its request can arrive after the host has removed the owner reference. It never
/// means to delete an object that has no owner.
const IS_COLLECTED: &str = "
    request.?options.?preconditions.?uid.hasValue()
    && (variables.isOwned
        || (request.userInfo.username == 'system:serviceaccount:kube-system:generic-garbage-collector'
            && 'trimtab.dev/reconciler' in oldObject.metadata.?labels.orValue({})
            && size(oldObject.metadata.?ownerReferences.orValue([])) == 0))";

/// What may be its parent's owner reference is still on it. Any one mark shows that, since the others may have been
/// changed. An annotation that names another does not, since a ReplicaSet has those of its Deployment.
const IS_OWNED: &str = r#"
    oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false)
        && ((variables.parent.endsWith('/' + owner.name)
            && (variables.parent.startsWith(owner.kind + '.') || variables.parent.startsWith(owner.kind + '/')))
        || ('trimtab.dev/reconciler' in oldObject.metadata.?labels.orValue({})
            && 'trimtab.dev/deletion-policy' in oldObject.metadata.?annotations.orValue({}))
        || oldObject.metadata.?managedFields.orValue([]).exists(entry,
            entry.?manager.orValue('').startsWith('trimtab/')
            && ('k:{"uid":"' + owner.uid + '"}') in entry.?fieldsV1[?'f:metadata'][?'f:ownerReferences'].orValue({}))))"#;

/// A host has set its conditions, so one can also say when its dependents are retained. An atomic list has no keys.
const HAS_CONDITIONS: &str = r#"
    oldObject.metadata.?managedFields.orValue([]).exists(entry,
        entry.?manager.orValue('').startsWith('trimtab/') && entry.?subresource.orValue('') == 'status'
        && [entry.fieldsV1[?'f:status'][?'f:conditions'].orValue({'none': {}})].exists(held,
            size(held) == 0 || 'k:{"type":"Synced"}' in held))
    && oldObject.status.conditions.exists(condition, condition.type == 'Synced')"#;

/// Any other object may be a parent too, unless it has a copy of its owner's annotations. So may a dependent, if it has
/// a host's finalizer or no host has seen the annotation yet. Kubernetes' controllers cannot follow the advice, and an
/// owner's controller names a UID.
const MAY_BE_PARENT: &str = "
    (!('trimtab.dev/reconciler' in oldObject.metadata.?labels.orValue({})) || variables.isHeld || variables.isOwned)
    && [oldObject.metadata.?annotations.orValue({}), oldObject.metadata.?labels.orValue({})].exists(marks,
        marks.exists(key, key.matches('(?i)trimtab.*/deletion.?pol')))
    && !request.userInfo.username.matches('^system:(apiserver$|kube-|node:|serviceaccount:kube-system:.*(-controller|-collector)$)')
    && !(size(oldObject.metadata.?ownerReferences.orValue([])) > 0
        && (request.?options.?preconditions.?uid.hasValue()
            || (request.kind.group == 'apps' && request.kind.kind in ['ReplicaSet', 'ControllerRevision'])))";

const IS_UNRETAINED_PARENT: &str = "
    variables.hasConditions ? !oldObject.status.conditions.exists(condition, condition.type == '$RETAINED')
    : variables.mayBeParent
        && !oldObject.metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') == '$MANAGER')";

/// In the background, the host's finalizer keeps the collector away for long enough.
const SPARES_DEPENDENTS: &str = "
    variables.propagation == 'Orphan' || request.?options.?orphanDependents.orValue(false)
    || (variables.propagation != 'Foreground' && !('foregroundDeletion' in variables.finalizers) && variables.isHeld)";

pub fn retention_policy(host: &Installation) -> [Value; 2] {
    named_retention_policy(&format!("{}.{}.retention", host.namespace, host.name))
}

pub fn named_retention_policy(name: &str) -> [Value; 2] {
    let known = annotations::names().join("|");
    let cel = |text: &str| {
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        text.replace("$KNOWN", &known).replace("$RETAINED", RETAINED).replace("$MANAGER", RETAINED_MANAGER)
    };
    let named = |(name, expression): (&str, &str)| json!({"name": name, "expression": cel(expression)});
    let refuse = |condition: &str, message: &str| {
        let expression = format!("variables.goesWithNamespace || !({condition})");
        json!({"expression": expression, "reason": "Forbidden", "message": message})
    };
    let conditions = [("not-terminating", "!has(oldObject.metadata.deletionTimestamp)"), ("annotated", IS_ANNOTATED)];
    let variables = [
        ("goesWithNamespace", "namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp)"),
        ("parent", "oldObject.metadata.?annotations[?'trimtab.dev/parent'].orValue('')"),
        ("finalizers", "oldObject.metadata.?finalizers.orValue([])"),
        ("propagation", "request.?options.?propagationPolicy.orValue('')"),
        ("isHeld", "variables.finalizers.exists(name, name.startsWith('finalizer.trimtab.dev/'))"),
        ("isOwned", IS_OWNED),
        ("isCollected", IS_COLLECTED),
        ("hasConditions", HAS_CONDITIONS),
        ("mayBeParent", MAY_BE_PARENT),
        ("isUnretainedParent", IS_UNRETAINED_PARENT),
        ("sparesDependents", SPARES_DEPENDENTS),
    ];
    let every_deletion =
        json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["DELETE"]});
    let policy = json!({
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [every_deletion]},
        "matchConditions": conditions.map(named),
        "variables": variables.map(named),
        "validations": [
            refuse(
                "variables.isCollected",
                "it is to be retained, and trimtab has not removed its owner reference yet; try again in a moment",
            ),
            refuse(
                "variables.isUnretainedParent && !variables.sparesDependents",
                "trimtab has not retained its dependents yet; try again in a moment, or delete it with --cascade=orphan. \
                 If no Reconciler has it as a parent, remove trimtab.dev/deletion-policy from it",
            ),
        ],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
        .map(|(kind, spec)| object((ADMISSION, kind), "", name, json!({"spec": spec})))
}
