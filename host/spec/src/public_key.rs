//! A key that signs modules.

use std::str::FromStr;

use anyhow::{Context, Result};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use rustls_pki_types::SubjectPublicKeyInfoDer;
use rustls_pki_types::pem::PemObject;

/// How every DER-encoded P-256 public key starts.
const P256_PREFIX: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

pub struct PublicKey(UnparsedPublicKey<Vec<u8>>);

impl FromStr for PublicKey {
    type Err = anyhow::Error;

    fn from_str(pem: &str) -> Result<Self> {
        let der = SubjectPublicKeyInfoDer::from_pem_slice(pem.trim().as_bytes())
            .ok()
            .context("it is not a public key in PEM")?;
        let point = der.strip_prefix(P256_PREFIX).context("only ECDSA P-256 keys, cosign's default, are supported")?;
        Ok(Self(UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, point.to_vec())))
    }
}

impl PublicKey {
    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        self.0.verify(message, signature).is_ok()
    }
}
