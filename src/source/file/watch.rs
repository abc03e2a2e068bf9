//! Follows files as they change, without believing one that is caught in mid-write.
//!
//! An edit counts as soon as its writer closes the file or renames it into place. Only what looks
//! like an unfinished save has to last a while first: a file that is missing, empty or cut short.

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

use super::{Error, Library, Manifest, Tree, require_all, text, tree::Touch};
use crate::{resource::Catalog, source::Feed};

/// How long a file must stay empty, or stay a beginning of what it was.
const CUT_SHORT_WAIT: Duration = Duration::from_secs(2);
/// How long a file must stay missing, or lack an object after a write in place.
const LOSS_WAIT: Duration = Duration::from_millis(500);
/// How long to wait for a silent writer to close. Only Linux tells when one does.
const WRITER_WAIT: Duration =
    Duration::from_millis(if cfg!(target_os = "linux") { 30_000 } else { 50 });
/// How long to wait for the event of our own read, which too only Linux sends.
const ECHO_WAIT: Duration = Duration::from_millis(if cfg!(target_os = "linux") { 500 } else { 0 });
/// Network and VM file systems send no events, so the tree is also scanned, at most this often.
const SCAN_INTERVAL: Duration = Duration::from_secs(2);
/// The parser recurses, and unoptimised builds have large frames.
const STACK_BYTES: usize = 16 << 20;

/// Supplies `feed` from a thread of its own, for as long as the process runs.
pub(crate) fn watch(roots: Vec<PathBuf>, catalog: Catalog, feed: Feed) -> Result<(), Error> {
    require_all(&roots)?;
    let (sender, events) = mpsc::channel();
    let mask =
        EventKindMask::CORE | EventKindMask::ACCESS_CLOSE | EventKindMask::ACCESS_CLOSE_NOWRITE;
    let notifier =
        RecommendedWatcher::new(sender.clone(), notify::Config::default().with_event_kinds(mask))
            .inspect_err(
                |error| tracing::warn!(%error, "cannot watch files; changes are found by scanning"),
            );
    let follower = Follower {
        roots,
        catalog,
        events,
        _keeps_events_open: sender,
        notifier: notifier.ok(),
        watched: HashSet::new(),
        tree: Tree::default(),
        library: Library::default(),
        files: HashMap::new(),
        due: HashMap::new(),
        next_scan: Instant::now(),
    };
    let thread = std::thread::Builder::new().name("files".into()).stack_size(STACK_BYTES);
    thread.spawn(move || follower.run(&feed)).map(drop).map_err(Error::Thread)
}

struct Follower {
    roots: Vec<PathBuf>,
    catalog: Catalog,
    events: mpsc::Receiver<notify::Result<Event>>,
    _keeps_events_open: mpsc::Sender<notify::Result<Event>>,
    notifier: Option<RecommendedWatcher>,
    watched: HashSet<PathBuf>,
    tree: Tree,
    library: Library,
    files: HashMap<PathBuf, State>,
    /// When to look at each file again.
    due: HashMap<PathBuf, Instant>,
    next_scan: Instant,
}

#[derive(Default)]
struct State {
    /// The version that was last acted on.
    seen: Option<Stamp>,
    /// A version that looks unfinished (`None` for a missing file), and since when.
    doubted: Option<(Option<Stamp>, Instant)>,
    /// When a writer that has not closed the file last wrote to it.
    open_since: Option<Instant>,
    was_written_in_place: bool,
    /// How many writers have closed it since it was last acted on.
    closes: u32,
    /// When a version that was written in place was last acted on.
    rewritten_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> io::Result<Self> {
        let stamp = |it: Metadata| Self {
            inode: it.ino(),
            size: it.len(),
            changed: (it.ctime(), it.ctime_nsec()),
        };
        path.metadata().map(stamp)
    }
}

