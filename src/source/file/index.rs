//! All files' objects, reduced to one for each key.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::manifest::{Manifest, Unread};
use crate::{
    resource::{Entry, Key, Problem, Seniority, Severity},
    shrink,
    source::{Survey, Update},
};

#[derive(Default)]
pub(super) struct Library {
    files: HashMap<PathBuf, Shelf>,
    /// Every definition of each key.
    definitions: HashMap<Key, Vec<Arc<Entry>>>,
    touched: BTreeSet<Key>,
    passed_over: BTreeMap<String, u64>,
    unreadable: BTreeMap<PathBuf, Unread>,
    unidentified: BTreeMap<PathBuf, Vec<Problem>>,
    duplicates: BTreeMap<Key, Problem>,
    is_listed: bool,
}

struct Shelf {
    manifest: Manifest,
    entries: Vec<Arc<Entry>>,
}

impl Library {
    pub fn manifest(&self, path: &Path) -> Option<&Manifest> {
        self.files.get(path).map(|shelf| &shelf.manifest)
    }

    /// Whether some object would be gone if `path` held `manifest`, or nothing.
    pub fn would_lose(&self, path: &Path, manifest: Option<&Manifest>) -> bool {
        let staying: HashSet<_> =
            manifest.iter().flat_map(|it| it.entries()).map(|it| &it.key).collect();
        let mut held = self.files.get(path).into_iter().flat_map(|shelf| &shelf.entries);
        held.any(|entry| {
            let is_elsewhere = |other: &Arc<Entry>| other.origin.file != entry.origin.file;
            !staying.contains(&entry.key) && !self.definitions[&entry.key].iter().any(is_elsewhere)
        })
    }

    /// The file's last good objects stay.
    pub fn put_unreadable(&mut self, path: &Path, unread: Unread) {
        self.unreadable.insert(path.into(), unread);
    }

    /// Replaces a file's objects. `None` stands for a file that is gone.
    pub fn put(&mut self, path: &Path, manifest: Option<Manifest>) {
        self.unreadable.remove(path);
        self.unidentified.remove(path);
        let mut before = Vec::new();
        if let Some(shelf) = self.files.remove(path) {
            self.count_passed_over(&shelf.manifest, -1);
            before = shelf.entries;
        }
        let mut after: Vec<_> = manifest.iter().flat_map(Manifest::entries).cloned().collect();
        let problems: Vec<_> = manifest.iter().flat_map(Manifest::problems).cloned().collect();
        if !problems.is_empty() {
            // A document that cannot be identified may be one of those that seem to be gone.
            let present: HashSet<_> = after.iter().map(|entry| entry.key.clone()).collect();
            after.extend(before.iter().filter(|entry| !present.contains(&entry.key)).cloned());
            self.unidentified.insert(path.into(), problems);
        }

        self.redefine(&before, &after);
        if let Some(manifest) = manifest {
            self.count_passed_over(&manifest, 1);
            self.files.insert(path.into(), Shelf { manifest, entries: after });
        }
    }

    fn redefine(&mut self, before: &[Arc<Entry>], after: &[Arc<Entry>]) {
        let addresses =
            |entries: &[Arc<Entry>]| entries.iter().map(Arc::as_ptr).collect::<HashSet<_>>();
        let (old, new) = (addresses(before), addresses(after));
        for gone in before.iter().filter(|entry| !new.contains(&Arc::as_ptr(entry))) {
            self.touched.insert(gone.key.clone());
            self.definitions
                .entry(gone.key.clone())
                .or_default()
                .retain(|it| !Arc::ptr_eq(it, gone));
        }
        for added in after.iter().filter(|entry| !old.contains(&Arc::as_ptr(entry))) {
            self.touched.insert(added.key.clone());
            self.definitions
                .entry(added.key.clone())
                .or_insert_with(|| Vec::with_capacity(1))
                .push(added.clone());
        }
    }

    fn count_passed_over(&mut self, manifest: &Manifest, step: i64) {
        for kind in manifest.passed_over() {
            let count = self.passed_over.remove(kind).unwrap_or(0).saturating_add_signed(step);
            self.passed_over.extend((count > 0).then(|| (kind.clone(), count)));
        }
    }

    /// What has changed since the last call. `of_tree` are the folders that cannot be listed.
    pub fn take_update(&mut self, of_tree: &[Problem]) -> Update {
        let touched = std::mem::take(&mut self.touched);
        let objects = touched.into_iter().map(|key| (key.clone(), self.choose(key))).collect();
        shrink::release(&mut self.definitions);
        // To serve without a file would delete its routes from proxies that have them.
        self.is_listed |= self.unreadable.is_empty() && of_tree.is_empty();
        let of_files = self
            .unreadable
            .values()
            .map(|it| &it.problem)
            .chain(self.unidentified.values().flatten());
        let of_paths = of_tree.iter().chain(of_files);
        let outdated_paths = of_paths.clone().map(|it| PathBuf::from(&*it.origin.file)).collect();
        let problems = of_paths.chain(self.duplicates.values()).cloned().collect();
        let passed_over = self.passed_over.clone();
        let was_never_read =
            |it: &&Problem| !self.files.keys().any(|path| path.starts_with(&*it.origin.file));
        let unread = self.unreadable.values().filter(|it| it.may_hold_guard).map(|it| &it.problem);
        let unread = unread.chain(of_tree.iter().filter(was_never_read)).next();
        let unread_guards = unread.map(|it| format!("{} cannot be read", it.origin.file));
        Update {
            objects,
            survey: Survey {
                is_listed: self.is_listed,
                problems,
                unread_guards,
                outdated_paths,
                passed_over,
                ..Survey::default()
            },
            questions: Vec::new(),
        }
    }

    /// Picks among several definitions by their content, so neither order nor layout matters.
    fn choose(&mut self, key: Key) -> Option<Arc<Entry>> {
        self.duplicates.remove(&key);
        let all = self.definitions.get_mut(&key)?;
        all.sort_by_cached_key(|it| {
            (!it.sound, Seniority::new(&key, it.created), it.digest, it.origin.clone())
        });
        let Some((chosen, others)) = all.split_first() else {
            self.definitions.remove(&key);
            return None;
        };
        if let Some(other) = others.first() {
            let places: Vec<_> = all.iter().map(|entry| entry.origin.to_string()).collect();
            let (places, used) = (places.join(" and "), &chosen.origin);
            let (severity, message) = match others
                .iter()
                .all(|it| (it.digest, it.sound) == (chosen.digest, chosen.sound))
            {
                true => (Severity::Warning, format!("{key} is defined alike at {places}")),
                false => (
                    Severity::Error,
                    format!("{key} is defined differently at {places}; only {used} is used"),
                ),
            };
            self.duplicates
                .insert(key, Problem { origin: other.origin.clone(), severity, message });
        }
        let differing = others.iter().filter(|it| it.digest != chosen.digest);
        Some(match differing.clone().next() {
            Some(_) => Arc::new(chosen.with_unserved(differing.cloned())),
            None => chosen.clone(),
        })
    }
}
