//! Reads objects from files, once or continually.
//!
//! ```text
//! tree (which files) ─► text ─► manifest (documents) ─► library (one object for each key)
//!        ▲
//!      watch (when to read, and when to believe what was read)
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

use index::Library;
use manifest::Manifest;
use tree::Tree;
pub(crate) use watch::watch;

use super::Update;
use crate::resource::Catalog;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot read {}", .0.display())]
    Open(PathBuf, #[source] io::Error),
    #[error("cannot start the thread that watches the files")]
    Thread(#[source] io::Error),
}

/// Reads `paths` once. `-` is standard input.
pub(crate) fn read(paths: &[PathBuf], catalog: &Catalog) -> Result<Update, Error> {
    let (input, paths): (Vec<_>, Vec<_>) =
        paths.iter().cloned().partition(|path| path == Path::new("-"));
    require_all(&paths)?;
    let (tree, mut library) = (Tree::scan(&paths), Library::default());
    let mut load =
        |path: &Path, text: io::Result<String>| match Manifest::parse(path, text, catalog, None) {
            Ok(manifest) => library.put(path, Some(manifest)),
            Err(unread) => library.put_unreadable(path, unread),
        };
    for path in tree.files() {
        load(path, File::open(path).and_then(text::read));
    }
    if !input.is_empty() {
        load(Path::new("<stdin>"), text::read(io::stdin()));
    }
    Ok(library.take_update(&tree.problems))
}

fn require_all(paths: &[PathBuf]) -> Result<(), Error> {
    paths.iter().try_for_each(|path| {
        path.metadata().map(drop).map_err(|error| Error::Open(path.clone(), error))
    })
}
