//! The injector's tokens: JWTs in RS256 or ES256. The key decides which, never the token.

use std::path::Path;

use anyhow::{Context, Result};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, SubjectPublicKeyInfoDer};
use rustls::server::ParsedCertificate;
use serde_json::Value;
use spki::{ObjectIdentifier, SubjectPublicKeyInfoRef};
use trimtab_plugins::pem;
use trimtab_spec::is_dns_label;

use super::token_crypto::{self, RingSigner};

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const P256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7");
const NOT_A_JWT: &str = "?token= must be a JWT";
/// How far the signer's clock may be ahead.
const LEEWAY_SECONDS: f64 = 60.0;

pub struct VerifyingKey {
    key: DecodingKey,
    validation: Validation,
}

impl VerifyingKey {
    /// Reads a public key or a certificate.
    pub fn read(path: &Path) -> Result<Self> {
        token_crypto::install();
        let text = pem::read(path)?;
        let of_certificate = || {
            let certificate = CertificateDer::from_pem_slice(&text).ok()?;
            Some(ParsedCertificate::try_from(&certificate).ok()?.subject_public_key_info())
        };
        let info = SubjectPublicKeyInfoDer::from_pem_slice(&text).ok().or_else(of_certificate);
        info.and_then(|info| Self::parse(&info))
            .with_context(|| format!("{} holds no RSA or P-256 public key in PEM", path.display()))
    }

    fn parse(info: &[u8]) -> Option<Self> {
        let info = SubjectPublicKeyInfoRef::try_from(info).ok()?;
        let bits = info.subject_public_key.as_bytes()?;
        let (algorithm, key) = match info.algorithm.oids().ok()? {
            (RSA, _) => (Algorithm::RS256, DecodingKey::from_rsa_der(bits)),
            (_, Some(P256)) => (Algorithm::ES256, DecodingKey::from_ec_der(bits)),
            _ => return None,
        };
        let mut validation = Validation::new(algorithm);
        validation.required_spec_claims.clear();
        validation.validate_aud = false;
        // `is_current` checks the times: the library ignores `iat`, and would apply the leeway to `exp` too.
        validation.validate_exp = false;
        Some(Self { key, validation })
    }

    /// The namespace that a valid token grants.
    pub fn namespace(&self, token: &str, now: i64) -> Result<String, &'static str> {
        let header = jsonwebtoken::decode_header(token).or(Err(NOT_A_JWT))?;
        if header.crit.is_some() {
            return Err("its header does not fit the key");
        }
        let token =
            jsonwebtoken::decode::<Value>(token, &self.key, &self.validation).map_err(|error| match error.kind() {
                ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm => "its signature is wrong",
                _ => NOT_A_JWT,
            })?;
        if !is_current(&token.claims, now as f64) {
            return Err("it has expired, or is not valid yet");
        }
        let namespace = token.claims["namespace"].as_str().filter(|name| is_dns_label(name));
        namespace.map(str::to_owned).ok_or("it names no namespace")
    }
}

/// Each of the times is optional, but must be a number if present.
fn is_current(claims: &Value, now: f64) -> bool {
    let holds = |claim, test: &dyn Fn(f64) -> bool| {
        claims.get(claim).is_none_or(|time: &Value| time.as_f64().is_some_and(test))
    };
    let has_come = |time| time <= now + LEEWAY_SECONDS;
    holds("exp", &|time| time > now) && holds("nbf", &has_come) && holds("iat", &has_come)
}

pub struct SigningKey {
    key: EncodingKey,
    algorithm: Algorithm,
}

impl SigningKey {
    /// Reads a private key in PKCS#8, PKCS#1 or SEC1.
    pub fn read(path: &Path) -> Result<Self> {
        token_crypto::install();
        Self::parse(&pem::read(path)?).with_context(|| {
            format!("{} holds no P-256 private key in PEM, nor an RSA one of 2048 to 4096 bits", path.display())
        })
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let der = PrivateKeyDer::from_pem_slice(text).ok()?;
        let algorithm = RingSigner::load(der.secret_der())?.algorithm;
        let key = match algorithm {
            Algorithm::RS256 => EncodingKey::from_rsa_der(der.secret_der()),
            _ => EncodingKey::from_ec_der(der.secret_der()),
        };
        Some(Self { key, algorithm })
    }

    pub fn sign(&self, claims: &Value) -> Result<String> {
        Ok(jsonwebtoken::encode(&Header::new(self.algorithm), claims, &self.key)?)
    }
}

#[cfg(test)]
mod tests {

    use base64::Engine;
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;
    use serde_json::json;

    use super::*;

    const NOW: i64 = 1_000_000;
    const NEW_RSA: &str = "genrsa -traditional -out key 2048";
    /// Writes an `EC PARAMETERS` block before the key.
    const NEW_P256: &str = "ecparam -genkey -name prime256v1 -out key";

    /// A private `key` and its `public` half, made by another implementation.
    struct Keys(tempfile::TempDir);

    impl Keys {
        fn new(generate: &str) -> Self {
            let keys = Self(tempfile::tempdir().unwrap());
            keys.openssl(generate);
            keys.openssl("pkey -in key -pubout -out public");
            keys
        }

