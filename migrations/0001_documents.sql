-- The same statements run on Postgres and SQLite, so flags and times are integers.

-- One row. Every write starts by raising it, which puts writers in order and tells daemons that something changed.
CREATE TABLE clock (
    revision BIGINT NOT NULL
);
INSERT INTO clock (revision) VALUES (0);

-- Every version of every named document. Rows are never changed or removed.
CREATE TABLE documents (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    revision BIGINT NOT NULL UNIQUE,
    created_ms BIGINT NOT NULL,
    author TEXT NOT NULL,
    deleted BIGINT NOT NULL,
    summary TEXT NOT NULL,
    -- How to read the content: the name of a protobuf message, or empty for a deletion.
    encoding TEXT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (kind, name, version)
);
