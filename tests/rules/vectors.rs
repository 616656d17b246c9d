use rankwise_api::rules::{Collective, Rules};
use serde_json::{Value, json};

use crate::{accept, check, data};

fn vectors() -> Value {
    serde_json::from_reader(flate2::read::GzDecoder::new(&data("rule-graphs.json.gz")[..])).unwrap()
}

fn native(graph: &Value) -> Value {
    let mut rules = graph["rules"].clone();
    for rule in rules.as_array_mut().unwrap() {
        for side in ["if_true", "if_false"] {
            rule[side].as_object_mut().unwrap().retain(|_, value| !value.is_null());
        }
    }
    json!({"library": "generic", "collectives": {"bcast": {"root": graph["root"], "rules": rules}}})
}

/// The vectors have negative sizes too, which no query can, so the facts go straight to the graph.
fn assert_follows(rules: &Rules, order: &Value, facts: &Value, expected: &Value) {
    let fact = |name: &str| {
        facts[order.as_array().unwrap().iter().position(|known| known == name).unwrap()]
            .as_i64()
            .unwrap()
    };
    let graph = rules.set().graph(Collective::named("bcast").unwrap()).unwrap();
    let mut path = Vec::new();
    let choice = &graph.follow(|param| fact(param.name()), |rule| path.push(rule)).choice;
    let arguments = Some(&choice.extra_args).filter(|arguments| !arguments.is_empty());
    let expected = [&expected["algorithm"], &expected["extra_args"], &expected["path"]];
    assert_eq!(json!([choice.algorithm, arguments, path]), json!(expected), "{facts}");
}

#[test]
fn graphs_give_the_recorded_answers() {
    let vectors = vectors();
    let mut count = 0;
    for graph in vectors["graphs"].as_array().unwrap() {
        let rules = accept(native(graph));
        for evaluation in graph["evaluations"].as_array().unwrap() {
            assert_follows(&rules, &vectors["param_order"], &evaluation["params"], evaluation);
            count += 1;
        }
    }
    assert!(count > 1000);
}

#[test]
fn the_faults_of_the_original_are_mended() {
    let vectors = vectors();
    for graph in vectors["divergences"].as_array().unwrap() {
        match check(native(graph).to_string(), "", "").accepted() {
            Ok(rules) => {
                assert_follows(&rules, &vectors["param_order"], &graph["params"], &graph["sound"])
            }
            Err(error) => {
                assert!(
                    graph["name"] == "cycle"
                        && error.to_string().contains("0 -> 1 -> 0 form a cycle"),
                    "{error}"
                )
            }
        }
    }
}

#[test]
fn links_are_refused_in_the_recorded_order() {
    for case in vectors()["link_validation"].as_array().unwrap() {
        let link = |side: &str| {
            let given = |kind: &str| case[format!("{side}_{kind}")] == true;
            json!({"rule": given("rule").then_some(1), "algorithm": given("algorithm").then_some("a")})
        };
        let last = json!({"if_true": {"algorithm": "b"}, "if_false": {"algorithm": "b"}});
        let graph = json!({"root": 0, "rules": [{"if_true": link("true"), "if_false": link("false")}, last]});
        let refusal = check(native(&graph).to_string(), "", "")
            .accepted()
            .err()
            .map(|error| error.to_string());
        let expected = match case["code"].as_i64().unwrap() {
            0 => None,
            -6 => Some("if_true has both a rule and an algorithm"),
            -7 => Some("if_false has both a rule and an algorithm"),
            -8 => Some("if_true needs a rule or an algorithm"),
            _ => Some("if_false needs a rule or an algorithm"),
        };
        assert_eq!(refusal, expected.map(|cause| format!("line 1: bcast rule 0: {cause}")));
    }
}
