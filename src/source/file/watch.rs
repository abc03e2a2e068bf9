//! Watches files for changes, and avoids applying a file whose save is still in progress.
//!
//! [`watch`] starts a thread that runs a [`FileWatcher`]. An edit normally takes effect as soon as
//! its writer closes the file or renames it into place. Five delays cover the other cases:
//!
//! | Delay | Length | Purpose |
//! |---|---|---|
//! | [`WRITER_CLOSE_TIMEOUT`] | 30 s | Do not read a file that a writer still has open |
//! | [`OWN_READ_EVENT_TIMEOUT`] | 0.5 s | Find out whether a write overlapped our read |
//! | [`TRUNCATED_FILE_DELAY`] | 2 s | Do not apply an empty or half-written file |
//! | [`OBJECT_REMOVAL_DELAY`] | 0.5 s | Do not delete objects that are about to reappear |
//! | [`RESCAN_INTERVAL`] | 2 s | Find changes for which no event was sent |

use std::{
    collections::{HashMap, HashSet},
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::mpsc,
    time::{Duration, Instant},
};

use notify::{
    Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
    event::{AccessKind, AccessMode, CreateKind, ModifyKind},
};

use super::{Error, FileIndex, FileTree, Manifest, require_paths_exist, text, tree::EventTarget};
use crate::{resource::Catalog, source::UpdateSender};

/// How long a file that looks truncated must stay unchanged before it is applied.
///
/// A file looks truncated if it has just become empty, or if it was not renamed into place and its
/// text is a prefix of its previous text. A writer that truncates a file and refills it in several
/// steps leaves it in these states, and applying them would drop the rest of the configuration.
const TRUNCATED_FILE_DELAY: Duration = Duration::from_secs(2);
/// How long a change that removes configuration must stay unchanged before it is applied.
///
/// Some editors save by deleting or moving a file and creating it again, and the file's routes must
/// not disappear in between. The delay applies if a file is missing, or was rewritten in place, and
/// an object would be deleted as a result. It also applies if a file has lost lines and is being
/// rewritten repeatedly, which includes two rewrites within this same duration.
const OBJECT_REMOVAL_DELAY: Duration = Duration::from_millis(500);
/// How long after the last write to wait for the writer to close a file, before reading it anyway.
///
/// A file that is open for writing may be incomplete, but some writers never close it. Only Linux
/// reports when a file is closed, so other systems treat 50 ms without a write as the end of a
/// save.
const WRITER_CLOSE_TIMEOUT: Duration =
    Duration::from_millis(if cfg!(target_os = "linux") { 30_000 } else { 50 });
/// How long to wait, after reading a file that was written in place, for the event that our own
/// read causes.
///
/// Once that event has arrived, so has the event of any write that overlapped the read; see
/// [`FileWatcher::wait_for_own_read_event`]. Only Linux reports reads, so other systems do not
/// wait.
const OWN_READ_EVENT_TIMEOUT: Duration =
    Duration::from_millis(if cfg!(target_os = "linux") { 500 } else { 0 });
/// The shortest time between two periodic scans of all folders for changed files.
///
/// Scans are needed because network and VM file systems send no change events. The interval grows
/// if scanning would otherwise take more than 1% of the time.
const RESCAN_INTERVAL: Duration = Duration::from_secs(2);
/// The stack size of the watcher thread. The YAML parser is recursive, and unoptimised builds have
/// large stack frames.
const STACK_BYTES: usize = 16 << 20;

/// Starts a thread that watches `roots` and sends their objects to `updates`, for as long as the
/// process runs.
pub(crate) fn watch(
    roots: Vec<PathBuf>,
    catalog: Catalog,
    updates: UpdateSender,
) -> Result<(), Error> {
    require_paths_exist(&roots)?;
    let (sender, events) = mpsc::channel();
    let mask =
        EventKindMask::CORE | EventKindMask::ACCESS_CLOSE | EventKindMask::ACCESS_CLOSE_NOWRITE;
    let notifier = RecommendedWatcher::new(
        sender.clone(),
        notify::Config::default().with_event_kinds(mask),
    )
    .inspect_err(
        |error| tracing::warn!(%error, "cannot watch files; falling back to periodic scans"),
    );
    let watcher = FileWatcher {
        roots,
        catalog,
        events,
        _keeps_events_open: sender,
        notifier: notifier.ok(),
        watched_folders: HashSet::new(),
        tree: FileTree::default(),
        index: FileIndex::default(),
        files: HashMap::new(),
        next_checks: HashMap::new(),
        next_scan: Instant::now(),
    };
    let thread = std::thread::Builder::new().name("files".into()).stack_size(STACK_BYTES);
    thread.spawn(move || watcher.run(&updates)).map(drop).map_err(Error::Thread)
}

