//! The messages that REST and gRPC share, the table of operations, and the OpenAPI document made
//! from both.

#[cfg(feature = "grpc")]
mod codec;
pub mod footprint;
mod limits;
mod openapi;
mod operations;
pub mod reason;
mod scalar;

#[cfg(feature = "grpc")]
pub use codec::guard_decoding;
pub use limits::{
    MACHINE_BODY_LIMIT, MAX_FIELDS, MAX_ITEMS, MAX_QUERIES, PLACEMENT_BODY_LIMIT,
    RESTORE_BODY_LIMIT, RULES_BODY_LIMIT, SMALL_BODY_LIMIT, TRAFFIC_BODY_LIMIT, max_parts,
};
pub use openapi::openapi;
pub use operations::{Access, OPERATIONS, Operation, STREAMS};

/// Version 1 of the API. Messages gain fields over time, so build them with `..Default::default()`.
#[allow(clippy::all, unreachable_pub, reason = "generated code")]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/rankwise.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/rankwise.v1.serde.rs"));
}

/// The encoded `FileDescriptorSet` of [`v1`], comments included.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Where the daemon listens, and the command looks for it, unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7447";

/// What a record calls a machine that its request carried. No stored name has brackets.
pub const INLINE_MACHINE: &str = "(inline)";

/// Where the daemon leaves its admin token for the command, below the user's data folder.
pub const ADMIN_TOKEN_PATH: &str = "rankwise/admin-token";

/// The header with which a scheduler or an admin acts for a user.
pub const USER_HEADER: &str = "rankwise-user";
/// The header with the caller's login name. It counts only with a job token, or with none.
pub const LOGIN_HEADER: &str = "rankwise-login";
/// The header with the user's own secret, which a write with a job token needs.
pub const KEY_HEADER: &str = "rankwise-key";
/// The gRPC metadata with an error's [reason].
pub const REASON_HEADER: &str = "rankwise-reason";
