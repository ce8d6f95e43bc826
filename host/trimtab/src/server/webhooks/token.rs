//! The injector's tokens: JWTs in RS256 or ES256. The key decides which, never the token.

use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::signature::{ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use rustls::SignatureScheme;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, SubjectPublicKeyInfoDer};
use rustls::server::ParsedCertificate;
use rustls::sign::Signer;
use serde_json::{Value, json};
use trimtab_plugins::{cryptography, pem};
use trimtab_spec::is_dns_label;

const RSA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01";
const P256: &[u8] = b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
/// How far the signer's clock may be ahead.
const LEEWAY_SECONDS: f64 = 60.0;

pub struct VerifyingKey {
    algorithm: &'static str,
    key: UnparsedPublicKey<Vec<u8>>,
}

impl VerifyingKey {
    pub fn read(path: &Path) -> Result<Self> {
        let text = pem::read(path)?;
        let of_certificate = || {
            Some(
                ParsedCertificate::try_from(&CertificateDer::from_pem_slice(&text).ok()?)
                    .ok()?
                    .subject_public_key_info(),
            )
        };
        let info = SubjectPublicKeyInfoDer::from_pem_slice(&text).ok().or_else(of_certificate);
        info.and_then(|info| Self::parse(&info))
            .with_context(|| format!("{} holds no RSA or P-256 public key in PEM", path.display()))
    }

    fn parse(info: &[u8]) -> Option<Self> {
        let (algorithm, rest) = der_value(der_value(info)?.0)?;
        let bits = der_value(rest)?.0.strip_prefix(&[0])?.to_vec();
        if algorithm.starts_with(RSA) {
            return Some(Self { algorithm: "RS256", key: UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, bits) });
        }
        algorithm
            .ends_with(P256)
            .then(|| Self { algorithm: "ES256", key: UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, bits) })
    }

    /// The namespace that a valid token grants.
    pub fn namespace(&self, token: &str, now: i64) -> Result<String, &'static str> {
        let json = |part: &str| serde_json::from_slice::<Value>(&BASE64.decode(part).ok()?).ok();
        let parts = token
            .rsplit_once('.')
            .and_then(|(signed, signature)| Some((signed, signed.split_once('.')?, BASE64.decode(signature).ok()?)));
        let (signed, (header, claims), signature) = parts.ok_or("?token= must be a JWT")?;
        self.key.verify(signed.as_bytes(), &signature).or(Err("its signature is wrong"))?;
        let (header, claims) = json(header).zip(json(claims)).ok_or("?token= must be a JWT")?;
        if header["alg"] != self.algorithm || header.get("crit").is_some() {
            return Err("its header does not fit the key");
        }
        let holds = |claim, test: &dyn Fn(f64) -> bool| {
            claims.get(claim).is_none_or(|time: &Value| time.as_f64().is_some_and(test))
        };
        let has_come = |time| time <= now as f64 + LEEWAY_SECONDS;
        if !(holds("exp", &|time| time > now as f64) && holds("nbf", &has_come) && holds("iat", &has_come)) {
            return Err("it has expired, or is not valid yet");
        }
        claims["namespace"].as_str().filter(|name| is_dns_label(name)).map(str::to_owned).ok_or("it names no namespace")
    }
}

pub struct SigningKey(Box<dyn Signer>);

impl SigningKey {
    pub fn read(path: &Path) -> Result<Self> {
        let text = pem::read(path)?;
        let signer = || {
            let keys = cryptography().key_provider;
            let key = keys.load_private_key(PrivateKeyDer::from_pem_slice(&text).ok()?).ok()?;
            key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256, SignatureScheme::ECDSA_NISTP256_SHA256])
        };
        signer().map(Self).with_context(|| {
            format!("{} holds no P-256 private key in PEM, nor an RSA one of 2048 to 4096 bits", path.display())
        })
    }

    pub fn sign(&self, claims: &Value) -> Result<String> {
        let is_rsa = self.0.scheme() == SignatureScheme::RSA_PKCS1_SHA256;
        let header = json!({"alg": if is_rsa { "RS256" } else { "ES256" }, "typ": "JWT"});
        let signed = [&header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = self.0.sign(signed.as_bytes())?;
        let signature =
            if is_rsa { signature } else { fixed_width(&signature).context("the signature is malformed")? };
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }
}

/// A JWT has the two numbers of an ECDSA signature side by side, where TLS has them in DER.
fn fixed_width(signature: &[u8]) -> Option<Vec<u8>> {
    let (first, rest) = der_value(der_value(signature)?.0)?;
    let padded = |number: &[u8]| [&[0; 32], number].concat()[number.len()..].to_vec();
    Some([padded(first), padded(der_value(rest)?.0)].concat())
}

/// The contents of the DER value at the start, and what follows it.
fn der_value(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    match bytes {
        [_, 0x80, ..] => None,
        [_, length @ 0..=0x7f, rest @ ..] | [_, 0x81, length, rest @ ..] => rest.split_at_checked(usize::from(*length)),
        [_, 0x82, high, low, rest @ ..] => rest.split_at_checked(usize::from(u16::from_be_bytes([*high, *low]))),
        _ => None,
    }
}