/// The state of the watcher thread.
struct FileWatcher {
    roots: Vec<PathBuf>,
    catalog: Catalog,
    events: mpsc::Receiver<notify::Result<Event>>,
    /// Keeps the `events` channel connected even if there is no `notifier`.
    _keeps_events_open: mpsc::Sender<notify::Result<Event>>,
    /// `None` if the operating system's file notifications are unavailable.
    notifier: Option<RecommendedWatcher>,
    /// The real paths of the folders that `notifier` watches.
    watched_folders: HashSet<PathBuf>,
    tree: FileTree,
    index: FileIndex,
    files: HashMap<PathBuf, FileState>,
    /// When to check each file next.
    next_checks: HashMap<PathBuf, Instant>,
    next_scan: Instant,
}

/// What the watcher knows about recent writes to one file.
#[derive(Default)]
struct FileState {
    /// The version that was last applied, or reported as unreadable.
    processed_version: Option<FileVersion>,
    /// A version that looks like an incomplete save (`None` for a missing file), and when it was
    /// first seen.
    pending_version: Option<(Option<FileVersion>, Instant)>,
    /// When a writer that has not closed the file last wrote to it.
    last_unclosed_write: Option<Instant>,
    /// Whether the file was written to directly, as opposed to being renamed into place.
    was_written_in_place: bool,
    /// How many writers have closed the file since it was last processed.
    close_count: u32,
    /// When the file was last processed, if that version had been written in place.
    rewritten_at: Option<Instant>,
}

/// The file metadata from which a change is detected without reading the file.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    inode: u64,
    size: u64,
    /// The inode's change time (ctime), in seconds and nanoseconds.
    ctime: (i64, i64),
}

impl FileVersion {
    fn of(path: &Path) -> io::Result<Self> {
        let version = |it: Metadata| Self {
            inode: it.ino(),
            size: it.len(),
            ctime: (it.ctime(), it.ctime_nsec()),
        };
        path.metadata().map(version)
    }
}

impl FileWatcher {
    fn run(mut self, updates: &UpdateSender) {
        let mut reported = None;
        loop {
            if self.next_scan <= Instant::now() {
                self.scan();
            }
            let now = Instant::now();
            let mut due: Vec<_> =
                self.next_checks.extract_if(|_, at| *at <= now).map(|(path, _)| path).collect();
            // Check missing files last, because their objects may have moved to another file.
            due.sort_by_cached_key(|path| !path.exists());
            due.iter().for_each(|path| self.check_file(path));

            // The first update waits for files that are being written.
            if reported.is_some() || self.next_checks.is_empty() {
                let update = self.index.take_update(&self.tree.problems);
                if !update.objects.is_empty() || reported.as_ref() != Some(&update.source_status) {
                    reported = Some(update.source_status.clone());
                    updates.send_with_status(update.objects, update.source_status);
                }
            }

            let wake_at =
                self.next_checks.values().fold(self.next_scan, |soonest, at| soonest.min(*at));
            let first = self.events.recv_timeout(wake_at.saturating_duration_since(Instant::now()));
            let events: Vec<_> = first.into_iter().chain(self.events.try_iter()).collect();
            events.into_iter().for_each(|event| self.handle_event(event));
        }
    }

