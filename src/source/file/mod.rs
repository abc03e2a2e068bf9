//! Reads objects from YAML and JSON files, either once ([`read`]) or continuously ([`watch()`]).
//!
//! ```text
//! tree (finds files) ─► text (decodes) ─► manifest (parses) ─► index (one object for each key)
//!        ▲
//!      watch (decides when to read a file, and whether its save is complete)
//! ```

mod index;
mod line_numbers;
mod manifest;
mod text;
mod tree;
mod watch;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use index::FileIndex;
use manifest::Manifest;
use tree::FileTree;
pub(crate) use watch::watch;

use super::SourceUpdate;
use crate::resource::Catalog;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot read {}", .0.display())]
    Open(PathBuf, #[source] io::Error),
    #[error("cannot start the thread that watches the files")]
    Thread(#[source] io::Error),
}

/// Reads `paths` once. `-` is standard input.
pub(crate) fn read(paths: &[PathBuf], catalog: &Catalog) -> Result<SourceUpdate, Error> {
    let (input, paths): (Vec<_>, Vec<_>) =
        paths.iter().cloned().partition(|path| path == Path::new("-"));
    require_paths_exist(&paths)?;
    let (tree, mut index) = (FileTree::scan(&paths), FileIndex::default());
    let mut load =
        |path: &Path, text: io::Result<String>| match Manifest::parse(path, text, catalog, None) {
            Ok(manifest) => index.set_file(path, Some(manifest)),
            Err(failure) => index.mark_unreadable(path, failure),
        };
    for path in tree.files() {
        load(path, File::open(path).and_then(text::read));
    }
    if !input.is_empty() {
        load(Path::new("<stdin>"), text::read(io::stdin()));
    }
    Ok(index.take_update(&tree.problems))
}

/// Fails if one of `paths` does not exist or is not accessible.
fn require_paths_exist(paths: &[PathBuf]) -> Result<(), Error> {
    paths.iter().try_for_each(|path| {
        path.metadata().map(drop).map_err(|error| Error::Open(path.clone(), error))
    })
}
