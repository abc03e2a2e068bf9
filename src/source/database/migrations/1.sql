-- One row. Each write locks it and takes the next revision, so revisions commit in their order.
CREATE TABLE head (
    revision BIGINT NOT NULL,
    -- Deletions up to this revision are forgotten. A reader that is further behind reads all.
    horizon BIGINT NOT NULL,
    -- A known text, sealed with the store's key. Empty until the first start.
    key_check TEXT NOT NULL
);
INSERT INTO head VALUES (0, 0, '');

CREATE TABLE records (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    revision BIGINT NOT NULL,
    -- JSON, sealed with the store's key. Empty for a deletion.
    sealed TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);
CREATE INDEX records_by_revision ON records (revision);
