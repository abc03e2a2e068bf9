//! The [`FileIndex`] holds the objects of all files, and picks one definition for each key.
//!
//! It keeps the last good objects of a file that becomes unreadable, and reports objects that are
//! defined more than once.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::manifest::{Manifest, UnreadableFile};
use crate::{
    resource::{CreationOrder, Entry, Key, Problem, Severity},
    shrink,
    source::{SourceStatus, SourceUpdate},
};

#[derive(Default)]
pub(super) struct FileIndex {
    files: HashMap<PathBuf, IndexedFile>,
    /// Every definition of each key.
    definitions: HashMap<Key, Vec<Arc<Entry>>>,
    /// The keys whose definitions have changed since the last [`Self::take_update`].
    changed_keys: BTreeSet<Key>,
    ignored_kinds: BTreeMap<String, u64>,
    unreadable: BTreeMap<PathBuf, UnreadableFile>,
    /// For each file, the errors of documents that cannot be identified as an object.
    unidentified_documents: BTreeMap<PathBuf, Vec<Problem>>,
    duplicates: BTreeMap<Key, Problem>,
    is_synced: bool,
}

struct IndexedFile {
    manifest: Manifest,
    /// The manifest's objects. While the file has a document that cannot be identified, this also
    /// holds the objects that have disappeared from the file.
    entries: Vec<Arc<Entry>>,
}

impl FileIndex {
    pub fn manifest(&self, path: &Path) -> Option<&Manifest> {
        self.files.get(path).map(|file| &file.manifest)
    }

    /// Whether replacing the file at `path` with `manifest` would remove an object that no other
    /// file defines. `None` stands for deleting the file.
    pub fn would_remove_objects(&self, path: &Path, manifest: Option<&Manifest>) -> bool {
        let staying: HashSet<_> =
            manifest.iter().flat_map(|it| it.entries()).map(|it| &it.key).collect();
        let mut held = self.files.get(path).into_iter().flat_map(|file| &file.entries);
        held.any(|entry| {
            let is_elsewhere = |other: &Arc<Entry>| other.origin.file != entry.origin.file;
            !staying.contains(&entry.key) && !self.definitions[&entry.key].iter().any(is_elsewhere)
        })
    }

    /// Records that a file cannot be read or parsed. Its last good objects stay in the index.
    pub fn mark_unreadable(&mut self, path: &Path, failure: UnreadableFile) {
        self.unreadable.insert(path.into(), failure);
    }

    /// Replaces a file's objects. `None` stands for a file that is gone.
    pub fn set_file(&mut self, path: &Path, manifest: Option<Manifest>) {
        self.unreadable.remove(path);
        self.unidentified_documents.remove(path);
        let mut before = Vec::new();
        if let Some(file) = self.files.remove(path) {
            self.count_ignored_kinds(&file.manifest, -1);
            before = file.entries;
        }
        let mut after: Vec<_> = manifest.iter().flat_map(Manifest::entries).cloned().collect();
        let problems: Vec<_> = manifest.iter().flat_map(Manifest::problems).cloned().collect();
        if !problems.is_empty() {
            // A document that cannot be identified may be a broken edit of an object that has
            // disappeared from the file, so those objects are kept.
            let present: HashSet<_> = after.iter().map(|entry| entry.key.clone()).collect();
            after.extend(before.iter().filter(|entry| !present.contains(&entry.key)).cloned());
            self.unidentified_documents.insert(path.into(), problems);
        }

        self.replace_definitions(&before, &after);
        if let Some(manifest) = manifest {
            self.count_ignored_kinds(&manifest, 1);
            self.files.insert(path.into(), IndexedFile { manifest, entries: after });
        }
    }

    /// Replaces the definitions `before` with `after`. They are compared by pointer, because an
    /// unchanged document keeps its `Arc` when its file is parsed again.
    fn replace_definitions(&mut self, before: &[Arc<Entry>], after: &[Arc<Entry>]) {
        let addresses =
            |entries: &[Arc<Entry>]| entries.iter().map(Arc::as_ptr).collect::<HashSet<_>>();
        let (old, new) = (addresses(before), addresses(after));
        for gone in before.iter().filter(|entry| !new.contains(&Arc::as_ptr(entry))) {
            self.changed_keys.insert(gone.key.clone());
            self.definitions
                .entry(gone.key.clone())
                .or_default()
                .retain(|it| !Arc::ptr_eq(it, gone));
        }
        for added in after.iter().filter(|entry| !old.contains(&Arc::as_ptr(entry))) {
            self.changed_keys.insert(added.key.clone());
            self.definitions
                .entry(added.key.clone())
                .or_insert_with(|| Vec::with_capacity(1))
                .push(added.clone());
        }
    }

