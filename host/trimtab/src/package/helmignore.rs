//! What `helm package` would leave out of a chart, such as a file of private values, is not published either.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glob::{MatchOptions, Pattern};
use trimtab_plugins::read_module;

const FILE: &str = ".helmignore";

pub struct HelmIgnore {
    folder: PathBuf,
    rules: Vec<Rule>,
}

struct Rule {
    pattern: Pattern,
    /// It is for the whole path, and not for the last name in it.
    is_anchored: bool,
    is_for_folders: bool,
}

impl HelmIgnore {
    pub fn of(folder: &Path) -> Result<Self> {
        let file = folder.join(FILE);
        let bytes = if file.exists() { read_module(&file).context(FILE)? } else { Vec::new() };
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let rules = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
            ensure!(!line.starts_with('!'), "{FILE}: `!` is not supported; name the archive from `helm package`");
            let path = line.trim_end_matches('/');
            let pattern = Pattern::new(&path.trim_start_matches('/').replace("[^", "[!"));
            let pattern = pattern.with_context(|| format!("{FILE}: {line}"))?;
            Ok(Rule { pattern, is_anchored: path.contains('/'), is_for_folders: line.ends_with('/') })
        });
        Ok(Self { folder: folder.into(), rules: rules.collect::<Result<_>>()? })
    }

    pub fn covers(&self, name: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches = |rule: &Rule, path: &Path| {
            let part = if rule.is_anchored { path } else { Path::new(path.file_name().unwrap_or_default()) };
            rule.pattern.matches_path_with(part, options) && (!rule.is_for_folders || self.folder.join(path).is_dir())
        };
        let mut paths = name.ancestors().filter(|path| !path.as_os_str().is_empty());
        paths.any(|path| self.rules.iter().any(|rule| matches(rule, path)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_names_paths_and_what_is_under_a_folder() {
        let chart = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(chart.path().join("a/ci")).unwrap();
        std::fs::write(chart.path().join(FILE), "\u{feff}*.env\r\n# c\n\n/top\nci/\nfiles/[a-c]*\n").unwrap();
        let ignored = HelmIgnore::of(chart.path()).unwrap();
        for name in [".env", "a/b.env", "top", "top/a", "a/ci/x", "files/b1"] {
            assert!(ignored.covers(name.as_ref()), "{name}");
        }
        for name in ["env", "a/top", "ci", "files/d", "a/files/b"] {
            assert!(!ignored.covers(name.as_ref()), "{name}");
        }
    }
}
