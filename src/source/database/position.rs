//! How far a replica has read, in a form that shows whether the database has since gone back.
//!
//! A revision's number says too little: after a restore or a failover it is given out again. But
//! each sealed record has a random nonce, so a database that still has the newest record we know
//! has the history that led to it.

use imbl::OrdMap;

use super::sql::Id;

/// A row of the table `records`.
pub(crate) struct Row {
    pub id: Id,
    pub revision: i64,
    /// Empty for a deletion.
    pub sealed: String,
}

impl Row {
    /// Unset for a deletion.
    fn hash(&self) -> Option<u64> {
        (!self.sealed.is_empty()).then(|| xxhash_rust::xxh3::xxh3_64(self.sealed.as_bytes()))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Position {
    pub revision: i64,
    /// The hash of each record that exists.
    records: OrdMap<Id, u64>,
    /// The rows of the newest revision that wrote a record, and the deletions since.
    tail: OrdMap<Id, (i64, Option<u64>)>,
    newest_written: i64,
}

impl Position {
    pub fn records(&self) -> impl Iterator<Item = &Id> {
        self.records.keys()
    }

    /// The revision from which to read on.
    pub fn newest_written(&self) -> i64 {
        self.newest_written
    }

    pub fn has(&self, row: &Row) -> bool {
        self.records.get(&row.id).copied() == row.hash()
    }

    /// Whether `rows`, read from [`Self::newest_written`] on, are all that has changed. If one of
    /// the tail has been overwritten, nobody can tell, and all has to be read.
    pub fn is_continued_by(&self, rows: &[Row]) -> bool {
        let is_known = |row: &&Row| self.tail.get(&row.id) == Some(&(row.revision, row.hash()));
        let has_written = self.tail.values().any(|(_, hash)| hash.is_some());
        rows.iter().filter(is_known).count() == self.tail.len()
            && (has_written || self.records.is_empty())
    }

    /// With `rows` read or written, and the head at `revision`.
    pub fn after(&self, revision: i64, rows: &[Row]) -> Self {
        let mut next = Self { revision, ..self.clone() };
        let written = rows.iter().filter(|it| !it.sealed.is_empty()).map(|it| it.revision);
        next.newest_written = written.fold(self.newest_written, i64::max);
        if next.newest_written > self.newest_written {
            next.tail.clear();
        }
        for row in rows {
            match row.hash() {
                Some(hash) => next.records.insert(row.id.clone(), hash),
                None => next.records.remove(&row.id),
            };
            if row.revision >= next.newest_written {
                next.tail.insert(row.id.clone(), (row.revision, row.hash()));
            }
        }
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(all: &[(&str, i64, &str)]) -> Vec<Row> {
        let row = |&(name, revision, sealed): &(&str, i64, &str)| Row {
            id: ("Kind".into(), name.into()),
            revision,
            sealed: sealed.into(),
        };
        all.iter().map(row).collect()
    }

    #[test]
    fn another_history_with_the_same_revisions_is_noticed() {
        let known =
            Position::default().after(3, &rows(&[("a", 1, "a1"), ("b", 2, "b2"), ("c", 3, "")]));
        assert_eq!(known.newest_written(), 2);
        assert!(known.is_continued_by(&rows(&[("b", 2, "b2"), ("c", 3, ""), ("d", 4, "d4")])));
        assert!(!known.is_continued_by(&rows(&[("b", 2, "other"), ("c", 3, "")])));
        assert!(!known.is_continued_by(&rows(&[("b", 2, "b2"), ("a", 3, "")])));
        assert!(!known.is_continued_by(&rows(&[("b", 2, "b2")])));

        // A deletion has no nonce, so it vouches for nothing before it.
        let known = known.after(4, &rows(&[("b", 4, "")]));
        assert!(!known.is_continued_by(&rows(&[("c", 3, ""), ("b", 4, "")])));
    }
}
