//! Compares with what upstream TreeMatch computed.

use serde_json::{Value, json};

use super::*;
use crate::random::Random;
use crate::treematch::{SEED, split_arity};

fn vectors() -> Value {
    let file = include_bytes!("../../tests/data/bucket-grouping.json.gz");
    serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(&file[..])))
        .unwrap()
}

fn list(value: &Value) -> &[Value] {
    let items = value.as_array().unwrap();
    assert!(!items.is_empty());
    items
}

fn numbers(value: &Value) -> Vec<f64> {
    list(value).iter().map(|number| number.as_f64().unwrap()).collect()
}

fn whole(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn sparse(dense: Vec<Vec<f64>>) -> Matrix<'static> {
    Matrix::from_rows(
        dense.into_iter().map(|row| (0..).zip(row).filter(|&(_, weight)| weight != 0.0)),
    )
}

fn matrix(case: &Value) -> Matrix<'static> {
    let Some(edges) = case.get("edges") else {
        return sparse(list(&case["matrix"]).iter().map(numbers).collect());
    };
    let mut dense = vec![vec![0.0; whole(&case["n"])]; whole(&case["n"])];
    for edge in list(edges) {
        let i = whole(&edge[0]);
        let j = whole(&edge[1]);
        let weight = edge[2].as_f64().unwrap();
        dense[i][j] = weight;
        dense[j][i] = weight;
    }
    sparse(dense)
}

/// Checks one grouping, and returns the matrix of its groups.
fn check(matrix: &Matrix, expected: &Value, generator: &mut Mt) -> Matrix<'static> {
    let arity = whole(&expected["arity"]);
    let members = group(matrix, arity, generator);
    assert_eq!(json!(members.chunks(arity).collect::<Vec<_>>()), expected["groups"]);
    let grouped = matrix.aggregate(&members, arity);
    let leaving: Vec<f64> =
        (0..grouped.order() as u32).map(|group| grouped.row(group).1.iter().sum()).collect();
    if let Some(values) = expected.get("group_values") {
        assert_eq!(leaving, numbers(values));
    }
    assert_eq!(Some(leaving.iter().sum()), expected["value"].as_f64());
    grouped
}

#[test]
fn groups_match_whatever_the_seed() {
    let vectors = vectors();
    for case in list(&vectors["cases"]).iter().chain(list(&vectors["sparse_cases"])) {
        let matrix = matrix(case);
        for (result, seed) in
            list(&case["results"]).iter().flat_map(|result| [(result, SEED), (result, 7)])
        {
            check(&matrix, result, &mut Mt::new(seed));
        }
    }
}

#[test]
fn hierarchies_match() {
    for case in list(&vectors()["hierarchies"]) {
        let mut matrix = matrix(case);
        let mut generator = Mt::new(SEED);
        for level in list(&case["levels"]) {
            matrix = check(&matrix, level, &mut generator);
            assert_eq!(matrix.order() * whole(&level["arity"]), whole(&level["padded_n"]));
        }
    }
}

#[test]
fn arities_split_alike() {
    for case in list(&vectors()["arity_splits"]) {
        assert_eq!(json!(split_arity(whole(&case["arity"]) as u32)), case["levels"]);
    }
}

#[test]
fn generator_and_pivots_match() {
    let vectors = vectors();
    for case in list(&vectors["mt19937"]) {
        let mut generator = Mt::new(whole(&case["seed"]) as u32);
        let outputs: Vec<u32> = (0..10_000).map(|_| generator.next_u32()).collect();
        assert_eq!(json!(outputs[..list(&case["first"]).len()]), case["first"]);
        assert_eq!(json!(outputs[9_999]), case["output_10000"]);
    }
    for case in list(&vectors["pivots"]) {
        let matrix = matrix(&vectors[case["list"].as_str().unwrap()][whole(&case["index"])]);
        let pivots = pivots(&matrix, matrix.order(), &mut Mt::new(whole(&case["seed"]) as u32));
        assert_eq!(pivots, numbers(&case["pivots"]));
        let mut sizes = vec![0; pivots.len() + 1];
        for (i, j) in (0..matrix.order() as u32).flat_map(|j| (0..j).map(move |i| (i, j))) {
            sizes[pivots.iter().filter(|&&pivot| pivot >= matrix.weight(i, j)).count()] += 1;
        }
        assert_eq!(json!(sizes), case["bucket_sizes"]);
    }
}

#[test]
fn sizes_and_arities_that_upstream_fails_on_are_grouped() {
    let mut random = Random::new(1);
    for (ranks, arity) in [(1u32, 2), (2, 2), (23, 5), (100, 7), (40_000, 2), (50_000, 3)] {
        let row = |i| {
            (i + 1 < ranks && random.below(2) == 0).then(|| (i + 1, 1.0 + random.below(9) as f64))
        };
        let mut members = group(&Matrix::from_rows((0..ranks).map(row)), arity, &mut Mt::new(SEED));
        members.sort_unstable();
        assert!(
            members.into_iter().eq(0..ranks.next_multiple_of(arity as u32)),
            "{ranks} ranks by {arity}"
        );
    }
}
