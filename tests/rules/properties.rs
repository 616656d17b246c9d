use rankwise_api::rules::{self, Collective, Rules};
use rankwise_rules::Param;
use serde_json::{Value, json};

use crate::random::Random;
use crate::{accept, choice, export};

const SIZED: [&str; 3] = ["comm_size", "data_size", "size_key"];
pub(crate) const OPEN_MPI: [&str; 8] =
    ["allgather", "allgatherv", "allreduce", "alltoallv", "barrier", "bcast", "scan", "scatter"];
const MPICH: [&str; 6] =
    ["allgather", "allreduce", "alltoall", "bcast", "allgatherv", "reduce_scatter"];
pub(crate) const LARGEST: u32 = 30;

/// Sizes and ranks mostly, and in some sets one or two facts more.
fn params<'a>(random: &mut Random, others: &[&'a str]) -> Vec<&'a str> {
    SIZED.repeat(2).into_iter().chain((0..random.below(3)).map(|_| random.pick(others))).collect()
}

pub(crate) fn open_mpi_set(random: &mut Random, library: &str) -> (Value, [&'static str; 2]) {
    let others = [
        "comm_power_of_two",
        "data_power_of_two",
        "distribution",
        "nonzero_root",
        "total_size",
        "count",
    ];
    let collectives = [random.pick(&OPEN_MPI), random.pick(&OPEN_MPI)];
    let params = params(random, &others);
    (random.set(library, &collectives, &params), collectives)
}

fn mpich_set(random: &mut Random, library: &str) -> (Value, [&'static str; 3]) {
    let others = [
        "comm_power_of_two",
        "distribution",
        "total_size",
        "count",
        "ranks_per_node",
        "hierarchy",
        "commutative",
        "in_place",
        "inter_communicator",
        "enough_elements",
        "node_consecutive",
        "data_contiguous",
    ];
    let collective = random.pick(&MPICH);
    let params = params(random, &others);
    let mut set = random.set(library, &["allgather", "allreduce"], &["comm_size", "total_size"]);
    set["collectives"][collective] =
        random.set(library, &[collective], &params)["collectives"][collective].take();
    (set, [collective, collective, "allgather"])
}

/// A refusal names a query. If it names two, the set must really tell them apart.
fn assert_justified(rules: &Rules, refusal: &str) {
    assert!(refusal.contains("the query "), "{refusal}");
    let queries = refusal
        .match_indices("{\"collective\"")
        .map(|(at, _)| &refusal[at..=at + refusal[at..].find('}').unwrap()]);
    if let ([one, other], false) = (&queries.collect::<Vec<_>>()[..], refusal.contains(" where ")) {
        assert_ne!(
            choice(rules, &one.parse().unwrap()),
            choice(rules, &other.parse().unwrap()),
            "{refusal}"
        );
    }
}

/// Returns whether there was an export.
fn assert_exact(random: &mut Random, set: &Value, collectives: &[&str], format: &str) -> bool {
    let rules = accept(set);
    let library = set["library"].as_str().unwrap();
    let unlimited = export(&rules, format, library, None).map(|file| (file, u64::MAX));
    let (file, largest) = match unlimited.or_else(|_| {
        export(&rules, format, library, Some(LARGEST)).map(|file| (file, LARGEST.into()))
    }) {
        Ok(exported) => exported,
        Err(refusal) => {
            assert_justified(&rules, &refusal);
            return false;
        }
    };
    let again = crate::check(&file, format, library)
        .accepted()
        .unwrap_or_else(|error| panic!("{error} in {file}"));
    for query in (0..150).map(|_| random.query(collectives)) {
        let expected = choice(&rules, &query);
        let found = choice(&again, &query);
        let is_beyond = query["comm_size"].as_u64() > Some(largest) && found.algorithm_id == 0;
        // With no base, nothing is promised where the set says nothing.
        let is_unsaid = format == "mpich-json"
            && query["inter_communicator"] == true
            && [&expected, &found].iter().any(|one| one.algorithm == "default");
        assert!(
            found == expected || is_beyond || is_unsaid,
            "{query}: {found:?} for {expected:?} from\n{set}\n{file}"
        );
    }
    true
}

#[test]
fn an_open_mpi_export_is_exact_or_refused_with_a_query() {
    let mut exported = 0;
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let (library, format) =
            [("ompi-5.0", "ompi-classic"), ("ompi-6.0", "ompi-json")][seed as usize % 2];
        let (set, collectives) = open_mpi_set(&mut random, library);
        exported += u32::from(assert_exact(&mut random, &set, &collectives, format));
        assert!(assert_exact(&mut random, &set, &collectives, "native"));
    }
    assert!((150..290).contains(&exported), "{exported}");
}

#[test]
fn an_mpich_export_is_exact_or_refused_with_a_query() {
    let mut exported = 0;
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let (set, collectives) = mpich_set(
            &mut random,
            ["mpich-4.1", "mpich-4.2", "mpich-4.3", "mpich-5.0"][seed as usize % 4],
        );
        exported += u32::from(assert_exact(&mut random, &set, &collectives, "mpich-json"));
    }
    assert!((150..290).contains(&exported), "{exported}");
}