impl Follower {
    fn run(mut self, feed: &Feed) {
        let mut reported = None;
        loop {
            if self.next_scan <= Instant::now() {
                self.scan();
            }
            let now = Instant::now();
            let mut due: Vec<_> =
                self.due.extract_if(|_, at| *at <= now).map(|(path, _)| path).collect();
            // Missing files go last: their objects may have moved to one of the others.
            due.sort_by_cached_key(|path| !path.exists());
            due.iter().for_each(|path| self.examine(path));

            // The first update waits for files that are being written.
            if reported.is_some() || self.due.is_empty() {
                let update = self.library.take_update(&self.tree.problems);
                if !update.objects.is_empty() || reported.as_ref() != Some(&update.survey) {
                    reported = Some(update.survey.clone());
                    feed.put(update.objects, update.survey);
                }
            }

            let wake_at = self.due.values().fold(self.next_scan, |soonest, at| soonest.min(*at));
            let first = self.events.recv_timeout(wake_at.saturating_duration_since(Instant::now()));
            let events: Vec<_> = first.into_iter().chain(self.events.try_iter()).collect();
            events.into_iter().for_each(|event| self.note(event));
        }
    }

    fn scan(&mut self) {
        let started = Instant::now();
        // A file can arrive in a new folder before that is watched, so such a scan is repeated.
        loop {
            self.tree = Tree::scan(&self.roots);
            if !self.rewatch() {
                break;
            }
        }
        let is_changed = |path: &&PathBuf| {
            self.files.get(*path).is_none_or(|it| it.seen != Stamp::of(path).ok())
        };
        let gone = self.files.keys().filter(|path| self.tree.real_path(path).is_none());
        let stale: Vec<_> = self.tree.files().filter(is_changed).chain(gone).cloned().collect();
        self.due.extend(stale.into_iter().map(|path| (path, started)));
        self.next_scan = Instant::now() + SCAN_INTERVAL.max(started.elapsed() * 100);
    }

    /// Returns whether any folder is newly watched.
    fn rewatch(&mut self) -> bool {
        let Some(notifier) = &mut self.notifier else { return false };
        let places = self.tree.places();
        for place in self.watched.difference(&places) {
            let _already_gone = notifier.unwatch(place);
        }
        let new: Vec<_> = places.difference(&self.watched).collect();
        for place in &new {
            if let Err(error) = notifier.watch(place, RecursiveMode::NonRecursive) {
                tracing::warn!(folder = %place.display(), %error, "cannot watch; changes are found by scanning");
            }
        }
        let is_any_new = !new.is_empty();
        self.watched = places;
        is_any_new
    }

