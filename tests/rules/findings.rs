//! Each hazard is reported, on its line, and a clean file gets no warning.

use serde_json::json;

use crate::{accept, check, data, decide};

/// The errors and warnings are just `expected`, each as its start ("warning 3") and some of its
/// words.
#[track_caller]
fn assert_finds(file: impl AsRef<[u8]>, library: &str, expected: &[(&str, &str)]) {
    let findings =
        check(file, "", library).findings.into_iter().filter(|finding| finding.severity != "note");
    let found: Vec<_> = findings
        .map(|finding| (format!("{} {}", finding.severity, finding.line), finding.message))
        .collect();
    let matches = |((place, message), (at, words)): (&(String, String), &(&str, &str))| {
        place == at && message.contains(words)
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(matches), "{found:#?}");
}

#[test]
fn clean_files_get_no_warning() {
    for name in [
        "thresholds.conf",
        "two-proc-fenced.conf",
        "v2-max-requests.conf",
        "rank-distribution.json",
        "trailing-comma.json",
    ] {
        let file = String::from_utf8(data(&format!("cases/{name}"))).unwrap();
        assert_finds(&file, "", &[]);
        assert_finds(file.replace('\n', "\r\n\r\n"), "", &[]);
        assert_finds(crate::export(&accept(&file), "native", "", None).unwrap(), "", &[]);
    }
    assert_finds("\u{feff}1\n7, 1; 2\t1\n0 6 0 0", "", &[]);
}

#[test]
fn classic_hazards_have_their_lines() {
    let case = |name: &str| data(&format!("cases/{name}.conf"));
    assert_finds(case("unit-suffix"), "", &[("warning 7", "\"8k\" is read as 8,")]);
    assert_finds(
        case("octal-hex"),
        "",
        &[("warning 2", "octal"), ("warning 6", "as 64"), ("warning 7", "hexadecimal")],
    );
    assert_finds(case("unsorted-messages"), "", &[("warning 8", "100 follows 4096")]);
    assert_finds(case("unsorted-comms"), "", &[("warning 6", "2 follows 6")]);
    assert_finds(case("duplicate-collective"), "", &[("warning 5", "replaces the one on line 2")]);
    assert_finds(case("count-too-small"), "", &[("warning 4", "reads nothing from here on")]);
    assert_finds(case("sparbit-needs-5"), "ompi-4.1", &[("error 3", "no allgather algorithm 7")]);
    assert_finds(case("two-proc-open-ended"), "", &[("error 3", "on 3 ranks")]);
    assert_finds(
        case("noncommutative-hazard"),
        "",
        &[("warning 3", "not commutative"), ("warning 5", "not commutative")],
    );
    assert_finds(case("scatter-size-switch"), "", &[("warning 4", "send count of 0")]);
    assert_finds(case("small-count-fallback"), "", &[("warning 3", "linearly")]);
    let sizeless = [
        ("warning 4", "no call of barrier"),
        ("warning 7", "size 0"),
        ("warning 10", "whatever the count"),
    ];
    assert_finds(case("sizeless-collectives"), "", &sizeless);
    assert_finds(case("v2-max-requests"), "ompi-4.1", &[("error 1", "4.1.8")]);
    assert_finds(case("v2-max-requests"), "ompi-4.1.8", &[]);
    assert_finds(case("v2-max-requests"), "ompi-5.0.6", &[("error 1", "5.0.7")]);
    assert_finds(case("thresholds"), "ompi-6.0", &[("warning 5", "Open MPI 6 gives")]);
    assert_finds("1\n10 1 2 1\n0 1 0 0", "", &[("warning 2", "do nothing")]);
    assert_finds(
        "1\n7 2\n2 2\n0 1 0 0\n8\n1\n0 3 4",
        "",
        &[("error 7", "ends before"), ("warning 5", "line 3 may be too large")],
    );
}

#[test]
fn bytes_that_the_library_cannot_read_are_named() {
    let utf16: Vec<u8> =
        "\u{feff}1\n7 1 2 1\n0 6 0 0\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_finds(utf16, "", &[("error 0", "save it as UTF-8")]);
    let marked = |name: &str| [b"\xef\xbb\xbf", &data(name)[..]].concat();
    assert_finds(
        marked("cases/v2-max-requests.conf"),
        "",
        &[("error 1", "byte-order mark"), ("warning 1", "skips")],
    );
    assert_finds(marked("cases/mpich-total-size.json"), "", &[("error 1", "byte-order mark")]);
    assert_finds("```json\n{\"collectives\": {}}\n```", "", &[("error 1", "not valid JSON")]);
    assert_finds(
        "# one\r1\r7 0\r",
        "",
        &[("error 1", "ends before"), ("warning 1", "carriage return")],
    );
    assert_finds(" \n", "", &[("error 0", "empty")]);
    assert_finds("{}", "", &[("error 0", "cannot tell the file's format")]);
    assert_finds("{\n\"collectives\": [}", "", &[("error 2", "not valid JSON")]);
    assert_finds(format!("{{\"a\": {}", "[".repeat(100_000)), "", &[("error 1", "nesting depth")]);
}

