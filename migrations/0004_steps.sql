-- Job steps that really started. The daemons prune them, and backups hold them. An id starts with its time.
-- The record is a rankwise.v1.Step, and the other columns repeat what is searched or summed of it.
CREATE TABLE steps (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    program TEXT NOT NULL,
    rank_count BIGINT NOT NULL,
    node_count BIGINT NOT NULL,
    machine TEXT NOT NULL,
    job_id TEXT NOT NULL,
    treatment TEXT NOT NULL,
    ended BIGINT NOT NULL,
    found_slower BIGINT NOT NULL,
    node_hours DOUBLE PRECISION NOT NULL,
    communication_saving DOUBLE PRECISION NOT NULL,
    predicted_saving DOUBLE PRECISION NOT NULL,
    -- 1 if its run time can be compared with those of other steps, or else 0, as is the logarithm then.
    timed DOUBLE PRECISION NOT NULL,
    log_seconds DOUBLE PRECISION NOT NULL,
    bytes BIGINT NOT NULL,
    record BYTEA NOT NULL
);
CREATE INDEX steps_by_program ON steps (owner, program, rank_count, id);
CREATE INDEX slower_steps ON steps (owner, program, rank_count) WHERE found_slower = 1;