#[test]
fn an_mpich_export_falls_to_its_base_just_where_the_set_does_not_choose() {
    for seed in 0..100 {
        let mut random = Random::new(seed);
        let base = accept(random.set(
            "mpich-5.0",
            &MPICH[..4],
            &["comm_size", "total_size", "inter_communicator"],
        ));
        let set = random.set("mpich-5.0", &MPICH[..4], &SIZED).to_string();
        let set = accept(
            set.replace("MPIR_Allgather_intra_brucks", "default")
                .replace("MPIR_Bcast_intra_binomial", "default"),
        );
        let request = rankwise_proto::v1::RuleFileRequest {
            format: "mpich-json".into(),
            max_comm_size: Some(LARGEST),
            ..Default::default()
        };
        let laid = accept(set.export(&set.target(&request).unwrap(), Some(&base)).unwrap());
        for query in (0..100)
            .map(|_| random.query(&MPICH[..4]))
            .filter(|query| query["comm_size"].as_u64() <= Some(LARGEST.into()))
        {
            let expected = [&set, &base]
                .map(|rules| choice(rules, &query))
                .into_iter()
                .find(|one| one.algorithm != "default");
            let found = Some(choice(&laid, &query)).filter(|one| one.algorithm != "default");
            assert!(
                found == expected
                    || (query["inter_communicator"] == true
                        && (found.is_none() || expected.is_none())),
                "{seed}: {query}"
            );
        }
    }
}

#[test]
fn a_diff_holds_just_the_calls_that_changed() {
    let mut changed = 0;
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let (library, collectives) = if seed % 3 == 0 {
            ("mpich-5.0", [random.pick(&MPICH)])
        } else {
            ("ompi-5.0", [random.pick(&OPEN_MPI)])
        };
        let params = params(
            &mut random,
            &[
                "comm_power_of_two",
                "data_power_of_two",
                "distribution",
                "commutative",
                "count",
                "ranks_per_node",
                "inter_communicator",
                "enough_elements",
            ],
        );
        let [before, after] = [(); 2].map(|()| accept(random.set(library, &collectives, &params)));
        assert_eq!(rules::diff(before.set(), before.set(), &Default::default()).unwrap(), []);
        let differences = rules::diff(before.set(), after.set(), &Default::default()).unwrap();
        let mut graphs = before.set().graphs().chain(after.set().graphs());
        let tests_inter = graphs.any(|(_, graph)| graph.tests(Param::InterCommunicator));
        for query in (0..150).map(|_| random.query(&collectives)) {
            let call = rules::query(before.set(), &serde_json::from_value(query.clone()).unwrap())
                .unwrap();
            let holds = |range: &rankwise_proto::v1::FactRange| {
                let fact = call
                    .fact(Param::all().find(|param| param.name() == range.param).unwrap())
                    as u64;
                (range.low..=range.high.unwrap_or(u64::MAX)).contains(&fact)
            };
            let found = differences.iter().filter(|difference| difference.ranges.iter().all(holds));
            let found: Vec<_> = found
                .map(|one| (one.before.clone().unwrap(), one.after.clone().unwrap()))
                .collect();
            let expected = Some((choice(&before, &query), choice(&after, &query)))
                .filter(|(old, new)| old != new);
            changed += u32::from(expected.is_some());
            // Rules that never test for one are for intra-communicators, and so is their diff.
            if query["inter_communicator"] != true || tests_inter {
                assert_eq!(found, Vec::from_iter(expected), "{seed}: {query}");
            }
        }
    }
    assert!(changed > 10_000);
}

#[test]
fn the_quick_look_up_agrees_with_the_graph() {
    for seed in 0..200 {
        let mut random = Random::new(seed);
        let params = [&["comm_size", "size_key"][..], &SIZED][seed as usize % 2];
        let rules = accept(random.set("ompi-5.0", &OPEN_MPI, params));
        for query in (0..100).map(|_| random.query(&OPEN_MPI)) {
            let name = &query["collective"];
            let ranks = &query["comm_size"];
            let bytes = &query["data_size"];
            let collective = rules.set().of(Collective::named(name.as_str().unwrap()).unwrap());
            let expected = choice(
                &rules,
                &json!({"collective": name, "comm_size": ranks, "data_size": bytes}),
            );
            assert_eq!(
                collective.choose(ranks.as_i64().unwrap(), bytes.as_i64().unwrap()).id,
                expected.algorithm_id,
                "{seed}: {query}"
            );
        }
    }
}
