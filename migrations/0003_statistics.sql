-- None of this is versioned or backed up, and the daemons prune it.

-- An id starts with its time, so ids sort by age. The summary is a rankwise.v1.PlacementSummary.
CREATE TABLE placements (
    id TEXT PRIMARY KEY,
    bytes BIGINT NOT NULL,
    summary BYTEA NOT NULL
);

-- Both are gzip: a TrafficPicture, and a PlacementRecord with the request and the reply.
CREATE TABLE placement_details (
    id TEXT PRIMARY KEY,
    bytes BIGINT NOT NULL,
    picture BYTEA NOT NULL,
    mapping BYTEA NOT NULL
);

-- Every daemon adds to the same rows. Each count is kept in periods of several lengths.
CREATE TABLE counts (
    span_s BIGINT NOT NULL,
    start_s BIGINT NOT NULL,
    metric TEXT NOT NULL,
    label TEXT NOT NULL,
    amount DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (span_s, start_s, metric, label)
);

-- The state is a rankwise.v1.DaemonState.
CREATE TABLE daemons (
    name TEXT PRIMARY KEY,
    reported_ms BIGINT NOT NULL,
    state BYTEA NOT NULL
);
