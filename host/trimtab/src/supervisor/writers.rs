//! Tells whether a file is open for writing. A half-written Reconciler is often valid, but lacks its field rules.

use std::collections::HashSet;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

const POLL: Duration = Duration::from_millis(200);

/// inotify sees writers of any user or container, but only after the watch is added. `/proc` shows earlier ones.
pub struct Writers {
    inotify: Option<OwnedFd>,
    /// The watches of files that have been written and not closed.
    unclosed: HashSet<i32>,
}

impl Writers {
    pub fn new() -> Self {
        Self { inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(), unclosed: HashSet::new() }
    }

    pub async fn closed(&mut self, paths: &[PathBuf]) {
        let mut told = false;
        while let Some(path) =
            paths.iter().filter(|path| path.is_file()).find(|path| self.is_unclosed(path) || has_writer(path))
        {
            if !std::mem::replace(&mut told, true) {
                tracing::info!("{} is open for writing, and is read once it is closed", path.display());
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn is_unclosed(&mut self, path: &Path) -> bool {
        let Some(inotify) = &self.inotify else { return false };
        let watch = inotify::add_watch(inotify, path, WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE);
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            match event.events() {
                ReadFlags::MODIFY => drop(self.unclosed.insert(event.wd())),
                ReadFlags::QUEUE_OVERFLOW => self.unclosed.clear(),
                _ => drop(self.unclosed.remove(&event.wd())),
            }
        }
        watch.is_ok_and(|watch| self.unclosed.contains(&watch))
    }
}

fn has_writer(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
    // The link of a descriptor that is open for writing is writable itself.
    entries("/proc".into()).flat_map(|process| entries(process.path().join("fd"))).any(|descriptor| {
        descriptor.path().read_link().is_ok_and(|target| target == path)
            && descriptor.metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
    })
}
