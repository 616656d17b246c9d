//! The words that say why a call failed. Each keeps its meaning in later releases, which may add
//! narrower ones.

pub const INVALID_REQUEST: &str = "invalid_request";
/// The request is sound, but its nodes cannot hold the job.
pub const JOB_DOES_NOT_FIT: &str = "job_does_not_fit";
pub const UNAUTHENTICATED: &str = "unauthenticated";
pub const FORBIDDEN: &str = "forbidden";
/// The user's profiles were written with another key.
pub const OTHER_KEY: &str = "other_key";
/// Of a URL, a token or a kept placement.
pub const NOT_FOUND: &str = "not_found";
pub const MACHINE_NOT_FOUND: &str = "machine_not_found";
pub const TRAFFIC_NOT_FOUND: &str = "traffic_not_found";
pub const RULE_SET_NOT_FOUND: &str = "rule_set_not_found";
pub const WRONG_METHOD: &str = "wrong_method";
pub const BODY_TOO_SLOW: &str = "body_too_slow";
pub const ALREADY_EXISTS: &str = "already_exists";
pub const STALE_VERSION: &str = "stale_version";
pub const TOO_LARGE: &str = "too_large";
pub const QUOTA_EXCEEDED: &str = "quota_exceeded";
/// For a while only, and for none of the next three reasons.
pub const BUSY: &str = "busy";
pub const QUEUE_FULL: &str = "queue_full";
pub const MEMORY_FULL: &str = "memory_full";
pub const RATE_LIMITED: &str = "rate_limited";
pub const CANCELLED: &str = "cancelled";
pub const DEADLINE_EXCEEDED: &str = "deadline_exceeded";
pub const UNAVAILABLE: &str = "unavailable";
pub const INTERNAL: &str = "internal";
/// The client gives this one, when the daemon hangs up.
pub const CONNECTION_LOST: &str = "connection_lost";