/// A tree with `bcast` as the value of its broadcast, which starts on line 2.
fn mpich(bcast: &str) -> String {
    let others = rankwise_api::rules::Collective::all()
        .map(|one| one.to_string())
        .filter(|name| name != "bcast");
    let leaf = |name: String| {
        let title = name[..1].to_uppercase() + &name[1..];
        format!(r#""collective={name}": {{"algorithm=MPIR_{title}_allcomm_nb": {{}}}}, "#)
    };
    let bcast = bcast.replace("LEAF", r#"{"algorithm=MPIR_Bcast_intra_binomial": {}}"#);
    format!("{{{}\"collective=bcast\":\n{bcast}}}", others.map(leaf).collect::<String>())
}

#[test]
fn mpich_hazards_have_their_lines() {
    let finds = |bcast: &str, expected: &[(&str, &str)]| assert_finds(mpich(bcast), "", expected);
    finds(r#"{"comm_type=intra": {"comm_size < 8": LEAF, "avg_msg_size=any": LEAF}}"#, &[]);
    finds("{\"avg_msg_size<=1K\": LEAF,\n\"any\": LEAF}", &[("warning 2", "reads \"1K\" as 1")]);
    finds(
        "{\"avg_msg_size<=9\": LEAF,\n\"comm_size<8\": LEAF, \"any\": LEAF}",
        &[("warning 3", "comm_size<=8")],
    );
    finds(
        "{\"avg_msg_size<=9\": LEAF,\n\"avg_msg_size<=5\": LEAF,\n\"any\": LEAF}",
        &[("warning 3", "no call of bcast")],
    );
    finds("{\"any\": LEAF,\n\"comm_size<=8\": LEAF}", &[("error 2", "must come last")]);
    finds("{\"comm_size>8\": LEAF,\n\"any\": LEAF}", &[("error 2", "knows no condition")]);
    finds(
        "{\"comm_size<=8\": LEAF,\n\"comm_size <= 8\": LEAF, \"any\": LEAF}",
        &[("error 3", "repeated")],
    );
    finds(r#"{"is_commutative=yes": LEAF}"#, &[("error 2", "can test of bcast")]);
    finds(
        r#"{"is_multi_threaded=no": LEAF}"#,
        &[("warning 2", "\"multi_threaded\": true}, and MPICH would crash")],
    );
    finds(r#"{"comm_size=pow2": {}, "any": LEAF}"#, &[("error 2", "no algorithm")]);
    finds(r#"{"algorithm=MPIR_Reduce_intra_binomial": {}}"#, &[("error 2", "move no data")]);
    finds(r#"{"algorithm=MPIR_Bcast_intra_smp": {}}"#, &[("warning 2", "hierarchy == parent")]);
    finds(
        r#"{"algorithm=MPIR_Bcast_intra_tree": {"tree_type=kary": {}, "k=4": {}}}"#,
        &[("warning 2", "is_non_blocking")],
    );
    finds(
        &format!(r#"{{"algorithm=MPIR_Bcast_inter_{}": {{}}}}"#, "x".repeat(200)),
        &[("error 2", "up to 128")],
    );
    let inter_only = r#""comm_type=inter": {"algorithm=MPIR_Allgather_allcomm_nb": {}}"#;
    let no_start =
        mpich("LEAF").replace(r#""algorithm=MPIR_Allgather_allcomm_nb": {}"#, inter_only);
    assert_finds(no_start, "", &[("error 1", "no key matches")]);
    let nested = |depth| format!("{}LEAF{}", "{\"any\": ".repeat(depth), "}".repeat(depth));
    finds(&nested(29), &[]);
    finds(&nested(30), &[("error 2", "32 nested")]);
}

#[test]
fn communicator_conditions_may_stand_above_the_collectives() {
    let large = mpich(r#"{"algorithm=MPIR_Bcast_intra_scatter_ring_allgather": {}}"#);
    let rules = accept(format!(r#"{{"comm_size<8": {}, "any": {large}}}"#, mpich("LEAF")));
    let algorithm = |ranks| {
        decide(&rules, &json!({"collective": "bcast", "comm_size": ranks, "data_size": 1}))
            .algorithm
    };
    assert_eq!(
        [algorithm(7), algorithm(8)],
        ["MPIR_Bcast_intra_binomial", "MPIR_Bcast_intra_scatter_ring_allgather"]
    );
}

#[test]
fn native_faults_have_their_lines() {
    let finds = |library: &str, rules: &[&str], expected: &[(&str, &str)]| {
        let rules = rules.join(",\n").replace("END", r#""if_false": {"algorithm": "binomial"}"#);
        assert_finds(
            format!("{{\"collectives\": {{\"bcast\": {{\"rules\": [\n{rules}]}}}}}}"),
            library,
            expected,
        );
    };
    let below = |size: u32, link: &str| {
        format!(
            r#"{{"conditions": [{{"param": "data_size", "op": "<", "value": {size}}}], "if_true": {link}, END}}"#
        )
    };
    let chain = r#"{"algorithm": "Chain"}"#;
    finds("ompi-5.0", &[&below(9, r#"{"rule": 1}"#), &below(5, chain)], &[]);
    finds(
        "",
        &[&below(9, r#"{"rule": 1}"#), &below(0, chain)],
        &[("warning 3", "no call of bcast")],
    );
    finds("", &[&below(9, chain), &below(5, chain)], &[("warning 3", "nothing links")]);
    finds(
        "",
        &[&below(9, r#"{"rule": 1}"#), &below(5, r#"{"rule": 2}"#)],
        &[("error 3", "links to rule 2")],
    );
    finds(
        "",
        &[&below(9, chain), &below(5, r#"{"rule": 1}"#)],
        &[("error 3", "1 -> 1 form a cycle")],
    );
    finds("", &[&below(9, chain).replace('<', "!=")], &[("error 2", "one of: <, <=, >, >=, ==")]);
    finds("", &[&below(9, chain).replace('9', "\"8k\"")], &[("error 2", "no unit")]);
    finds(
        "ompi-5.0",
        &[&below(9, r#"{"algorithm": "ring"}"#)],
        &[("error 2", "no bcast algorithm \"ring\"")],
    );
    finds(
        "ompi-5.0",
        &[&below(9, r#"{"algorithm": "2", "parameters": {"segsize": -1}}"#)],
        &[("error 2", "from 0")],
    );
    finds(
        "mpich-5.0",
        &[&below(9, r#"{"algorithm": "tree", "parameters": {"k": "2\": {"}}"#)],
        &[("error 2", "cannot stand")],
    );
    finds(
        "ompi-5.0",
        &[&below(9, chain).replace("data_size", "count")],
        &[("warning 0", "cannot test count")],
    );
}

#[test]
fn paths_that_double_with_each_rule_end_in_a_message() {
    // Each rule cuts every region in three, and both its links lead on.
    let rule = |at: usize| {
        let param = ["comm_size", "data_size", "count", "ranks_per_node"][at % 4];
        let next =
            if at < 399 { json!({"rule": at + 1}) } else { json!({"algorithm": "binomial"}) };
        json!({"conditions": [{"param": param, "op": "==", "value": 3 * at + 2}], "if_true": next, "if_false": next})
    };
    let set = json!({"collectives": {"bcast": {"rules": (0..400).map(rule).collect::<Vec<_>>()}}})
        .to_string();
    assert_finds(&set, "ompi-5.0", &[("error 0", "too many regions")]);
    assert_finds(&set, "generic", &[]);
}

#[test]
fn each_mpich_series_knows_only_its_own_keys_and_algorithms() {
    let tree = String::from_utf8(data("cases/mpich-total-size.json")).unwrap();
    let first_error = |inside: serde_json::Value, library: &str| {
        let mut file: serde_json::Value = serde_json::from_str(&tree).unwrap();
        file["collective=allreduce"] = inside;
        let findings = check(file.to_string(), "", library).findings;
        findings
            .into_iter()
            .find(|finding| finding.severity == "error")
            .map(|finding| finding.message)
    };
    let ring = json!({"algorithm=MPIR_Allreduce_intra_ring": {}});
    for (inside, last_without, first_with) in [
        (json!({"any": ring}), "mpich-4.1", "mpich-4.2"),
        (json!({"is_commutative=any": ring}), "mpich-4.1", "mpich-4.2"),
        (json!({"comm_avg_ppn<4": ring, "comm_size=any": ring}), "mpich-4.1", "mpich-4.2"),
        (
            json!({"algorithm=MPIR_Allreduce_intra_recursive_multiplying": {"k=2": {}}}),
            "mpich-4.2",
            "mpich-4.3",
        ),
        (json!({"algorithm=MPIR_Allreduce_intra_ccl": {}}), "mpich-4.3", "mpich-5.0"),
    ] {
        assert!(
            first_error(inside.clone(), last_without)
                .is_some_and(|error| error.contains(last_without)),
            "{inside}"
        );
        assert_eq!(first_error(inside, first_with), None);
    }
}
