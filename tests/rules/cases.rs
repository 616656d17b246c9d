use rankwise_api::Text;
use rankwise_api::rules::tune::Size;
use rankwise_api::rules::{Rules, timings};
use serde_json::{Value, json};

use crate::{accept, check, data, decide, export, numbers};

fn cases(are_timings: bool) -> Vec<(Value, Vec<u8>)> {
    let all: Vec<Value> = serde_json::from_slice(&data("cases/cases.json")).unwrap();
    let wanted = all
        .into_iter()
        .filter(|case| (case["format"] == "osu" || case["format"] == "imb") == are_timings);
    wanted
        .map(|case| (case.clone(), data(&format!("cases/{}", case["file"].as_str().unwrap()))))
        .collect()
}

fn assert_answers(rules: &Rules, case: &Value) {
    for asked in case["queries"].as_array().unwrap() {
        let mut query = json!({"collective": asked["collective"], "comm_size": asked["comm_size"]});
        if case["format"] == "mpich-json" {
            query["data_size"] = asked["msg_size"].clone();
            query["distribution"] = "single-node".into();
            assert_eq!(
                decide(rules, &query).algorithm,
                asked["algorithm_name"],
                "{}: {asked}",
                case["file"]
            );
        } else {
            query["size_key"] = asked["msg_size"].clone();
            query["distribution"] = asked["layout"].as_str().unwrap_or("").into();
            let expected = ["algorithm", "fanout", "segsize", "max_requests"]
                .map(|name| asked[name].as_i64().unwrap_or(0));
            assert_eq!(numbers(&decide(rules, &query)), expected, "{}: {asked}", case["file"]);
        }
    }
}

#[test]
fn files_mean_what_their_library_read_and_so_do_their_exports() {
    for (case, file) in cases(false) {
        let format =
            case["format"].as_str().unwrap().trim_end_matches("-v1").trim_end_matches("-v2");
        let checked = check(&file, format, "");
        assert_eq!(
            checked.findings,
            check(&file, "", "").findings,
            "the content tells the format of {}",
            case["file"]
        );
        assert_eq!(
            case["valid"],
            checked.rules.is_some(),
            "{}: {:?}",
            case["file"],
            checked.findings
        );
        let Some(rules) = checked.rules else { continue };
        let is_warned = checked
            .findings
            .iter()
            .any(|finding| finding.severity == "warning" && finding.line > 0);
        assert!(
            is_warned || !case["why"].as_str().unwrap().contains("Deserves a warning"),
            "{}",
            case["file"]
        );
        assert_answers(&rules, &case);
        assert_answers(&Rules::from_record(rules.to_record()).unwrap(), &case);
        for format in
            ["native", format].into_iter().chain((format == "ompi-classic").then_some("ompi-json"))
        {
            assert_answers(&accept(export(&rules, format, "", None).unwrap()), &case);
        }
    }
}

#[test]
fn what_a_library_drops_is_refused_for_that_library() {
    for (case, file) in cases(false) {
        for (version, library) in [("4.1.4", "ompi-4.1"), ("5.0.11", "ompi-5.0")] {
            if case["library_loads"][version] == false {
                assert!(
                    check(&file, "", library).rules.is_none(),
                    "{} for {library}",
                    case["file"]
                );
            }
        }
    }
}

#[test]
fn benchmark_output_gives_the_recorded_rows() {
    for (case, file) in cases(true) {
        let rows = timings::read(Text::open(&file[..]).unwrap()).unwrap();
        assert_eq!(case["valid"], rows.iter().all(|row| row.microseconds.is_some()));
        let Some(expected) = case["rows"].as_array() else { continue };
        assert_eq!(rows.len(), expected.len(), "{}", case["file"]);
        for (row, expected) in rows.iter().zip(expected) {
            let collective = row.collective.unwrap();
            let ranks = row.comm_size.or(expected["comm_size"].as_i64()).unwrap();
            let Size::Block(size) = row.size else { panic!("{row:?}") };
            let read = json!({"collective": collective.to_string(), "comm_size": ranks, "size": size,
                "msg_size": collective.size_key(ranks, size, 1), "avg_us": row.microseconds});
            assert_eq!(&read, expected);
        }
    }
}
