//! A key that signs modules.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use ed25519_dalek::{Digest, Sha512, Signature, VerifyingKey};
use ring::signature::{
    ECDSA_P256_SHA256_ASN1, ECDSA_P384_SHA256_ASN1, ECDSA_P384_SHA384_ASN1, RSA_PKCS1_2048_8192_SHA256,
    UnparsedPublicKey, VerificationAlgorithm,
};
use rustls_pki_types::SubjectPublicKeyInfoDer;
use rustls_pki_types::pem::PemObject;
use spki::der::Decode;
use spki::der::asn1::UintRef;
use spki::{ObjectIdentifier, SubjectPublicKeyInfoRef};

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
const P256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7");
const P384: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.34");

pub struct PublicKey(Key);

enum Key {
    Rsa(Vec<u8>),
    P256(Vec<u8>),
    P384(Vec<u8>),
    Ed25519(VerifyingKey),
}

impl FromStr for PublicKey {
    type Err = anyhow::Error;

    fn from_str(pem: &str) -> Result<Self> {
        const DAMAGED: &str = "it is not a public key in PEM";
        let der = SubjectPublicKeyInfoDer::from_pem_slice(pem.trim().as_bytes()).ok().context(DAMAGED)?;
        let info = SubjectPublicKeyInfoRef::try_from(&*der).ok().context(DAMAGED)?;
        let bytes = info.subject_public_key.raw_bytes();
        Ok(Self(match (info.algorithm.oid, info.algorithm.parameters_oid().ok()) {
            (RSA, _) => {
                let [modulus, _] = <[UintRef<'_>; 2]>::from_der(bytes).ok().context(DAMAGED)?;
                ensure!((256..=1024).contains(&modulus.as_bytes().len()), "an RSA key needs 2048 to 8192 bits");
                Key::Rsa(bytes.into())
            }
            (ED25519, _) => Key::Ed25519(VerifyingKey::try_from(bytes).ok().context(DAMAGED)?),
            (_, Some(P256)) => Key::P256(bytes.into()),
            (_, Some(P384)) => Key::P384(bytes.into()),
            _ => bail!("only ECDSA P-256 and P-384, RSA and Ed25519 keys are supported"),
        }))
    }
}

impl PublicKey {
    /// With a P-384 or an Ed25519 key, cosign's releases differ in how they hash the message.
    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let by = |algorithm: &'static dyn VerificationAlgorithm, key: &[u8]| {
            UnparsedPublicKey::new(algorithm, key).verify(message, signature).is_ok()
        };
        match &self.0 {
            Key::Rsa(key) => by(&RSA_PKCS1_2048_8192_SHA256, key),
            Key::P256(key) => by(&ECDSA_P256_SHA256_ASN1, key),
            Key::P384(key) => by(&ECDSA_P384_SHA384_ASN1, key) || by(&ECDSA_P384_SHA256_ASN1, key),
            // ring lacks the prehashed form.
            Key::Ed25519(key) => Signature::from_slice(signature).is_ok_and(|signature| {
                key.verify_strict(message, &signature).is_ok()
                    || key.verify_prehashed_strict(Sha512::new_with_prefix(message), None, &signature).is_ok()
            }),
        }
    }
}
