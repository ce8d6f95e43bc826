//! Lets `jsonwebtoken` use ring, as TLS does. Its built-in providers would each add a second cryptography library.

use jsonwebtoken::crypto::{CryptoProvider, JwtSigner, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::{self, ErrorKind};
use jsonwebtoken::signature::{Error, Signer, Verifier};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey};
use ring::signature::{ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use rustls::SignatureScheme::{ECDSA_NISTP256_SHA256, RSA_PKCS1_SHA256};
use rustls::pki_types::PrivateKeyDer;
use spki::der::Decode;
use spki::der::asn1::UintRef;
use trimtab_plugins::cryptography;

static PROVIDER: CryptoProvider =
    CryptoProvider { signer_factory: signer, verifier_factory: verifier, key_utils: KeyUtils::new_unimplemented() };

/// Must run before a token is signed or verified. Later calls do nothing.
pub fn install() {
    let _ = PROVIDER.install_default();
}

fn signer(algorithm: &Algorithm, key: &EncodingKey) -> errors::Result<Box<dyn JwtSigner>> {
    let signer = RingSigner::load(key.as_bytes()).filter(|signer| signer.algorithm == *algorithm);
    Ok(Box::new(signer.ok_or(ErrorKind::InvalidKeyFormat)?))
}

fn verifier(algorithm: &Algorithm, key: &DecodingKey) -> errors::Result<Box<dyn JwtVerifier>> {
    let bytes = key.try_get_as_bytes()?.to_vec();
    let key = match algorithm {
        Algorithm::RS256 => UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, bytes),
        Algorithm::ES256 => UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, bytes),
        _ => return Err(ErrorKind::InvalidAlgorithm.into()),
    };
    Ok(Box::new(RingVerifier { algorithm: *algorithm, key }))
}

pub struct RingSigner {
    pub algorithm: Algorithm,
    key: Box<dyn rustls::sign::Signer>,
}

impl RingSigner {
    /// Loads the key through rustls, since ring alone does not read SEC1.
    pub fn load(der: &[u8]) -> Option<Self> {
        let key = cryptography().key_provider.load_private_key(PrivateKeyDer::try_from(der).ok()?.clone_key()).ok()?;
        let key = key.choose_scheme(&[RSA_PKCS1_SHA256, ECDSA_NISTP256_SHA256])?;
        let algorithm = if key.scheme() == RSA_PKCS1_SHA256 { Algorithm::RS256 } else { Algorithm::ES256 };
        Some(Self { algorithm, key })
    }
}

impl Signer<Vec<u8>> for RingSigner {
    fn try_sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature = self.key.sign(message).map_err(Error::from_source)?;
        if self.algorithm == Algorithm::RS256 {
            return Ok(signature);
        }
        // rustls returns the two numbers of an ECDSA signature in DER. A JWT has them side by side, in 32 bytes each.
        let numbers = <[UintRef; 2]>::from_der(&signature).map_err(|_| Error::new())?;
        let padded = |number: &[u8]| [&[0; 32], number].concat().split_off(number.len());
        Ok(numbers.map(|number| padded(number.as_bytes())).concat())
    }
}

impl JwtSigner for RingSigner {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}

struct RingVerifier {
    algorithm: Algorithm,
    key: UnparsedPublicKey<Vec<u8>>,
}

impl Verifier<Vec<u8>> for RingVerifier {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), Error> {
        self.key.verify(message, signature).map_err(|_| Error::new())
    }
}

impl JwtVerifier for RingVerifier {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}
