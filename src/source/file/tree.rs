//! Which files the given paths lead to.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::resource::{Origin, Problem};

/// A path is as the user would write it. A *real* path has no links in it.
#[derive(Default)]
pub(super) struct Tree {
    /// The real path of each file. A file that is reached twice is listed once.
    real_paths: BTreeMap<PathBuf, PathBuf>,
    by_real_path: HashMap<PathBuf, PathBuf>,
    /// The folders that are searched, by real path.
    folders: HashMap<PathBuf, PathBuf>,
    /// Where the given paths and the links below them lie. A change to one redraws the tree.
    joints: HashSet<PathBuf>,
    /// The folders that cannot be listed, and the links without a target.
    pub problems: Vec<Problem>,
}

/// What a change at some real path means.
pub(super) enum Touch {
    Nothing,
    File(PathBuf),
    Tree,
}

/// This leaves out editors' swap files, and the `..data` folders behind a ConfigMap's links.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_manifest(path: &Path) -> bool {
    let is = |wanted| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(wanted));
    !is_hidden(path) && ["yaml", "yml", "json"].into_iter().any(is)
}

/// The path with the links in its folder resolved, but not its last part.
fn location(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

impl Tree {
    pub fn scan(roots: &[PathBuf]) -> Self {
        let mut tree = Self::default();
        for root in roots {
            tree.joints.extend(location(root));
            let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
            // The real path of each folder on the way down.
            let mut above = Vec::new();
            for found in walk.filter_entry(|it| it.depth() == 0 || !is_hidden(it.path())) {
                match found {
                    Ok(entry) => tree.visit(&entry, &mut above),
                    Err(error) => tree.note(&error, root),
                }
            }
        }
        tree
    }

    fn visit(&mut self, entry: &walkdir::DirEntry, above: &mut Vec<PathBuf>) {
        above.truncate(entry.depth());
        let mut real = above.last().map(|folder| folder.join(entry.file_name()));
        if entry.path_is_symlink() || real.is_none() {
            self.joints.extend(real);
            real = entry.path().canonicalize().ok();
        }
        // A pipe, such as the shell's `<(...)`, has no real path.
        let real = real.unwrap_or_else(|| entry.path().into());
        if entry.file_type().is_dir() {
            self.folders.entry(real.clone()).or_insert_with(|| entry.path().into());
            above.push(real);
        } else if entry.depth() == 0 || (entry.file_type().is_file() && is_manifest(entry.path())) {
            self.add(entry.path().into(), real);
        }
    }

    fn note(&mut self, error: &walkdir::Error, root: &Path) {
        let path = error.path().unwrap_or(root);
        // A loop leads to nothing new, and what has vanished below a root is simply not there.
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

    /// The real folders in which a change can matter.
    pub fn places(&self) -> HashSet<PathBuf> {
        let parents = self.by_real_path.keys().chain(&self.joints).filter_map(|it| it.parent());
        let places: HashSet<_> = parents.chain(self.folders.keys().map(PathBuf::as_path)).collect();
        places.into_iter().map(Path::to_owned).collect()
    }

    /// Takes note of a change at `real`. A new file needs no new scan.
    pub fn touch(&mut self, real: &Path) -> Touch {
        let kind = real.symlink_metadata().map(|metadata| metadata.file_type());
        let is_fork = kind.as_ref().is_ok_and(|kind| kind.is_dir() || kind.is_symlink());
        if let Some(path) = self.by_real_path.get(real).filter(|_| !is_fork && kind.is_ok()) {
            return Touch::File(path.clone());
        }
        let folder = real.parent().and_then(|parent| self.folders.get(parent));
        if self.joints.contains(real)
            || self.folders.contains_key(real)
            || (is_fork && folder.is_some())
        {
            return Touch::Tree;
        }
        if let Some(path) = self.by_real_path.get(real) {
            return Touch::File(path.clone());
        }
        match folder.zip(real.file_name()).filter(|_| is_manifest(real)) {
            Some((folder, name)) => {
                let path = folder.join(name);
                self.add(path.clone(), real.into());
                Touch::File(path)
            }
            None => Touch::Nothing,
        }
    }
}
