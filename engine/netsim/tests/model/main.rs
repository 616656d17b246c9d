//! The simulator against recorded timings, closed forms, and a plain second implementation.

mod plain;
mod vectors;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rankwise_netsim::*;
use rankwise_placement::{Control, Flow};
use rankwise_topology::{Dimension, Links, Network, NodeId, Torus};

fn network(dimensions: impl IntoIterator<Item = (u32, bool)>) -> Network {
    Network::Torus(
        Torus::new(
            dimensions.into_iter().map(|(extent, wraps)| Dimension { extent, wraps }).collect(),
            1.0,
        )
        .unwrap(),
    )
}

fn torus(extents: &[u32]) -> Network {
    network(extents.iter().map(|&extent| (extent, true)))
}

fn exact() -> Model {
    Model { jitter: false, ..Model::default() }
}

fn message(from: u32, to: u32, bytes: u64, start_ns: f64) -> Message {
    Message { from: NodeId(from), to: NodeId(to), bytes, start_ns }
}

fn run(network: &Network, model: Model, workload: Workload) -> Report {
    Simulation::new(network, model, workload).unwrap().run(&Control::default()).unwrap()
}

fn synthetic(pattern: Pattern, messages_per_node: u32, mean_gap_ns: f64) -> Workload {
    Workload::Synthetic(Synthetic { pattern, messages_per_node, mean_gap_ns, bytes: 512 })
}

fn any_network() -> impl Strategy<Value = Network> {
    prop::collection::vec((1u32..7, prop::bool::weighted(0.8)), 1..4).prop_map(network)
}

/// Far more than the network can carry, much of it at the same moments.
fn overload() -> impl Strategy<Value = (Network, Vec<Message>)> {
    any_network().prop_flat_map(|network| {
        let node = 0..network.node_count();
        let one = (
            node.clone(),
            node,
            0u64..1500,
            prop_oneof![Just(0.0), Just(16.0), 0.0..200.0, Just(1e9)],
        );
        (
            Just(network),
            prop::collection::vec(
                one.prop_map(|(from, to, bytes, start)| message(from, to, bytes, start)),
                1..120,
            ),
        )
    })
}

