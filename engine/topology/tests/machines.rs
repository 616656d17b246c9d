use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rankwise_topology::hostlist::Hostlist;
use rankwise_topology::*;

fn levels(shape: &[(u32, f64)]) -> Vec<Level> {
    shape.iter().map(|&(count, cost)| Level { name: "level".into(), count, cost }).collect()
}

fn flat(nodes: u32, hosts: Option<&str>) -> Result<Machine, Error> {
    Machine::new(
        Network::Tree(Hierarchy::network(levels(&[(nodes, 1.0)]))?),
        Hierarchy::node(vec![])?,
        hosts,
    )
}

fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    result.unwrap_err().to_string()
}

#[test]
fn hostlists_expand_as_in_slurm() {
    let cases: Vec<serde_json::Value> =
        serde_json::from_str(include_str!("data/hostlists.json")).unwrap();
    for case in cases {
        let text = case["expr"].as_str().unwrap();
        let hosts = Hostlist::parse(text).ok().map(|list| list.hosts().collect::<Vec<_>>());
        if text == "n[0-65536]" {
            // Slurm caps one range at 65,536 hosts; here a machine may be larger, so only the total
            // is capped.
            assert_eq!(hosts.unwrap().len(), 65_537);
        } else {
            assert_eq!(serde_json::json!(hosts), case["hosts"], "{text}");
        }
    }
}

#[test]
fn bad_hostlists_name_their_fault() {
    let wide = format!("{}[0-999999]", "x".repeat(200));
    for (text, cause) in [
        ("n[1-]", "expected a number"),
        ("n[1, 2]", "expected a number"),
        ("n[[1]]", "expected a number"),
        ("n1-2]", "']' cannot be in a host name"),
        ("a;b", "';' cannot be in a host name"),
        ("-x", "cannot start with '-'"),
        (" , ", "names no host"),
        ("n[0-18446744073709551615]", "limit of 2097152 hosts"),
        ("a[0-9999]b[0-9999]c[0-9999]d[0-9999]e[0-9999]", "limit of 2097152 hosts"),
        ("a[1-2000000],b[1-2000000]", "limit of 2097152 hosts"),
        (&"n[1]".repeat(200), "longer than 253"),
        (&wide, "limit of 128 MiB"),
    ] {
        let message = refusal(Hostlist::parse(text));
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn hosts_map_to_nodes_and_back() {
    let named = flat(4, Some("z,a[09-10],m")).unwrap();
    for (index, host) in (0..).zip(["z", "a09", "a10", "m"]) {
        assert_eq!(
            (named.node_named(host), named.host_name(NodeId(index))),
            (Ok(NodeId(index)), host.into())
        );
    }
    let nodes: Vec<_> = Allocation::from_hostlist(&named, "m,z,m").unwrap().nodes().collect();
    assert_eq!(nodes, [NodeId(0), NodeId(3)]);

    let numbered = flat(8, None).unwrap();
    assert_eq!(numbered.node_named("n7"), Ok(NodeId(7)));
    for other in ["n8", "n07", "n+7", "n", "N7", "7"] {
        assert!(refusal(numbered.node_named(other)).contains("from n0 to n7"), "{other}");
    }
    assert!(refusal(flat(3, Some("a,b,a"))).contains("\"a\" twice"));
    assert!(refusal(flat(3, Some("a,b"))).contains("names 2 hosts, but the network has 3"));
}

#[test]
fn sizes_and_costs_are_checked() {
    let torus = |extents: &[u32], cost| {
        Torus::new(extents.iter().map(|&extent| Dimension { extent, wraps: true }).collect(), cost)
    };
    assert_eq!(torus(&[64, 64, 64, 64, 2], 1.0).unwrap().node_count(), MAX_NODES);
    assert!(refusal(torus(&[65536; 6], 1.0)).contains("limit of 33554432 nodes"));
    assert!(refusal(torus(&[4, 0], 1.0)).contains("dimension 1"));
    for cost in [-1.0, f64::NAN, f64::INFINITY] {
        assert!(refusal(torus(&[4], cost)).contains("hop_cost"));
    }
    assert!(
        refusal(Hierarchy::node(levels(&[(512, 1.0), (512, 1.0)])))
            .contains("limit of 65536 cores")
    );
    assert!(refusal(Hierarchy::network(levels(&[(0, 1.0)]))).contains("count of at least 1"));
}

/// The outermost level at which two leaves differ, straight from the definition.
fn level_distance(shape: &[(u32, f64)], mut a: u32, mut b: u32) -> f64 {
    let mut distance = 0.0;
    for &(count, cost) in shape.iter().rev() {
        if a % count != b % count {
            distance = cost;
        }
        a /= count;
        b /= count;
    }
    distance
}

fn shape(depth: std::ops::Range<usize>) -> impl Strategy<Value = Vec<(u32, f64)>> {
    prop::collection::vec((1u32..10, (0u32..50).prop_map(f64::from)), depth)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn distances_follow_the_definition(
        network in shape(1..8), node in shape(0..5), wraps: [bool; 8], is_torus: bool, picks: [(u32, u32); 2], near: bool,
    ) {
        let dimensions: Vec<_> = network.iter().zip(wraps).map(|(l, wraps)| Dimension { extent: l.0, wraps }).collect();
        let built = match is_torus {
            true => Network::Torus(Torus::new(dimensions.clone(), 7.0).unwrap()),
            false => Network::Tree(Hierarchy::network(levels(&network)).unwrap()),
        };
        let machine = Machine::new(built, Hierarchy::node(levels(&node)).unwrap(), None).unwrap();
        let [a, mut b] = picks.map(|(node, core)| Location {
            node: NodeId(node % machine.node_count()),
            core: CoreId(core % machine.node_types()[0].core_count()),
        });
        if near {
            b.node = a.node;
        }
        let expected = if a.node == b.node {
            level_distance(&node, a.core.0, b.core.0)
        } else if is_torus {
            let mut x = a.node.0;
let mut y = b.node.0;
let mut hops = 0;
            for Dimension { extent, wraps } in dimensions.into_iter().rev() {
                let gap = (x % extent).abs_diff(y % extent);
                hops += if wraps { gap.min(extent - gap) } else { gap };
                x /= extent;
y /= extent;
            }
            7.0 * f64::from(hops)
        } else {
            level_distance(&network, a.node.0, b.node.0)
        };
        let metric = machine.metric();
        prop_assert_eq!(metric.distance(metric.address(a), metric.address(b)), expected);
    }
}
