//! A bearer token in a file. kube would send the white space around it too, which no header can hold.

use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::HeaderValue;
use parking_lot::Mutex;

/// The kubelet renews a pod's token minutes before it expires.
const FRESH: Duration = Duration::from_secs(50);
const MAX_BYTES: u64 = 1 << 20;

pub(crate) struct TokenFile {
    path: PathBuf,
    last: Mutex<(HeaderValue, Instant)>,
}

impl TokenFile {
    pub fn open(path: PathBuf) -> Result<Self> {
        let header = read(&path).with_context(|| format!("cannot use the token file {}", path.display()))?;
        Ok(Self { path, last: Mutex::new((header, Instant::now())) })
    }

    pub fn authorization(&self) -> HeaderValue {
        if self.last.lock().1.elapsed() > FRESH {
            self.reload();
        }
        self.last.lock().0.clone()
    }

    /// As with kubectl, the last token stays in use while the file has none.
    pub fn reload(&self) {
        let (header, mut last) = (read(&self.path), self.last.lock());
        *last = (header.unwrap_or_else(|_| last.0.clone()), Instant::now());
    }
}

fn read(path: &std::path::Path) -> Result<HeaderValue> {
    let mut text = String::new();
    std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= MAX_BYTES, "it is larger than {}Mi", MAX_BYTES >> 20);
    ensure!(!text.trim().is_empty(), "it is empty");
    let mut header = HeaderValue::try_from(format!("Bearer {}", text.trim())).context("it holds more than a token")?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewed_token_is_taken_up_and_a_missing_one_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("token");
        std::fs::write(&path, "old\n").unwrap();
        let file = TokenFile::open(path.clone()).unwrap();
        std::fs::write(&path, "new\n").unwrap();
        file.last.lock().1 -= FRESH * 2;
        assert_eq!(file.authorization(), "Bearer new");
        std::fs::remove_file(path).unwrap();
        file.reload();
        assert_eq!(file.authorization(), "Bearer new");
    }
}
