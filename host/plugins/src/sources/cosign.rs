//! Checks cosign's signatures against public keys. No transparency log or certificate is involved.

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use trimtab_contract::is_digest;
use trimtab_plan::Object;
use trimtab_spec::PublicKey;

use super::download::is_outage;
use super::registry::{MAX_DOCUMENT_BYTES, Registry};

/// The limit for each of the two signature formats.
const MAX_SIGNATURES: usize = 64;
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const STATEMENT: &str = "application/vnd.in-toto+json";
/// Only this type counts. An attestation by the same key, such as a failed scan, is not an approval.
const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

pub async fn verify(registry: &Registry, manifest: &str, keys: &[PublicKey]) -> Result<()> {
    let mut seen = 0;
    let referrers = registry.referrers(manifest).await?;
    // Not every registry lists a referrer's true artifact type, so each is opened.
    for referrer in referrers["manifests"]
        .items()
        .iter()
        .map(|referrer| referrer["digest"].text())
        .filter(|d| is_digest(d))
        .take(MAX_SIGNATURES)
    {
        let (found, _) = unless_outage(registry.manifest(referrer).await)?.unwrap_or_default();
        if let Some(layer) = found["layers"].items().iter().find(|layer| layer["mediaType"].text().starts_with(BUNDLE))
        {
            seen += 1;
            if bundle_approves(&unless_outage(registry.blob(layer, MAX_DOCUMENT_BYTES).await)?, manifest, keys) {
                return Ok(());
            }
        }
    }
    let (older, _) = registry.manifest(&format!("{}.sig", manifest.replace(':', "-"))).await?.unwrap_or_default();
    for layer in older["layers"].items().iter().take(MAX_SIGNATURES) {
        seen += 1;
        let payload = unless_outage(registry.blob(layer, MAX_DOCUMENT_BYTES).await)?;
        let claim = &parse(&payload)["critical"];
        if is_signed(&payload, &layer["annotations"]["dev.cosignproject.cosign/signature"], keys)
            && claim["type"] == "cosign container image signature"
            && claim["image"]["docker-manifest-digest"] == manifest
        {
            return Ok(());
        }
    }
    if seen == 0 {
        bail!("it is not signed")
    } else {
        bail!("none of its signatures is for it and by a key in verify.publicKeys")
    }
}

/// Ignores every error but an outage, so that a damaged signature cannot hide a good one.
fn unless_outage<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|error| if is_outage(&error) { Err(error) } else { Ok(T::default()) })
}

fn bundle_approves(bundle: &[u8], manifest: &str, keys: &[PublicKey]) -> bool {
    let envelope = &parse(bundle)["dsseEnvelope"];
    let payload = STANDARD.decode(envelope["payload"].text()).unwrap_or_default();
    let signed = [format!("DSSEv1 {} {STATEMENT} {} ", STATEMENT.len(), payload.len()).as_bytes(), &payload].concat();
    let statement = parse(&payload);
    envelope["signatures"]
        .items()
        .iter()
        .take(MAX_SIGNATURES)
        .any(|signature| is_signed(&signed, &signature["sig"], keys))
        && statement["predicateType"] == SIGNATURE_PREDICATE
        && statement["subject"]
            .items()
            .iter()
            .any(|subject| manifest.strip_prefix("sha256:") == subject["digest"]["sha256"].as_str())
}

fn is_signed(message: &[u8], signature: &Value, keys: &[PublicKey]) -> bool {
    STANDARD.decode(signature.text()).is_ok_and(|signature| keys.iter().any(|key| key.has_signed(message, &signature)))
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_default()
}
