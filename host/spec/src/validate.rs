//! The checks on a Reconciler that need no cluster.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use trimtab_plan::{DependentKind, GroupKind, OWN_NAMESPACE};

use crate::spec::MAX_CONCURRENCY;
use crate::{External, ObjectName, Reference, Spec, is_api_version, is_dns_label};

const MAX_KINDS: usize = 100;
/// Each namespace costs one watch per kind.
const MAX_NAMESPACES: usize = 100;

pub(crate) fn validate_spec(spec: &Spec) -> Result<()> {
    validate_resource(spec).context("spec.resource")?;
    validate_kinds(spec)?;
    spec.plugin.validate().context("spec.plugin")?;
    spec.service_account.iter().try_for_each(ObjectName::validate).context("spec.serviceAccount")?;
    spec.rollout.validate().map_err(|fault| anyhow!("spec.rollout.{fault}"))?;
    let rules = spec.resource.rules().concat();
    spec.external.iter().try_for_each(External::validate).context("spec.external")?;
    ensure!(
        rules.is_empty() || spec.suits_external_resource(),
        "spec.resource: ignoreFieldDrift, ignoreFields and additiveMembers need spec.external here, for a resource outside the cluster; for a dependent they go into its entry"
    );
    ensure!(
        rules.iter().all(|path| path.starts_with("spec")),
        "spec.resource: rules on an external resource name paths under spec"
    );
    validate_amounts(spec)
}

fn validate_resource(Spec { resource, .. }: &Spec) -> Result<()> {
    validate_kind(&resource.api_version, &resource.kind)?;
    resource.selector.validate().map_err(|fault| anyhow!("selector: {fault}"))?;
    resource.annotation_selector.validate().map_err(|fault| anyhow!("annotationSelector: {fault}"))?;
    if let Some(namespaces) = &resource.namespaces {
        ensure!(
            (1..=MAX_NAMESPACES).contains(&namespaces.len()),
            "namespaces takes 1 to {MAX_NAMESPACES} names; leave it out for all"
        );
        if let Some(bad) = namespaces.iter().find(|name| !is_dns_label(name)) {
            bail!("namespaces: `{bad}` is not the name of a namespace");
        }
    }
    Ok(())
}

fn validate_kinds(spec: &Spec) -> Result<()> {
    ensure!(
        spec.dependents.len().max(spec.references.len()) <= MAX_KINDS,
        "spec takes at most {MAX_KINDS} dependents and as many references"
    );
    let mut seen = HashSet::new();
    for (index, entry) in spec.dependents.iter().enumerate() {
        let mut check = || {
            validate_kind(&entry.api_version, &entry.kind)?;
            ensure!(
                seen.insert(GroupKind::new(&entry.api_version, &entry.kind)),
                "there is one entry per group and kind"
            );
            validate_globs(entry.namespaces.as_deref())
        };
        check().with_context(|| format!("spec.dependents[{index}] ({})", entry.kind))?;
    }
    for (index, entry) in spec.references.iter().enumerate() {
        validate_reference(spec, entry).with_context(|| format!("spec.references[{index}] ({})", entry.kind))?;
    }
    Ok(())
}

fn validate_reference(spec: &Spec, entry: &Reference) -> Result<()> {
    validate_kind(&entry.api_version, &entry.kind)?;
    validate_globs(entry.namespaces.as_deref())?;
    let kind = |entry: &Reference| GroupKind::new(&entry.api_version, &entry.kind);
    ensure!(!entry.evictable || kind(entry).is("", "Pod"), "only Pods are evictable");
    if entry.writable.is_empty() {
        let has_rules = entry.on_conflict.is_some() || entry.rules().iter().any(|paths| !paths.is_empty());
        ensure!(!has_rules, "field rules are for patches, so they need writable");
        return Ok(());
    }
    // A withdrawal cannot tell which entry a patch came by.
    let mut others = spec.references.iter().filter(|other| !other.writable.is_empty() && kind(other) == kind(entry));
    ensure!(
        others.all(|other| other.api_version == entry.api_version && other.rules() == entry.rules()),
        "the writable entries of one kind need the same apiVersion and field rules"
    );
    Ok(())
}

/// The first fault in these entries, with its path in the document.
pub fn dependents_fault(kinds: &[std::sync::Arc<DependentKind>]) -> Option<String> {
    let named = |(index, kind): (usize, &std::sync::Arc<DependentKind>)| {
        Some(format!("spec.dependents[{index}] ({}): {}", kind.kind.kind, kind.fault.as_ref()?))
    };
    kinds.iter().enumerate().find_map(named)
}

fn validate_amounts(spec: &Spec) -> Result<()> {
    let (limits, seconds) = (spec.limits(), Duration::from_secs);
    ensure!(
        (1..=MAX_CONCURRENCY).contains(&spec.concurrency()),
        "spec.concurrency must be from 1 to {MAX_CONCURRENCY}"
    );
    ensure!(
        (1 << 20..=trimtab_contract::MAX_MEMORY).contains(&limits.memory),
        "spec.limits.memory must be from 1Mi to 4Gi"
    );
    ensure!((1 << 10..=1 << 30).contains(&limits.output), "spec.limits.output must be from 1Ki to 1Gi");
    ensure!(
        (Duration::from_millis(10)..=seconds(600)).contains(&limits.timeout),
        "spec.limits.timeout must be from 10ms to 10m"
    );
    let in_range = |period: super::Period| (seconds(1)..=seconds(8760 * 3600)).contains(&period.0);
    ensure!(spec.resync_period.is_none_or(in_range), "spec.resyncPeriod must be from 1s to 8760h");
    for (path, location) in spec.plugin.locations() {
        ensure!(location.interval.is_none_or(in_range), "{path}.interval must be from 1s to 8760h");
    }
    Ok(())
}

fn validate_kind(api_version: &str, kind: &str) -> Result<()> {
    ensure!(is_api_version(api_version), "apiVersion `{api_version}` must look like v1 or apps/v1");
    let is_kind = (1..=63).contains(&kind.len()) && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    ensure!(is_kind, "`{kind}` is not the name of a kind");
    Ok(())
}

fn validate_globs(namespaces: Option<&[String]>) -> Result<()> {
    let namespaces = namespaces.unwrap_or_default();
    ensure!(namespaces.len() <= MAX_NAMESPACES, "namespaces takes at most {MAX_NAMESPACES} globs");
    match namespaces.iter().find(|glob| *glob != OWN_NAMESPACE && !is_dns_label(&glob.replace(['*', '?'], "x"))) {
        Some(bad) => bail!("namespaces: `{bad}` is neither a namespace nor a glob with * or ?"),
        None => Ok(()),
    }
}
