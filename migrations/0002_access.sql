-- Each write is its own entry in the audit log, so the two cannot differ. Tokens are documents of the kind 'token'.
ALTER TABLE documents ADD COLUMN token TEXT NOT NULL DEFAULT '';
ALTER TABLE documents ADD COLUMN peer TEXT NOT NULL DEFAULT '';
ALTER TABLE documents ADD COLUMN request_id TEXT NOT NULL DEFAULT '';

-- The user whose traffic profile this is. Deleting such a name empties the encoding and content of its versions, which
-- is the one change ever made to a row.
ALTER TABLE documents ADD COLUMN owner TEXT NOT NULL DEFAULT '';
-- With a job token the login name is only a claim, and the user's key shows that later writes come from the same user.
ALTER TABLE documents ADD COLUMN key_hash TEXT NOT NULL DEFAULT '';
CREATE INDEX documents_by_owner ON documents (owner);

-- What each user's profiles count against the quotas, and under the empty name those of all users. It is kept up with
-- each write, as adding up the documents would hold the writers' lock for longer the more there are.
CREATE TABLE tallies (
    owner TEXT PRIMARY KEY,
    bytes BIGINT NOT NULL,
    names BIGINT NOT NULL
);
