//! What an export says, and why one is refused.

use serde_json::{Value, json};

use crate::{accept, data, decide, export};

fn one_rule(
    library: &str,
    collective: &str,
    condition: (&str, &str, Value),
    [if_true, if_false]: [&str; 2],
) -> Value {
    let rule = json!({"conditions": [{"param": condition.0, "op": condition.1, "value": condition.2}],
        "if_true": {"algorithm": if_true}, "if_false": {"algorithm": if_false}});
    json!({"library": library, "collectives": {collective: {"rules": [rule]}}})
}

fn numbers_of(file: &str) -> String {
    file.lines()
        .flat_map(|line| line.split('#').next().unwrap().split_whitespace())
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn assert_refused(set: impl ToString, format: &str, library: &str, cause: &str) {
    let refusal = export(&accept(set), format, library, None).unwrap_err();
    assert!(refusal.contains(cause), "{refusal}");
}

#[test]
fn a_threshold_per_rank_gets_an_entry_for_each_size_up_to_the_largest() {
    let set = one_rule("generic", "allgather", ("data_size", "<", json!(100)), ["bruck", "ring"]);
    assert_refused(&set, "ompi-classic", "", "give the largest as max_comm_size");
    let file = export(&accept(&set), "ompi-classic", "", Some(3)).unwrap();
    assert_eq!(numbers_of(&file), "1 0 3 2 2 0 2 0 0 200 4 0 0 3 2 0 2 0 0 300 4 0 0 4 1 0 0 0 0");
    assert!(
        export(&accept(&set), "ompi-classic", "", Some(1 << 30))
            .unwrap_err()
            .contains("smaller max_comm_size")
    );
}

#[test]
fn small_communicators_get_an_entry_that_leaves_them_alone() {
    let set =
        one_rule("ompi-4.1", "bcast", ("comm_size", ">=", json!(64)), ["pipeline", "default"]);
    assert_eq!(
        numbers_of(&export(&accept(set), "ompi-classic", "", None).unwrap()),
        "1 7 2 2 1 0 0 0 0 64 1 0 3 0 0"
    );
}

#[test]
fn refusals_name_the_query_and_the_cause() {
    let rooted =
        one_rule("ompi-5.0", "bcast", ("nonzero_root", "==", json!(true)), ["chain", "binomial"]);
    let query = r#"{"collective": "bcast", "comm_size": 2, "data_size": 0, "nonzero_root": true} gets chain"#;
    assert_refused(&rooted, "ompi-json", "", query);
    assert_refused(&rooted, "mpich-json", "", "not those of mpich-5.0");
    let case = |name: &str| String::from_utf8(data(&format!("cases/{name}"))).unwrap();
    assert_refused(case("rank-distribution.json"), "ompi-classic", "", "cannot test distribution");
    assert_refused(
        case("sparbit-needs-5.conf"),
        "",
        "ompi-4.1",
        "ompi-4.1 has no allgather algorithm 7",
    );
    assert_refused(
        case("v2-max-requests.conf"),
        "",
        "ompi-4.1.4",
        r#""size_key": 1024} gets linear_sync"#,
    );
    assert_refused(case("thresholds.conf"), "ompi-classic", "ompi-6.0", "shifts");
    assert_refused(case("thresholds.conf"), "ompi-json", "ompi-5.0", "ignores a JSON file");
    let labelled =
        one_rule("generic", "bcast", ("data_size", "<", json!(64)), ["binomial", "mine"]);
    assert_refused(labelled, "ompi-classic", "", r#""data_size": 64} gets mine, but"#);
    let mpich = |size: u64| {
        one_rule("mpich-5.0", "bcast", ("data_size", "<=", json!(size)), ["binomial", "tree"])
    };
    assert_refused(
        mpich(1 << 31),
        "mpich-json",
        "",
        r#"above 2147483647, as the query {"collective": "bcast", "comm_size": 1, "data_size": 2147483649}"#,
    );
    assert_refused(mpich(64), "mpich-json", "", "name it as the base");
}

#[test]
fn the_header_is_written_only_when_needed_and_then_first() {
    let case = |name: &str| accept(String::from_utf8(data(name)).unwrap());
    assert!(
        export(&case("cases/v2-max-requests.conf"), "", "ompi-4.1.8", None)
            .unwrap()
            .starts_with("rule-file-version-2\n")
    );
    assert!(export(&case("cases/thresholds.conf"), "", "", None).unwrap().starts_with("1 "));
    assert!(
        !export(&case("cases/mpich-nested-less-than.json"), "", "", None)
            .unwrap()
            .contains("comm_size<4")
    );
}

#[test]
fn a_large_export_reads_back_with_short_paths() {
    let set = one_rule(
        "ompi-5.0",
        "alltoall",
        ("data_size", "<", json!(256)),
        ["modified_bruck", "pairwise"],
    );
    for format in ["ompi-classic", "ompi-json"] {
        let again = accept(export(&accept(&set), format, "", Some(8192)).unwrap());
        let decision =
            decide(&again, &json!({"collective": "alltoall", "comm_size": 8000, "data_size": 255}));
        assert!(decision.algorithm_id == 3 && decision.path.len() < 20, "{decision:?}");
        assert_eq!(
            rankwise_api::rules::diff(again.set(), again.set(), &Default::default()).unwrap(),
            []
        );
    }
}

#[test]
fn an_mpich_set_that_needs_a_base_says_so_and_is_not_exported_without() {
    let mut set =
        one_rule("mpich-5.0", "allreduce", ("commutative", "==", json!(true)), ["ring", "default"]);
    set["collectives"]["allgather"] =
        one_rule("", "it", ("comm_size", "<", json!(9)), ["ring", "brucks"])["collectives"]["it"]
            .take();
    assert_refused(&set, "mpich-json", "", r#""commutative": false}; upload a complete tree"#);
    let warnings = |set: String| accept(set).to_reply("", 0).warnings.concat();
    let reply = accept(set.to_string()).to_reply("", 0);
    assert!(reply.warnings.is_empty() && reply.findings[0].message.contains("job's own MPICH"));
    assert!(
        warnings(set.to_string().replace("default", "recursive_doubling"))
            .contains("would crash: allgatherv, alltoall")
    );
}

#[test]
fn a_diff_has_no_region_without_a_call() {
    let on_four = |param: &str, limit: u32| {
        let mut set =
            one_rule("mpich-5.0", "bcast", (param, "<=", json!(limit)), ["binomial", "default"]);
        let conditions =
            set["collectives"]["bcast"]["rules"][0]["conditions"].as_array_mut().unwrap();
        conditions.push(json!({"param": "comm_size", "op": "==", "value": 4}));
        accept(set)
    };
    for (param, limit, other, others) in [
        ("data_size", 8, "total_size", 32),
        ("total_size", 32, "total_size", 35),
        ("ranks_per_node", 4, "comm_size", 4),
    ] {
        assert_eq!(
            rankwise_api::rules::diff(
                on_four(param, limit).set(),
                on_four(other, others).set(),
                &Default::default()
            )
            .unwrap(),
            []
        );
    }
}
