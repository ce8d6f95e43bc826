//! `registry/repository[:tag][@sha256:…]`

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use trimtab_contract::is_digest;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OciReference {
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

impl OciReference {
    /// The digest or tag by which its manifest is fetched.
    pub fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }

    pub fn at(&self, digest: &str) -> Self {
        Self { digest: Some(digest.to_owned()), ..self.clone() }
    }
}

impl FromStr for OciReference {
    type Err = anyhow::Error;

    /// The registry is required, so that a typo never fetches code from a default one.
    fn from_str(text: &str) -> Result<Self> {
        let name = text.strip_prefix("oci://").unwrap_or(text);
        let (name, digest) = name.split_once('@').map_or((name, None), |(name, digest)| (name, Some(digest)));
        let is_host = |host: &str| {
            (host.contains(['.', ':']) || host == "localhost")
                && host.chars().all(|c| c.is_ascii_alphanumeric() || ".:-[]".contains(c))
        };
        let split = name.split_once('/').filter(|(host, _)| is_host(host) && text.len() <= 512);
        let (registry, path) = split.context("it must look like registry.example.com/team/plugin:1.0")?;
        let (repository, tag) = path.split_once(':').map_or((path, None), |(repository, tag)| (repository, Some(tag)));

        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        ensure!(
            repository.split('/').all(is_word) && !repository.contains(char::is_uppercase),
            "`{repository}` is not the name of a repository"
        );
        ensure!(tag.is_none_or(|tag| is_word(tag) && tag.len() <= 128), "`{}` is not a tag", tag.unwrap_or_default());
        ensure!(digest.is_none_or(is_digest), "a digest is sha256: and 64 hexadecimal digits");
        Ok(Self {
            registry: registry.into(),
            repository: repository.into(),
            tag: tag.map(Into::into),
            digest: digest.map(Into::into),
        })
    }
}

impl fmt::Display for OciReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_prints_as_it_was_read_and_cannot_bend_a_url() {
        let pinned = format!("example.com/a:1@sha256:{}", "0".repeat(64));
        for text in ["localhost/a", "[::1]:5000/a/b-c:V1.0", &pinned] {
            assert_eq!(text.parse::<OciReference>().unwrap().to_string(), text);
        }
        for text in [
            "plugin",
            "team/plugin",
            "example.com/../a",
            "example.com/a?b",
            "example.com/a:b/c",
            "a@example.com/b",
            "example.com/a@sha256:0",
            "https://example.com/a",
        ] {
            assert!(text.parse::<OciReference>().is_err(), "{text}");
        }
    }
}
