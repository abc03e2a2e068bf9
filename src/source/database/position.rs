//! Tracks how far a replica has read the database, in a way that detects a rollback.
//!
//! A revision number is not enough, because numbers are reused after a restore or a failover. So a
//! [`ReadPosition`] also remembers hashes of the newest rows. Each encrypted record has a random
//! nonce, so if the database still has the newest record that we read, it also has the history that
//! led to that record.

use imbl::OrdMap;

use super::sql::RecordId;

/// A row of the table `records`.
pub(crate) struct RecordRow {
    pub id: RecordId,
    pub revision: i64,
    /// The encrypted record, or an empty string for a deletion.
    pub sealed: String,
}

impl RecordRow {
    /// The hash of the encrypted record, or `None` for a deletion.
    fn hash(&self) -> Option<u64> {
        (!self.sealed.is_empty()).then(|| xxhash_rust::xxh3::xxh3_64(self.sealed.as_bytes()))
    }
}

/// The state of the database as of this replica's last read or write.
#[derive(Clone, Default)]
pub(crate) struct ReadPosition {
    pub revision: i64,
    /// The hash of each record that exists.
    records: OrdMap<RecordId, u64>,
    /// The revision and hash of each row from `newest_written` on: the rows of that revision, and
    /// the deletions since.
    tail: OrdMap<RecordId, (i64, Option<u64>)>,
    /// The newest revision that wrote a record, as opposed to only deleting records.
    newest_written: i64,
}

impl ReadPosition {
    pub fn records(&self) -> impl Iterator<Item = &RecordId> {
        self.records.keys()
    }

    /// The revision at which the next incremental read starts.
    pub fn newest_written(&self) -> i64 {
        self.newest_written
    }

    /// Whether this exact version of `row` has already been read.
    pub fn has(&self, row: &RecordRow) -> bool {
        self.records.get(&row.id).copied() == row.hash()
    }

    /// Whether `rows`, read from [`Self::newest_written`] on, contain every change since this
    /// position. If a row of `tail` is missing or was overwritten, a rollback cannot be ruled out,
    /// and the caller has to read all records.
    pub fn is_continued_by(&self, rows: &[RecordRow]) -> bool {
        let is_known =
            |row: &&RecordRow| self.tail.get(&row.id) == Some(&(row.revision, row.hash()));
        let has_written = self.tail.values().any(|(_, hash)| hash.is_some());
        rows.iter().filter(is_known).count() == self.tail.len()
            && (has_written || self.records.is_empty())
    }

    /// The position after reading or writing `rows`, with the database at `revision`.
    pub fn after(&self, revision: i64, rows: &[RecordRow]) -> Self {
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

    fn rows(all: &[(&str, i64, &str)]) -> Vec<RecordRow> {
        let row = |&(name, revision, sealed): &(&str, i64, &str)| RecordRow {
            id: ("Kind".into(), name.into()),
            revision,
            sealed: sealed.into(),
        };
        all.iter().map(row).collect()
    }

    #[test]
    fn a_rollback_that_reuses_revision_numbers_is_detected() {
        let known = ReadPosition::default()
            .after(3, &rows(&[("a", 1, "a1"), ("b", 2, "b2"), ("c", 3, "")]));
        assert_eq!(known.newest_written(), 2);
        assert!(known.is_continued_by(&rows(&[("b", 2, "b2"), ("c", 3, ""), ("d", 4, "d4")])));
        assert!(!known.is_continued_by(&rows(&[("b", 2, "other"), ("c", 3, "")])));
        assert!(!known.is_continued_by(&rows(&[("b", 2, "b2"), ("a", 3, "")])));
        assert!(!known.is_continued_by(&rows(&[("b", 2, "b2")])));

        // A deletion has no nonce, so it does not prove that the earlier history is the same.
        let known = known.after(4, &rows(&[("b", 4, "")]));
        assert!(!known.is_continued_by(&rows(&[("c", 3, ""), ("b", 4, "")])));
    }
}