    fn note(&mut self, event: notify::Result<Event>) {
        let now = Instant::now();
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            // Events were lost, and among them perhaps that a writer closed.
            self.files.values_mut().for_each(|state| state.open_since = None);
            self.next_scan = now;
            return;
        };
        if event.kind == EventKind::Access(AccessKind::Close(AccessMode::Read)) {
            return;
        }
        for real in &event.paths {
            if matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))) {
                // A folder that takes this one's place needs a watch of its own.
                self.watched.remove(real);
            }
            match self.tree.touch(real) {
                Touch::Nothing => {}
                Touch::Tree => self.next_scan = now,
                Touch::File(path) => {
                    self.files.entry(path.clone()).or_default().note(event.kind, real, now);
                    self.due.insert(path, now);
                }
            }
        }
    }

    fn examine(&mut self, path: &Path) {
        let state = self.files.entry(path.into()).or_default();
        if let Some(until) =
            state.open_since.map(|since| since + WRITER_WAIT).filter(|it| *it > Instant::now())
        {
            self.due.insert(path.into(), until);
            return;
        }
        let stamp = Stamp::of(path).ok().filter(|_| self.tree.real_path(path).is_some());
        let Some(stamp) = stamp else { return self.examine_missing(path) };
        let was_renamed =
            !state.was_written_in_place && state.seen.is_some_and(|it| it.inode != stamp.inode);
        let is_in_place = state.was_written_in_place;
        // Among writers in quick succession, the close that was seen may be an earlier one's.
        let mut is_busy =
            state.closes > 1 || state.rewritten_at.is_some_and(|at| at.elapsed() < LOSS_WAIT);

        let text = File::open(path).and_then(text::read);
        is_busy |= is_in_place && !self.catch_up(path);
        if self.due.contains_key(path) || Stamp::of(path).ok() != Some(stamp) {
            self.due.insert(path.into(), Instant::now());
            return;
        }
        let earlier = self.library.manifest(path);
        match Manifest::parse(path, text, &self.catalog, earlier) {
            Err(unread) => self.library.put_unreadable(path, unread),
            Ok(manifest) => {
                let wait = match earlier.map(|earlier| &earlier.text) {
                    _ if manifest.text.is_empty() && is_recent(path) => CUT_SHORT_WAIT,
                    _ if was_renamed => Duration::ZERO,
                    Some(whole) if *whole != manifest.text && whole.starts_with(&manifest.text) => {
                        CUT_SHORT_WAIT
                    }
                    Some(whole)
                        if is_busy && manifest.text.lines().count() < whole.lines().count() =>
                    {
                        LOSS_WAIT
                    }
                    _ if self.library.would_lose(path, Some(&manifest)) => LOSS_WAIT,
                    _ => Duration::ZERO,
                };
                if !self.has_lasted(path, Some(stamp), wait) {
                    return;
                }
                self.library.put(path, Some(manifest));
            }
        }
        let rewritten_at = is_in_place.then(Instant::now);
        self.files
            .insert(path.into(), State { seen: Some(stamp), rewritten_at, ..State::default() });
    }

    fn examine_missing(&mut self, path: &Path) {
        // Only a scan tells whether a link has lost its target.
        if self.tree.real_path(path).is_some() && path.ancestors().any(Path::is_symlink) {
            self.next_scan = Instant::now();
        }
        // What lies behind such a link, or in a folder that cannot be listed, is not known to be gone.
        let is_unknown = self.tree.problems.iter().any(|it| path.starts_with(&*it.origin.file));
        let wait = if self.library.would_lose(path, None) { LOSS_WAIT } else { Duration::ZERO };
        if !is_unknown && self.has_lasted(path, None, wait) {
            self.library.put(path, None);
            self.files.remove(path);
        }
    }

    /// Whether the file has been like this for `wait`. If not, it is looked at again then.
    fn has_lasted(&mut self, path: &Path, stamp: Option<Stamp>, wait: Duration) -> bool {
        let (now, state) = (Instant::now(), self.files.entry(path.into()).or_default());
        let since =
            state.doubted.filter(|(doubted, _)| *doubted == stamp).map_or(now, |(_, since)| since);
        state.doubted = Some((stamp, since));
        self.due.extend((since + wait > now).then(|| (path.into(), since + wait)));
        since + wait <= now
    }

    /// The next writer may have begun before the file was read, with its event still on the way.
    /// Events come in order, so once that of our own read is here, so is any such.
    /// Returns whether it came in time, where one is sent at all.
    fn catch_up(&mut self, path: &Path) -> bool {
        let real = self.tree.real_path(path).cloned();
        let deadline = Instant::now() + ECHO_WAIT;
        while let Ok(event) =
            self.events.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            let is_echo = event.as_ref().is_ok_and(|it| {
                it.kind == EventKind::Access(AccessKind::Close(AccessMode::Read))
                    && it.paths.first() == real.as_ref()
            });
            self.note(event);
            if is_echo {
                return true;
            }
        }
        ECHO_WAIT.is_zero()
    }
}

impl State {
    fn note(&mut self, event: EventKind, real: &Path, now: Instant) {
        // A new hard link is created without being opened, and so is never closed.
        let is_new_file = || real.symlink_metadata().is_ok_and(|it| it.nlink() == 1);
        match event {
            EventKind::Create(CreateKind::File) if !is_new_file() => {}
            EventKind::Create(CreateKind::File) | EventKind::Modify(ModifyKind::Data(_)) => {
                (self.open_since, self.was_written_in_place) = (Some(now), true);
            }
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => {
                (self.open_since, self.closes) = (None, self.closes.saturating_add(1));
            }
            EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) => {
                (self.open_since, self.was_written_in_place) = (None, false);
            }
            _ => {}
        }
    }
}

/// Whether a file was changed so lately that its writer may still be at work.
fn is_recent(path: &Path) -> bool {
    let age = path.metadata().and_then(|metadata| metadata.modified()).map(|at| at.elapsed());
    !matches!(age, Ok(Ok(age)) if age > CUT_SHORT_WAIT)
}
