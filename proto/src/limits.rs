use std::any::TypeId;

use crate::v1;

/// The largest request to the `Machines` service, in bytes.
pub const MACHINE_BODY_LIMIT: usize = 32 << 20;
/// The largest request to the `TrafficProfiles` service, in bytes.
pub const TRAFFIC_BODY_LIMIT: usize = 512 << 20;
/// The largest request to the `Placements` and `Networks` services, in bytes.
pub const PLACEMENT_BODY_LIMIT: usize = 256 << 20;
/// The largest request to the `RuleSets` service, in bytes.
pub const RULES_BODY_LIMIT: usize = 32 << 20;
/// The largest request to the `Archive` service, in bytes. It has room for the largest profile.
pub const RESTORE_BODY_LIMIT: usize = 1 << 30;
/// The largest request to any other service, in bytes.
pub const SMALL_BODY_LIMIT: usize = 64 << 10;

/// The most strings and other unpacked fields in a message: two for each rank of the largest job,
/// and a few more.
pub const MAX_FIELDS: usize = (1 << 23) + 64;
/// The most queries in a request for decisions.
pub const MAX_QUERIES: usize = 1 << 16;
/// The most pairs, ranks, locations or messages in a request to `Networks`.
pub const MAX_ITEMS: usize = 1 << 21;

/// The most shares of hosts in an allocation.
const MAX_SHARES: usize = 1 << 18;
/// The most switches, regions and other objects in a machine file.
const MAX_MACHINE_PARTS: usize = 1 << 19;

/// The most messages inside one of type `T`, for a look before it is decoded. An empty one takes
/// two bytes to send, and up to hundreds to hold.
pub fn max_parts<T: 'static>() -> usize {
    // The slack leaves room for the other fields, and lets a list that is just too long get a
    // plainer message.
    match TypeId::of::<T>() {
        kind if kind == TypeId::of::<v1::DecideRequest>() => MAX_QUERIES + 64,
        kind if kind == TypeId::of::<v1::PlaceRequest>() || has_placement::<T>() => MAX_SHARES + 64,
        kind if kind == TypeId::of::<v1::Machine>() => MAX_MACHINE_PARTS,
        kind if kind == TypeId::of::<v1::RestoreRequest>() => MAX_QUERIES,
        _ if is_batch::<T>() => MAX_ITEMS + 64,
        _ => MAX_FIELDS,
    }
}

/// The same for the fields of its protobuf form, where each rank's host is one.
#[cfg(feature = "grpc")]
pub(crate) fn most_fields<T: 'static>() -> usize {
    if has_placement::<T>() { MAX_FIELDS } else { max_parts::<T>() }
}

/// About the size of one such message.
pub(crate) fn part_bytes<T: 'static>() -> u64 {
    let bytes = match TypeId::of::<T>() {
        kind if kind == TypeId::of::<v1::RestoreRequest>() => size_of::<v1::BackupRecord>(),
        _ if is_batch::<T>() => size_of::<v1::SimulatedMessage>(),
        _ => size_of::<v1::Query>(),
    };
    bytes as u64
}

fn is_batch<T: 'static>() -> bool {
    [
        TypeId::of::<v1::RoutesRequest>(),
        TypeId::of::<v1::RanksRequest>(),
        TypeId::of::<v1::FifoRequest>(),
        TypeId::of::<v1::SimulationRequest>(),
    ]
    .contains(&TypeId::of::<T>())
}

fn has_placement<T: 'static>() -> bool {
    [
        TypeId::of::<v1::ScoreRequest>(),
        TypeId::of::<v1::LinkLoadRequest>(),
        TypeId::of::<v1::WhatIfRequest>(),
    ]
    .contains(&TypeId::of::<T>())
}