        fn openssl(&self, line: &str) {
            let output = trimtab_testbed::language_tool("openssl")
                .unwrap()
                .args(line.split(' '))
                .current_dir(&self.0)
                .output()
                .unwrap();
            assert!(output.status.success(), "{output:?}");
        }

        fn signing(&self, name: &str) -> Result<SigningKey> {
            SigningKey::read(&self.0.path().join(name))
        }

        fn verifying(&self, name: &str) -> Result<VerifyingKey> {
            VerifyingKey::read(&self.0.path().join(name))
        }
    }

    #[test]
    fn every_form_of_key_signs_and_verifies() {
        for generate in [NEW_RSA, NEW_P256] {
            let keys = Keys::new(generate);
            keys.openssl("pkey -in key -out pkcs8");
            keys.openssl("pkey -in key -traditional -out traditional");
            keys.openssl("req -x509 -key key -subj /CN=test -addext keyUsage=digitalSignature -out certificate");
            for name in ["key", "public"] {
                let text = std::fs::read_to_string(keys.0.path().join(name)).unwrap();
                let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
                std::fs::write(keys.0.path().join(format!("windows-{name}")), windows).unwrap();
            }
            for private in ["key", "pkcs8", "traditional", "windows-key"] {
                let token = keys.signing(private).unwrap().sign(&json!({"namespace": "a"})).unwrap();
                for public in ["public", "certificate", "windows-public"] {
                    let granted = keys.verifying(public).unwrap().namespace(&token, NOW);
                    assert_eq!(granted.as_deref(), Ok("a"), "{generate}: {private}, {public}");
                }
            }
        }
    }

    #[test]
    fn other_keys_are_refused() {
        for generate in ["ecparam -genkey -name secp384r1 -out key", "genpkey -algorithm ed25519 -out key"] {
            let keys = Keys::new(generate);
            assert!(keys.signing("key").is_err() && keys.verifying("public").is_err(), "{generate}");
        }
        assert!(Keys::new("genrsa -out key 1024").signing("key").is_err());
        let keys = Keys::new(NEW_P256);
        assert!(keys.signing("public").is_err() && keys.verifying("key").is_err());
    }

    #[test]
    fn claims_are_checked() {
        let keys = Keys::new(NEW_P256);
        let (signing, verifying) = (keys.signing("key").unwrap(), keys.verifying("public").unwrap());
        let (untimely, nameless) = (Some("it has expired, or is not valid yet"), Some("it names no namespace"));
        for (claim, value, refusal) in [
            ("exp", json!(NOW + 1), None),
            ("exp", json!(NOW), untimely),
            ("exp", json!("2000000"), untimely),
            ("exp", json!(null), untimely),
            ("nbf", json!(NOW + 60), None),
            ("nbf", json!(NOW + 61), untimely),
            ("nbf", json!("0"), untimely),
            ("iat", json!(NOW + 60), None),
            ("iat", json!(NOW + 61), untimely),
            ("aud", json!("anyone"), None),
            ("sub", json!(7), None),
            ("namespace", json!(null), nameless),
            ("namespace", json!("a/b"), nameless),
        ] {
            let mut claims = json!({"namespace": "a"});
            claims[claim] = value;
            assert_eq!(verifying.namespace(&signing.sign(&claims).unwrap(), NOW).err(), refusal, "{claims}");
        }
    }

    #[test]
    fn the_header_and_the_signature_must_fit_the_key() {
        let (keys, stranger) = (Keys::new(NEW_P256), Keys::new(NEW_P256));
        let verifying = keys.verifying("public").unwrap();
        let refusal = |signer: &Keys, header: Value| {
            let signed = [header, json!({"namespace": "a"})].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
            let (signed, SigningKey { key, algorithm }) = (signed.join("."), signer.signing("key").unwrap());
            let signature = jsonwebtoken::crypto::sign(signed.as_bytes(), &key, algorithm).unwrap();
            verifying.namespace(&format!("{signed}.{signature}"), NOW).err()
        };
        assert_eq!(refusal(&keys, json!({"alg": "ES256", "kid": "1", "custom": 1})), None);
        assert_eq!(refusal(&stranger, json!({"alg": "ES256"})), Some("its signature is wrong"));
        for algorithm in ["none", "HS256", "RS256"] {
            assert!(refusal(&keys, json!({"alg": algorithm})).is_some(), "{algorithm}");
        }
        let critical = json!({"alg": "ES256", "crit": ["custom"], "custom": 1});
        assert_eq!(refusal(&keys, critical), Some("its header does not fit the key"));
        for malformed in ["", "a.b", "a.b.c"] {
            assert_eq!(verifying.namespace(malformed, NOW), Err("?token= must be a JWT"));
        }
    }

    /// About one signature in 128 has a number with a leading zero byte, which DER omits.
    #[test]
    fn short_ecdsa_numbers_are_padded() {
        let keys = Keys::new(NEW_P256);
        let (signing, verifying) = (keys.signing("key").unwrap(), keys.verifying("public").unwrap());
        for _ in 0..1000 {
            let token = signing.sign(&json!({"namespace": "a"})).unwrap();
            assert!(verifying.namespace(&token, NOW).is_ok(), "{token}");
        }
    }
}
