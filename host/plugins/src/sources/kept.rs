//! A module or an asset that is kept in the cluster, in pieces that each fit into an object. Every later release must read this form.
//!
//! The pieces are ControllerRevisions. Few programs cache those, and unlike a ConfigMap none can be a module's source.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_cluster::{Api, Url};
use trimtab_plan::Object;
use trimtab_spec::Location;

pub const MAX_BYTES: usize = 64 << 20;
/// In base64 it stays under 1 MiB, even if it does not compress.
pub const PIECE_BYTES: usize = 750 << 10;
/// The number of pieces of the whole module.
const COUNT: &str = "state.trimtab.dev/module-v1";

/// A registry gives any version again.
pub fn is_needed_for(location: &Location) -> bool {
    location.oci.is_none()
}

/// With no name, the collection.
pub fn url(namespace: &str, name: &str) -> Url {
    Url::group("apps/v1").segment("namespaces").segment(namespace).segment("controllerrevisions").segment(name)
}

pub fn name(digest: &str, index: usize) -> String {
    format!("trimtab-module-{}-{index}", digest.trim_start_matches("sha256:"))
}

pub fn count(piece: &Value) -> Option<usize> {
    piece.annotation(COUNT)?.parse().ok().filter(|count| (1..=MAX_BYTES.div_ceil(PIECE_BYTES)).contains(count))
}

pub fn pack(name: &str, count: usize, bytes: &[u8]) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "ControllerRevision", "revision": 0,
        "metadata": {"name": name, "annotations": {COUNT: count.to_string()}},
        "data": {"deflate": STANDARD.encode(miniz_oxide::deflate::compress_to_vec(bytes, 6))},
    })
}

pub fn unpack(piece: &Value) -> Option<Vec<u8>> {
    let deflated = STANDARD.decode(piece["data"]["deflate"].as_str()?).ok()?;
    miniz_oxide::inflate::decompress_to_vec_with_limit(&deflated, PIECE_BYTES).ok()
}

/// `None` if the namespace has no copy of it.
pub async fn read(api: &Api, namespace: &str, digest: &str) -> Result<Option<Vec<u8>>> {
    let piece = async |index| api.get::<Value>(&url(namespace, &name(digest, index))).await;
    let Some(first) = piece(0).await? else { return Ok(None) };
    let (count, mut wasm) = count(&first).zip(unpack(&first)).context("its first piece is damaged")?;
    for index in 1..count {
        let next = piece(index).await?.as_ref().and_then(unpack);
        wasm.extend(next.with_context(|| format!("{} is missing or damaged", name(digest, index)))?);
    }
    let (found, wasm) = tokio::task::spawn_blocking(move || (trimtab_contract::digest(&wasm), wasm)).await?;
    ensure!(found == digest, "its digest is {found}");
    Ok(Some(wasm))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_piece_opens() {
        let piece =
            json!({"metadata": {"annotations": {"state.trimtab.dev/module-v1": "2"}}, "data": {"deflate": "Y0gszgUA"}});
        assert_eq!((count(&piece), unpack(&piece)), (Some(2), Some(b"\0asm".into())));
        assert_eq!(name("sha256:ab", 1), "trimtab-module-ab-1");
    }

    #[test]
    fn a_piece_fits_into_an_object_and_cannot_unpack_to_more() {
        let noise = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(PIECE_BYTES));
        let piece = pack("a", 1, &noise);
        assert!(piece.to_string().len() < 1 << 20 && unpack(&piece) == Some(noise));
        assert_eq!(unpack(&pack("a", 1, &vec![0; PIECE_BYTES + 1])), None);
        assert_eq!([0, 88, 89].map(|pieces| count(&pack("a", pieces, b""))), [None, Some(88), None]);
    }
}