    /// Lists all folders again, and schedules a check of each new, changed or deleted file.
    fn scan(&mut self) {
        let started = Instant::now();
        // A file can appear in a new folder before that folder is watched. So the scan is repeated
        // until it finds no new folder.
        loop {
            self.tree = FileTree::scan(&self.roots);
            if !self.update_watches() {
                break;
            }
        }
        let is_changed = |path: &&PathBuf| {
            self.files
                .get(*path)
                .is_none_or(|it| it.processed_version != FileVersion::of(path).ok())
        };
        let gone = self.files.keys().filter(|path| self.tree.real_path(path).is_none());
        let stale: Vec<_> = self.tree.files().filter(is_changed).chain(gone).cloned().collect();
        self.next_checks.extend(stale.into_iter().map(|path| (path, started)));
        self.next_scan = Instant::now() + RESCAN_INTERVAL.max(started.elapsed() * 100);
    }

    /// Updates the set of watched folders to match the tree. Returns whether a folder was added.
    fn update_watches(&mut self) -> bool {
        let Some(notifier) = &mut self.notifier else { return false };
        let folders = self.tree.folders_to_watch();
        for folder in self.watched_folders.difference(&folders) {
            let _already_gone = notifier.unwatch(folder);
        }
        let new: Vec<_> = folders.difference(&self.watched_folders).collect();
        for folder in &new {
            if let Err(error) = notifier.watch(folder, RecursiveMode::NonRecursive) {
                tracing::warn!(folder = %folder.display(), %error, "cannot watch this folder; falling back to periodic scans");
            }
        }
        let is_any_new = !new.is_empty();
        self.watched_folders = folders;
        is_any_new
    }