    fn count_ignored_kinds(&mut self, manifest: &Manifest, step: i64) {
        for kind in manifest.ignored_kinds() {
            let count = self.ignored_kinds.remove(kind).unwrap_or(0).saturating_add_signed(step);
            self.ignored_kinds.extend((count > 0).then(|| (kind.clone(), count)));
        }
    }

    /// Returns the objects that have changed since the last call, and the source's status.
    /// `tree_problems` are the folders that cannot be listed and the broken symlinks.
    pub fn take_update(&mut self, tree_problems: &[Problem]) -> SourceUpdate {
        let changed_keys = std::mem::take(&mut self.changed_keys);
        let objects = changed_keys
            .into_iter()
            .map(|key| (key.clone(), self.choose_definition(key)))
            .collect();
        shrink::shrink_if_sparse(&mut self.definitions);
        // The source is not synced until every file is readable. Serving without a file would
        // delete its routes from proxies that already have them.
        self.is_synced |= self.unreadable.is_empty() && tree_problems.is_empty();
        let file_problems = self
            .unreadable
            .values()
            .map(|it| &it.problem)
            .chain(self.unidentified_documents.values().flatten());
        let path_problems = tree_problems.iter().chain(file_problems);
        let stale_paths = path_problems.clone().map(|it| PathBuf::from(&*it.origin.file)).collect();
        let problems = path_problems.chain(self.duplicates.values()).cloned().collect();
        let ignored_kinds = self.ignored_kinds.clone();
        let was_never_read =
            |it: &&Problem| !self.files.keys().any(|path| path.starts_with(&*it.origin.file));
        let unread = self.unreadable.values().filter(|it| it.may_hold_guard).map(|it| &it.problem);
        let unread = unread.chain(tree_problems.iter().filter(was_never_read)).next();
        let unread_guards_reason = unread.map(|it| format!("{} cannot be read", it.origin.file));
        SourceUpdate {
            objects,
            source_status: SourceStatus {
                is_synced: self.is_synced,
                problems,
                unread_guards_reason,
                stale_paths,
                ignored_kinds,
                ..SourceStatus::default()
            },
            requests: Vec::new(),
        }
    }

    /// Picks the definition of `key` to use: a valid one, then the oldest, then the one with the
    /// lowest content hash. The result does not depend on file names or order.
    fn choose_definition(&mut self, key: Key) -> Option<Arc<Entry>> {
        self.duplicates.remove(&key);
        let all = self.definitions.get_mut(&key)?;
        all.sort_by_cached_key(|it| {
            (!it.has_valid_spec, CreationOrder::new(&key, it.created), it.digest, it.origin.clone())
        });
        let Some((chosen, others)) = all.split_first() else {
            self.definitions.remove(&key);
            return None;
        };
        if let Some(other) = others.first() {
            let locations: Vec<_> = all.iter().map(|entry| entry.origin.to_string()).collect();
            let (locations, used) = (locations.join(" and "), &chosen.origin);
            let (severity, message) = match others
                .iter()
                .all(|it| (it.digest, it.has_valid_spec) == (chosen.digest, chosen.has_valid_spec))
            {
                true => (Severity::Warning, format!("{key} is defined identically at {locations}")),
                false => (
                    Severity::Error,
                    format!("{key} is defined differently at {locations}; only {used} is used"),
                ),
            };
            self.duplicates
                .insert(key, Problem { origin: other.origin.clone(), severity, message });
        }
        let differing = others.iter().filter(|it| it.digest != chosen.digest);
        Some(match differing.clone().next() {
            Some(_) => Arc::new(chosen.with_inactive_versions(differing.cloned())),
            None => chosen.clone(),
        })
    }
}
