//! Blue Gene/Q coordinates and FIFOs, against the answers of Charm++ and libfabric, and against
//! themselves.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rankwise_topology::bgq::{self, Cutoffs, FifoRouter, Layout};
use rankwise_topology::{Dimension, Links, Network, Torus};
use serde_json::{Value, json};

fn vectors(file: &[u8]) -> Value {
    serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(file))).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> u32 {
    value.as_i64().unwrap() as u32
}

fn numbers(value: &Value) -> Vec<u32> {
    list(value).iter().map(number).collect()
}

fn network(shape: &[u32], wraps: &Value) -> Network {
    let dimensions = shape
        .iter()
        .zip(list(wraps))
        .map(|(&extent, wraps)| Dimension { extent, wraps: wraps == true });
    Network::Torus(Torus::new(dimensions.collect(), 1.0).unwrap())
}

#[test]
fn coordinates_are_those_of_charm() {
    for machine in list(&vectors(include_bytes!("data/bgq-coordinates.json.gz"))["machines"]) {
        let shape = numbers(&machine["shape"]);
        assert_eq!(json!(bgq::usual_wraps(shape.clone().try_into().unwrap())), machine["wraps"]);
        let network = network(&shape, &machine["wraps"]);
        let [processes, threads] =
            ["processes_per_node", "threads_per_process"].map(|name| number(&machine[name]));
        let sound =
            Layout::mapped(&network, machine["mapping"].as_str().unwrap(), processes, threads)
                .unwrap();
        let charm = sound.clone().charm_compatible(true);
        assert_eq!(
            json!([charm.rank_count(), charm.folded_extents()]),
            json!([machine["total_ranks"], machine["folded_shape"]])
        );
        for row in list(&machine["ranks"]) {
            let rank = number(&row["rank"]);
            let place = charm.place(number(&row["rank"])).unwrap();
            assert_eq!(
                &json!({"rank": rank, "coords": place.coords, "folded": place.folded, "physical_node": place.node.0}),
                row
            );
        }
        for row in list(&machine["ranks"]).iter().chain(list(&machine["coords_to_rank"])) {
            assert_eq!(json!(charm.rank_at(&numbers(&row["coords"])).ok()), row["rank"]);
        }
        for row in list(&machine["ranks"]).iter().chain(list(&machine["folded_to_rank"])) {
            assert_eq!(json!(charm.rank_at_folded(&numbers(&row["folded"])).ok()), row["rank"]);
        }
        for pair in list(&machine["hops"]) {
            let [a, b] = ["a", "b"].map(|end| sound.place(number(&pair[end])).unwrap().node);
            assert_eq!(Links::new(&network).hops(a, b), number(&pair["hops"]));
        }
    }
}

#[test]
fn fifos_are_those_of_the_driver() {
    let vectors = vectors(include_bytes!("data/bgq-fifo.json.gz"));
    let assert_chooses = |router: &FifoRouter, case: &Value| {
        let [local, remote] =
            ["local", "remote"].map(|end| *router.check(&numbers(&case[end])).unwrap());
        let fifo = router.fifo(&local, &remote);
        let cutoffs = router.cutoffs(&local);
        let expected =
            json!([case["fifo"], case["mask"], case["cutoff_plus"], case["cutoff_minus"]]);
        assert_eq!(
            json!([fifo.name(), fifo.mask(), cutoffs.plus, cutoffs.minus]),
            expected,
            "{case}"
        );
    };
    for machine in list(&vectors["machines"]) {
        let router =
            FifoRouter::new(&network(&numbers(&machine["shape"]), &machine["torus"]), None)
                .unwrap();
        list(&machine["cases"]).iter().for_each(|case| assert_chooses(&router, case));
    }
    for case in list(&vectors["explicit_cutoffs"]) {
        let cutoffs =
            Cutoffs::new(&numbers(&case["cutoff_plus"]), &numbers(&case["cutoff_minus"])).unwrap();
        // No machine is that large in every dimension, so each case gets the smallest that holds
        // it.
        let shape: Vec<_> = numbers(&case["local"])
            .iter()
            .zip(numbers(&case["remote"]))
            .take(5)
            .map(|(a, b)| 1 + b.max(*a))
            .collect();
        assert_chooses(
            &FifoRouter::new(&network(&shape, &case["torus"]), Some(cutoffs)).unwrap(),
            case,
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_form_leads_back_to_its_rank(
        shape in prop::array::uniform5(1u32..5),
        letters in Just("ABCDET".chars().collect::<Vec<_>>()).prop_shuffle(),
        [processes, threads] in prop::array::uniform2(1u32..3),
        charm_compatible: bool,
    ) {
        let network = network(&shape, &json!([false, false, false, false, false]));
        let mapped = Layout::mapped(&network, &String::from_iter(letters), processes, threads).unwrap();
        let by_process = Layout::mapped(&network, "TEDCBA", processes, 1).unwrap();
        let map: Vec<_> = (0..by_process.rank_count()).flat_map(|process| by_process.coords(process).unwrap()).collect();
        for layout in [mapped, Layout::listed(&network, &map, None, threads).unwrap()] {
            let layout = layout.charm_compatible(charm_compatible);
            prop_assert_eq!(layout.rank_count(), network.node_count() * processes * threads);
            for rank in 0..layout.rank_count() {
                let place = layout.place(rank).unwrap();
                prop_assert_eq!((layout.rank_at(&place.coords), layout.rank_at_folded(&place.folded)), (Ok(rank), Ok(rank)));
                for axis in (0..3).filter(|&axis| place.folded[axis] > 0) {
                    let mut beside = place.folded;
                    beside[axis] -= 1;
                    let other = layout.place(layout.rank_at_folded(&beside).unwrap()).unwrap();
                    prop_assert_eq!(Links::new(&network).hops(place.node, other.node), 1);
                }
            }
        }
    }

    #[test]
    fn on_an_even_ring_the_firmware_sends_the_shorter_way(half in 1u32..=32, ends: [u32; 2], other in 0u32..2) {
        let ring = Dimension { extent: 2 * half, wraps: true };
        let [from, to] = ends.map(|end| end % ring.extent);
        prop_assume!(from != to);
        let router = FifoRouter::new(&network(&[ring.extent, 2, 1, 1, 1], &json!([true, true, true, true, true])), None).unwrap();
        let plus = if ring.hops(from, to) == half { (from + other) % 2 == 0 } else { ring.goes_plus(from, to) };
        prop_assert_eq!(router.fifo(&[from, other, 0, 0, 0, 0], &[to, other, 0, 0, 0, 0]).name(), if plus { "A+" } else { "A-" });
    }
}
