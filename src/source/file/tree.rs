//! Finds the manifest files under the paths that the user gave, following symlinks.
//!
//! The resulting [`FileTree`] also says which folders to watch, and which manifest a file system
//! event is about.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::resource::{Origin, Problem};

/// The files and folders that a scan has found.
///
/// A plain *path* is spelt as the user would write it. A *real path* has all symlinks resolved, and
/// is what file system events report.
#[derive(Default)]
pub(super) struct FileTree {
    /// Maps each file's path to its real path. A file with several paths is listed only once.
    real_paths: BTreeMap<PathBuf, PathBuf>,
    by_real_path: HashMap<PathBuf, PathBuf>,
    /// Maps the real path of each scanned folder to its path.
    folders: HashMap<PathBuf, PathBuf>,
    /// The locations of the root paths and of the symlinks below them. A change to one of these
    /// requires a new scan.
    roots_and_symlinks: HashSet<PathBuf>,
    /// The folders that cannot be listed, and the links without a target.
    pub problems: Vec<Problem>,
}

/// What a file system event at some real path affects.
pub(super) enum EventTarget {
    Nothing,
    /// The manifest with this path.
    File(PathBuf),
    /// The structure of the tree, which has to be scanned again.
    Tree,
}

/// Skipping hidden names leaves out editors' swap files, and the `..data` folders of a mounted
/// ConfigMap.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_manifest(path: &Path) -> bool {
    let is = |wanted| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(wanted));
    !is_hidden(path) && ["yaml", "yml", "json"].into_iter().any(is)
}

/// Resolves the symlinks in the parent folders of `path`, but not in its last component.
fn resolve_parent(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

impl FileTree {
    pub fn scan(roots: &[PathBuf]) -> Self {
        let mut tree = Self::default();
        for root in roots {
            tree.roots_and_symlinks.extend(resolve_parent(root));
            let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
            // The real paths of the folders from the root down to the current entry.
            let mut ancestors = Vec::new();
            for found in walk.filter_entry(|it| it.depth() == 0 || !is_hidden(it.path())) {
                match found {
                    Ok(entry) => tree.visit(&entry, &mut ancestors),
                    Err(error) => tree.record_error(&error, root),
                }
            }
        }
        tree
    }

    fn visit(&mut self, entry: &walkdir::DirEntry, ancestors: &mut Vec<PathBuf>) {
        ancestors.truncate(entry.depth());
        let mut real = ancestors.last().map(|folder| folder.join(entry.file_name()));
        if entry.path_is_symlink() || real.is_none() {
            self.roots_and_symlinks.extend(real);
            real = entry.path().canonicalize().ok();
        }
        // A pipe, such as the shell's `<(...)`, has no real path.
        let real = real.unwrap_or_else(|| entry.path().into());
        if entry.file_type().is_dir() {
            self.folders.entry(real.clone()).or_insert_with(|| entry.path().into());
            ancestors.push(real);
        } else if entry.depth() == 0 || (entry.file_type().is_file() && is_manifest(entry.path())) {
            self.add(entry.path().into(), real);
        }
    }

    fn record_error(&mut self, error: &walkdir::Error, root: &Path) {
        let path = error.path().unwrap_or(root);
        // Ignore symlink loops, which lead to no new files, and entries below a root that were
        // deleted during the scan.
        let Some(cause) = error.io_error() else { return };
        let may_hold_manifests =
            is_manifest(path) || (!is_hidden(path) && path.extension().is_none());
        let message = match cause.kind() {
            ErrorKind::NotFound if path.is_symlink() && may_hold_manifests => {
                "cannot be read: the target of this link does not exist".into()
            }
            ErrorKind::NotFound if error.depth() > 0 => return,
            _ => format!("cannot be listed: {cause}"),
        };
        let origin = Origin { file: path.display().to_string().into(), line: 0 };
        self.problems.push(Problem::error(origin, message));
    }

    fn add(&mut self, path: PathBuf, real: PathBuf) {
        if !self.by_real_path.contains_key(&real) {
            self.by_real_path.insert(real.clone(), path.clone());
            self.real_paths.insert(path, real);
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.real_paths.keys()
    }

    pub fn real_path(&self, path: &Path) -> Option<&PathBuf> {
        self.real_paths.get(path)
    }

    /// The real paths of the folders that have to be watched.
    pub fn folders_to_watch(&self) -> HashSet<PathBuf> {
        let parents =
            self.by_real_path.keys().chain(&self.roots_and_symlinks).filter_map(|it| it.parent());
        let folders: HashSet<_> =
            parents.chain(self.folders.keys().map(PathBuf::as_path)).collect();
        folders.into_iter().map(Path::to_owned).collect()
    }

    /// Says what a change at the real path `real` affects. A new manifest in a known folder is
    /// added to the tree directly, without a new scan.
    pub fn classify_event(&mut self, real: &Path) -> EventTarget {
        let kind = real.symlink_metadata().map(|metadata| metadata.file_type());
        let is_folder_or_link = kind.as_ref().is_ok_and(|kind| kind.is_dir() || kind.is_symlink());
        if let Some(path) =
            self.by_real_path.get(real).filter(|_| !is_folder_or_link && kind.is_ok())
        {
            return EventTarget::File(path.clone());
        }
        let folder = real.parent().and_then(|parent| self.folders.get(parent));
        if self.roots_and_symlinks.contains(real)
            || self.folders.contains_key(real)
            || (is_folder_or_link && folder.is_some())
        {
            return EventTarget::Tree;
        }
        if let Some(path) = self.by_real_path.get(real) {
            return EventTarget::File(path.clone());
        }
        match folder.zip(real.file_name()).filter(|_| is_manifest(real)) {
            Some((folder, name)) => {
                let path = folder.join(name);
                self.add(path.clone(), real.into());
                EventTarget::File(path)
            }
            None => EventTarget::Nothing,
        }
    }
}