fn any_model() -> impl Strategy<Value = Model> {
    let parameters = (
        prop::sample::select(&[2.0, 1.8]),
        prop::sample::select(&[32, 4, 100]),
        prop::sample::select(&[0.1, 0.0, 4.0, 24.0]),
    );
    (parameters, prop::sample::select(&[2, 2, 3, 2048])).prop_map(
        |((bytes_per_ns, chunk_bytes, router_ns), slots)| Model {
            bytes_per_ns,
            chunk_bytes,
            router_ns,
            slots,
            ..exact()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn without_jitter_it_is_the_plain_model_to_the_last_bit((network, messages) in overload(), model in any_model()) {
        let expected = plain::simulate(&Links::new(&network), model, &messages);
        let report = run(&network, model, Workload::Messages(messages));
        prop_assert_eq!(report.chunks, expected.iter().map(|one| one.1).sum::<u64>());
        prop_assert_eq!(report.latencies_ns, expected.iter().map(|one| Some(one.0)).collect::<Vec<_>>());
    }

    #[test]
    fn every_chunk_arrives_once_with_two_slots_under_overload((network, messages) in overload(), jitter: bool, seed: u64) {
        let links = Links::new(&network);
let model = Model { slots: 2, jitter, seed, ..Model::default() };
        let mut on_links = vec![0; links.count()];
let mut chunks = 0;
        for message in messages.iter().filter(|message| message.from != message.to) {
            let own = message.bytes.div_ceil(32).max(1);
            chunks += own;
            links.route(message.from, message.to, |link, _| on_links[link.0 as usize] += own as u32);
        }
        let report = run(&network, model, Workload::Messages(messages.clone()));
        prop_assert!(report.latencies_ns.iter().all(Option::is_some) && report.peak_slots <= 2);
        prop_assert_eq!((report.chunks, report.latencies.count()), (chunks, messages.len() as u64));
        prop_assert_eq!(report.delivered_bytes.iter().sum::<f64>(), messages.iter().map(|one| one.bytes as f64).sum::<f64>());
        prop_assert!(report.completion_ns >= 16.0 * f64::from(on_links.iter().copied().max().unwrap_or(0)));
        prop_assert_eq!(report.link_chunks, on_links);
    }

    #[test]
    fn a_lone_packet_takes_the_closed_form(network in any_network(), ends: [u32; 2], bytes in 0u64..=512, slots in 3u32..6) {
        let [from, to] = ends.map(|end| end % network.node_count());
        let hops = f64::from(Links::new(&network).hops(NodeId(from), NodeId(to)));
let chunks = bytes.div_ceil(32).max(1) as f64;
        let expected = if from == to { 0.1 } else { (hops + chunks - 1.0) * 16.0 + (hops + 1.0) * 0.1 };
        let report = run(&network, Model { slots, ..exact() }, Workload::Messages(vec![message(from, to, bytes, 5.0)]));
        prop_assert!((report.latencies.mean_ns() - expected).abs() < 1e-9, "{report:?}");
    }
}

#[test]
fn a_full_ring_keeps_moving() {
    let messages = (0..8).map(|node| message(node, (node + 3) % 8, 512, 0.0)).collect();
    let report = run(&torus(&[8]), Model { slots: 2, ..exact() }, Workload::Messages(messages));
    assert!(
        (report.completion_ns - 831.4).abs() < 1e-6 && report.latencies.count() == 8,
        "{report:?}"
    );
}

#[test]
fn uniform_traffic_has_the_latencies_of_ross_and_the_hops_of_theory() {
    for (gap, count, latency) in [(100_000.0, 20, 356.0), (1280.0, 50, 526.0), (640.0, 50, 775.8)] {
        let report =
            run(&torus(&[8, 8, 8]), Model::default(), synthetic(Pattern::Uniform, count, gap));
        assert!(
            (report.latencies.mean_ns() / latency - 1.0).abs() < 0.03,
            "{gap}: {}",
            report.latencies.mean_ns()
        );
        assert!((report.mean_hops() / 6.01174 - 1.0).abs() < 0.01);
        assert!(
            [0.5, 0.9, 0.99, 1.0].map(|share| report.latencies.percentile_ns(share)).is_sorted()
        );
    }
}

#[test]
fn no_pattern_is_sustained_above_its_saturation() {
    let gap = |pattern: Pattern, network: &Network| {
        pattern.saturating_gap_ns(Simulation::torus(network).unwrap(), &exact(), 512).unwrap()
    };
    assert!((512.0 / gap(Pattern::Uniform, &torus(&[8, 8, 8])) - 1.597).abs() < 1e-3);
    assert_eq!(
        [torus(&[8, 8, 8]), torus(&[4, 4, 2])]
            .map(|network| 512.0 / gap(Pattern::Neighbour, &network)),
        [12.0, 6.0]
    );
    for pattern in [Pattern::Uniform, Pattern::Neighbour, Pattern::Diagonal] {
        let network = torus(&[6, 4]);
        let slowness = run(&network, exact(), synthetic(pattern, 400, 0.0)).completion_ns
            / (400.0 * gap(pattern, &network));
        assert!((1.0..1.5).contains(&slowness), "{pattern:?}: {slowness}");
    }
}

#[test]
fn percentiles_are_those_of_the_latencies() {
    let messages = (1..=100).map(|count| message(0, 1, 32 * count, 1e5 * count as f64)).collect();
    let report = run(&torus(&[4]), exact(), Workload::Messages(messages));
    for (share, at) in [(0.5, 49), (0.9, 89), (1.0, 99)] {
        assert_eq!(Some(report.latencies.percentile_ns(share)), report.latencies_ns[at]);
    }
}

#[test]
fn the_seed_decides_the_run_and_jitter_leaves_the_traffic_alone() {
    let with = |seed, jitter| {
        run(
            &torus(&[4, 5]),
            Model { seed, jitter, ..Model::default() },
            synthetic(Pattern::Uniform, 20, 300.0),
        )
    };
    assert_eq!(with(7, true), with(7, true));
    assert_ne!(with(7, true).link_chunks, with(7 + (1 << 32), true).link_chunks);
    assert_eq!(with(7, true).link_chunks, with(7, false).link_chunks);
}

#[test]
fn a_what_if_scales_both_sides_alike_to_its_budget() {
    let flows = |hops: u32, bytes: f64| {
        (0..8)
            .map(|node| Flow { from: NodeId(node), to: NodeId((node + hops) % 8), bytes })
            .collect::<Vec<_>>()
    };
    let compared = |bytes| {
        compare(
            &torus(&[8]),
            exact(),
            [&flows(1, bytes), &flows(3, bytes)],
            48_000,
            &Control::default(),
        )
        .unwrap()
    };
    let small = compared(100.0);
    let huge = compared(1e30);
    assert_eq!((small.scale, small.reports.map(|report| report.chunk_hops())), (1.0, [32, 96]));
    let one_sided =
        compare(&torus(&[8]), exact(), [&[], &flows(3, 100.0)], 48_000, &Control::default())
            .unwrap();
    assert_eq!(
        (one_sided.scale, one_sided.reports.map(|report| report.chunk_hops())),
        (1.0, [0, 96])
    );
    let [near, far] = huge.reports;
    assert!(huge.scale < 1e-20 && far.chunk_hops().abs_diff(48_000) <= 24, "{}", far.chunk_hops());
    assert!((2.9..3.3).contains(&(far.completion_ns / near.completion_ns)));
}

#[test]
fn a_slow_router_adds_its_delay_to_each_hop() {
    for router_ns in [24.0, 1e6] {
        let report = run(
            &torus(&[2000]),
            Model { router_ns, ..Model::default() },
            Workload::Messages(vec![message(0, 1000, 32, 0.0)]),
        );
        let jitter = report.completion_ns - 1000.0 * 16.0 - 1001.0 * router_ns;
        assert!((950.0..1250.0).contains(&jitter), "{jitter}");
    }
}

#[test]
fn a_run_ends_before_it_holds_too_many_chunks() {
    let flood = Synthetic {
        pattern: Pattern::Neighbour,
        messages_per_node: 2,
        mean_gap_ns: 0.0,
        bytes: 1 << 20,
    };
    let model = Model { chunk_bytes: 1, packet_bytes: 4096, slots: 1 << 20, ..exact() };
    let refusal = Simulation::new(&torus(&[64]), model, Workload::Synthetic(flood))
        .unwrap()
        .run(&Control::default())
        .unwrap_err();
    assert!(refusal.to_string().contains("in the network at once"), "{refusal}");
}
