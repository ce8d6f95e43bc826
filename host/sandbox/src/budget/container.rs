//! What Linux says of memory: the limit of this process's control group, and the size of a process.

use std::path::Path;
use std::{env, fs};

/// Version 1 spells "no limit" as a number near 2^63.
const UNLIMITED: u64 = 1 << 60;
const SMALLEST_SETTING: u64 = 64 << 20;

pub(super) fn memory_limit() -> Option<u64> {
    if let Some(set) = env::var_os("TRIMTAB_MEMORY_LIMIT").filter(|set| !set.is_empty()) {
        match set.to_str().and_then(|bytes| bytes.parse().ok()) {
            Some(bytes @ SMALLEST_SETTING..) => return Some(bytes),
            _ => tracing::warn!("TRIMTAB_MEMORY_LIMIT is ignored: give a number of bytes, {SMALLEST_SETTING} or more"),
        }
    }
    tightest_limit(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// A container may see its own group as the root, so each ancestor is tried.
fn tightest_limit(memberships: &str, mount: &Path) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    memberships.lines().filter_map(limit).min().filter(|limit| *limit < UNLIMITED)
}

/// Resident bytes, less those of files, which the kernel can take back.
pub(crate) fn process_size(id: u32) -> Option<u64> {
    let pages = fs::read_to_string(format!("/proc/{id}/statm")).ok()?;
    let mut pages = pages.split(' ').skip(1).map_while(|count| count.parse::<u64>().ok());
    Some(pages.next()?.saturating_sub(pages.next()?) * rustix::param::page_size() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_of_either_version_counts() {
        let (v1, v2) = ("5:cpu:/a\n4:memory:/pod/app\n0::/\n", "0::/pod/app\n");
        for (memberships, files, wanted) in [
            ("0::/\n", &[("memory.max", "1024\n")][..], Some(1024)),
            ("0::/\n", &[("memory.max", "max\n")], None),
            (v2, &[("pod/app/memory.max", "max\n"), ("pod/memory.max", "2048\n")], Some(2048)),
            (v2, &[("pod/app/memory.max", "512\n"), ("pod/memory.max", "2048\n")], Some(512)),
            (v1, &[("memory/memory.limit_in_bytes", "4096\n")], Some(4096)),
            (v1, &[("memory/pod/app/memory.limit_in_bytes", "9223372036854771712\n")], None),
            ("nonsense", &[("memory.max", "1024\n")], None),
        ] {
            let mount = tempfile::tempdir().unwrap();
            for (file, text) in files {
                fs::create_dir_all(mount.path().join(file).parent().unwrap()).unwrap();
                fs::write(mount.path().join(file), text).unwrap();
            }
            assert_eq!(tightest_limit(memberships, mount.path()), wanted, "{memberships} {files:?}");
        }
    }
}
