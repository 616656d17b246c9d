use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::in_project;

pub(crate) fn levels(levels: &[(&str, u32, u32)]) -> Value {
    json!({"levels": levels.iter().map(|(name, count, cost)| json!({"name": name, "count": count, "cost": cost})).collect::<Value>()})
}

/// Two switches of two nodes, each with two sockets of two cores.
pub(crate) fn small_tree() -> Value {
    json!({
        "network": {"tree": levels(&[("switch", 2, 100), ("node", 2, 10)])},
        "node": levels(&[("socket", 2, 3), ("core", 2, 1)]),
    })
}

pub(crate) fn torus(dims: &[u32]) -> Value {
    json!({"network": {"torus": {"dims": dims, "hop_cost": 1}}})
}

/// Each of 16 ranks sends 5 bytes to the one 7 above it, which makes one ring.
pub(crate) fn ring_file() -> String {
    let entries: String =
        (0..16).map(|rank| format!("{} {} 5\n", rank + 1, (rank + 7) % 16 + 1)).collect();
    format!("%%MatrixMarket matrix coordinate integer general\n16 16 16\n{entries}")
}

/// What the ring costs at best on [`small_tree`]: two edges cross switches, two nodes and four
/// sockets.
pub(crate) const RING_OPTIMUM: f64 = 5.0 * (2.0 * 100.0 + 2.0 * 10.0 + 4.0 * 3.0 + 8.0);

/// Traffic with no structure, on which no search ends early.
pub(crate) fn tangled_pairs(ranks: u64) -> impl Iterator<Item = (u64, u64, u64)> {
    (0..4 * ranks).map(move |entry| {
        (entry / 4, entry * entry % 999_983 * 2_654_435_761 % 1_000_003 % ranks, 1 + entry % 9)
    })
}

/// The same for a request.
pub(crate) fn tangle(ranks: u64) -> Value {
    let (src, dst, bytes): (Vec<_>, Vec<_>, Vec<_>) = tangled_pairs(ranks).collect();
    json!({"rank_count": ranks, "src": src, "dst": dst, "bytes": bytes})
}

/// A classic rule file under which every broadcast uses one of Open MPI's algorithms.
pub(crate) fn always_bcast(algorithm: u32) -> String {
    format!("1\n7 1\n2 1\n0 {algorithm} 0 0\n")
}

/// An MPICH tree with what a job needs to start, and a binomial broadcast.
pub(crate) fn mpich_tree() -> Vec<u8> {
    std::fs::read(in_project("tests/rules/data/cases/mpich-total-size.json")).unwrap()
}

/// A report of `ada`'s step of 8 ranks on 4 nodes, which has just ended well.
pub(crate) fn step(program: &str, treatment: &str, seconds: f64) -> Value {
    let started = SystemTime::now() - Duration::from_secs_f64(seconds);
    json!({
        "id": rankwise_api::record_id::at(started, 0), "user": "ada", "program": program,
        "job_id": "4711", "step_id": "2", "machine": "m", "nodes": "n[0-3]", "node_count": 4,
        "rank_count": 8, "treatment": treatment, "run_seconds": seconds, "exit_status": 0,
        "communication_saving": 0.5, "predicted_saving": 0.1,
    })
}
