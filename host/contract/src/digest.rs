//! The digests that name modules.

use sha2::{Digest, Sha256};

/// `sha256:` and the hex digits.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

pub fn is_digest(text: &str) -> bool {
    let is_hex = |digits: &str| digits.len() == 64 && digits.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
    text.strip_prefix("sha256:").is_some_and(is_hex)
}