    /// Schedules the file check or the scan that a file system event calls for.
    fn handle_event(&mut self, event: notify::Result<Event>) {
        let now = Instant::now();
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            // Events were lost. One may have been a writer's close, so stop waiting for those.
            self.files.values_mut().for_each(|state| state.last_unclosed_write = None);
            self.next_scan = now;
            return;
        };
        if event.kind == EventKind::Access(AccessKind::Close(AccessMode::Read)) {
            return;
        }
        for real in &event.paths {
            if matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))) {
                // If another folder is created at this path, it will need a new watch.
                self.watched_folders.remove(real);
            }
            match self.tree.classify_event(real) {
                EventTarget::Nothing => {}
                EventTarget::Tree => self.next_scan = now,
                EventTarget::File(path) => {
                    self.files.entry(path.clone()).or_default().record_event(event.kind, real, now);
                    self.next_checks.insert(path, now);
                }
            }
        }
    }

    /// Reads a file and applies it to the index. If its save may still be in progress, this
    /// schedules another check instead.
    fn check_file(&mut self, path: &Path) {
        let state = self.files.entry(path.into()).or_default();
        if let Some(until) = state
            .last_unclosed_write
            .map(|since| since + WRITER_CLOSE_TIMEOUT)
            .filter(|it| *it > Instant::now())
        {
            self.next_checks.insert(path.into(), until);
            return;
        }
        let version = FileVersion::of(path).ok().filter(|_| self.tree.real_path(path).is_some());
        let Some(version) = version else { return self.check_missing_file(path) };
        let was_renamed = !state.was_written_in_place
            && state.processed_version.is_some_and(|it| it.inode != version.inode);
        let is_in_place = state.was_written_in_place;
        // If several writers follow each other quickly, the close event that was received may be
        // from an earlier writer, while a later one is still writing.
        let mut is_rewritten_often = state.close_count > 1
            || state.rewritten_at.is_some_and(|at| at.elapsed() < OBJECT_REMOVAL_DELAY);

        let text = File::open(path).and_then(text::read);
        is_rewritten_often |= is_in_place && !self.wait_for_own_read_event(path);
        // If the file changed while it was being read, discard the text and read it again.
        if self.next_checks.contains_key(path) || FileVersion::of(path).ok() != Some(version) {
            self.next_checks.insert(path.into(), Instant::now());
            return;
        }
        let earlier = self.index.manifest(path);
        match Manifest::parse(path, text, &self.catalog, earlier) {
            Err(failure) => self.index.mark_unreadable(path, failure),
            Ok(manifest) => {
                let wait = match earlier.map(|earlier| &earlier.text) {
                    _ if manifest.text.is_empty() && was_recently_modified(path) => {
                        TRUNCATED_FILE_DELAY
                    }
                    _ if was_renamed => Duration::ZERO,
                    Some(previous)
                        if *previous != manifest.text && previous.starts_with(&manifest.text) =>
                    {
                        TRUNCATED_FILE_DELAY
                    }
                    Some(previous)
                        if is_rewritten_often
                            && manifest.text.lines().count() < previous.lines().count() =>
                    {
                        OBJECT_REMOVAL_DELAY
                    }
                    _ if self.index.would_remove_objects(path, Some(&manifest)) => {
                        OBJECT_REMOVAL_DELAY
                    }
                    _ => Duration::ZERO,
                };
                if !self.is_stable_for(path, Some(version), wait) {
                    return;
                }
                self.index.set_file(path, Some(manifest));
            }
        }
        let rewritten_at = is_in_place.then(Instant::now);
        self.files.insert(
            path.into(),
            FileState { processed_version: Some(version), rewritten_at, ..FileState::default() },
        );
    }

    /// Removes the objects of a file that no longer exists, once it has been missing long enough.
    fn check_missing_file(&mut self, path: &Path) {
        // Only a scan can tell a deleted file from a symlink that has lost its target.
        if self.tree.real_path(path).is_some() && path.ancestors().any(Path::is_symlink) {
            self.next_scan = Instant::now();
        }
        // A file behind a broken symlink, or in a folder that cannot be listed, may still exist.
        let is_unknown = self.tree.problems.iter().any(|it| path.starts_with(&*it.origin.file));
        let wait = if self.index.would_remove_objects(path, None) {
            OBJECT_REMOVAL_DELAY
        } else {
            Duration::ZERO
        };
        if !is_unknown && self.is_stable_for(path, None, wait) {
            self.index.set_file(path, None);
            self.files.remove(path);
        }
    }

    /// Whether the file has stayed at `version` for `wait`. If not, this schedules another check
    /// for when `wait` ends.
    fn is_stable_for(&mut self, path: &Path, version: Option<FileVersion>, wait: Duration) -> bool {
        let (now, state) = (Instant::now(), self.files.entry(path.into()).or_default());
        let since = state
            .pending_version
            .filter(|(pending, _)| *pending == version)
            .map_or(now, |(_, since)| since);
        state.pending_version = Some((version, since));
        self.next_checks.extend((since + wait > now).then(|| (path.into(), since + wait)));
        since + wait <= now
    }

    /// Handles events until the one that our own read of `path` caused has arrived.
    ///
    /// Another writer may have started before the read, with its event not yet delivered. Events
    /// arrive in order, so that writer's event comes before the event of our read. Returns `false`
    /// on a timeout, and always `true` on systems that do not report reads.
    fn wait_for_own_read_event(&mut self, path: &Path) -> bool {
        let real = self.tree.real_path(path).cloned();
        let deadline = Instant::now() + OWN_READ_EVENT_TIMEOUT;
        while let Ok(event) =
            self.events.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            let is_own_read = event.as_ref().is_ok_and(|it| {
                it.kind == EventKind::Access(AccessKind::Close(AccessMode::Read))
                    && it.paths.first() == real.as_ref()
            });
            self.handle_event(event);
            if is_own_read {
                return true;
            }
        }
        OWN_READ_EVENT_TIMEOUT.is_zero()
    }
}

impl FileState {
    fn record_event(&mut self, event: EventKind, real: &Path, now: Instant) {
        // A new hard link is created without being opened, and so is never closed.
        let is_new_file = || real.symlink_metadata().is_ok_and(|it| it.nlink() == 1);
        match event {
            EventKind::Create(CreateKind::File) if !is_new_file() => {}
            EventKind::Create(CreateKind::File) | EventKind::Modify(ModifyKind::Data(_)) => {
                (self.last_unclosed_write, self.was_written_in_place) = (Some(now), true);
            }
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => {
                (self.last_unclosed_write, self.close_count) =
                    (None, self.close_count.saturating_add(1));
            }
            EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) => {
                (self.last_unclosed_write, self.was_written_in_place) = (None, false);
            }
            _ => {}
        }
    }
}

/// Whether a file was modified so recently that its writer may not have finished.
fn was_recently_modified(path: &Path) -> bool {
    let age = path.metadata().and_then(|metadata| metadata.modified()).map(|at| at.elapsed());
    !matches!(age, Ok(Ok(age)) if age > TRUNCATED_FILE_DELAY)
}
