//! Checks cosign's signatures against public keys. No transparency log or certificate is involved.

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use trimtab_contract::is_digest;
use trimtab_plan::Object;
use trimtab_spec::PublicKey;

use super::cache::ModuleCache;
use super::download::is_outage;
use super::registry::{MAX_DOCUMENT_BYTES, Registry};

/// The limit for each of the three places where cosign puts signatures.
const MAX_SIGNATURES: usize = 64;
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const STATEMENT: &str = "application/vnd.in-toto+json";
/// Only this type counts. An attestation by the same key, such as a failed scan, is not an approval.
const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

pub async fn verify(registry: &Registry, manifest: &str, keys: &[PublicKey], cache: &ModuleCache) -> Result<()> {
    let mut search = Search { registry, manifest, keys, cache, seen: 0, outage: None };
    let tag = manifest.replace(':', "-");
    let listed = search.despite(registry.referrers(manifest).await);
    if search.among(listed).await {
        return Ok(());
    }
    // cosign keeps the list under a tag if the registry has no referrers API, or had none at the time.
    let listed = search.open(&tag).await["manifests"].items().to_vec();
    if search.among(listed).await || search.within(&format!("{tag}.sig"), search.seen + MAX_SIGNATURES).await {
        return Ok(());
    }
    match search.outage {
        Some(outage) => Err(outage),
        None if search.seen == 0 => bail!("it is not signed"),
        None => bail!("none of its signatures is for it and by a key in verify.publicKeys"),
    }
}

struct Search<'a> {
    registry: &'a Registry,
    manifest: &'a str,
    keys: &'a [PublicKey],
    cache: &'a ModuleCache,
    seen: usize,
    /// After one, finding no signature proves nothing.
    outage: Option<anyhow::Error>,
}

impl Search<'_> {
    /// Goes on after any error, so that a damaged signature or a failing API cannot hide a good one.
    fn despite<T: Default>(&mut self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.outage = self.outage.take().or(Some(error).filter(is_outage));
            T::default()
        })
    }

    async fn open(&mut self, version: &str) -> Value {
        let found = self.registry.manifest(version, self.cache).await;
        self.despite(found).unwrap_or_default().0
    }

    /// Not every registry lists a referrer's true artifact type, so the others are opened too.
    async fn among(&mut self, mut referrers: Vec<Value>) -> bool {
        referrers.sort_by_key(|referrer| {
            let artifact_type = referrer["artifactType"].text();
            !(artifact_type.starts_with(BUNDLE) || artifact_type.starts_with("application/vnd.dev.cosign.artifact.sig"))
        });
        let (limit, earlier) = (self.seen + MAX_SIGNATURES, self.outage.take());
        let digests = referrers.iter().map(|referrer| referrer["digest"].text()).filter(|digest| is_digest(digest));
        for digest in Vec::from_iter(digests.take(MAX_SIGNATURES)) {
            if self.within(digest, limit).await {
                return true;
            }
            // Each further request could wait for its whole deadline.
            if self.outage.is_some() {
                break;
            }
        }
        self.outage = earlier.or(self.outage.take());
        false
    }

    /// Whether a layer of this manifest is a good signature. It stops once `limit` have been seen in all.
    async fn within(&mut self, version: &str, limit: usize) -> bool {
        for layer in self.open(version).await["layers"].items() {
            let (is_bundle, signature) =
                (layer["mediaType"].text().starts_with(BUNDLE), &layer["annotations"][SIGNATURE_ANNOTATION]);
            if self.seen >= limit || (!is_bundle && signature.is_null()) {
                continue;
            }
            self.seen += 1;
            let blob = self.registry.blob(layer, MAX_DOCUMENT_BYTES).await;
            let is_down = blob.as_ref().is_err_and(is_outage);
            let approves = match self.despite(blob) {
                blob if is_bundle => bundle_approves(&blob, self.manifest, self.keys),
                blob => payload_approves(&blob, signature, self.manifest, self.keys),
            };
            if approves || is_down {
                return approves;
            }
        }
        false
    }
}

/// The form of cosign 2.
fn payload_approves(payload: &[u8], signature: &Value, manifest: &str, keys: &[PublicKey]) -> bool {
    let claim = &parse(payload)["critical"];
    is_signed(payload, signature, keys)
        && claim["type"] == "cosign container image signature"
        && claim["image"]["docker-manifest-digest"] == manifest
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
