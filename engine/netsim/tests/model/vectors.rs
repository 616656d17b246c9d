use rankwise_netsim::{Model, Pattern, Workload};
use rankwise_topology::{LinkEnds, Links, NodeId};
use serde_json::{Value, json};

use crate::{exact, message, run, synthetic, torus};

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn routes_patterns_and_timings_are_those_of_ross() {
    let file = flate2::read::GzDecoder::new(&include_bytes!("../data/torus-routes.json.gz")[..]);
    let vectors: Value = serde_json::from_reader(std::io::BufReader::new(file)).unwrap();
    for case in list(&vectors["tori"]) {
        let shape: Vec<u32> = serde_json::from_value(case["shape"].clone()).unwrap();
        let network = torus(&shape);
        let links = Links::new(&torus(&shape));
        let node = |theirs: &Value| {
            let digit = |(ours, rest): (u32, u32), extent: &u32| {
                (ours * extent + rest % extent, rest / extent)
            };
            NodeId(shape.iter().fold((0, theirs.as_u64().unwrap() as u32), digit).0)
        };
        for route in list(&case["routes"]) {
            let mut nodes = vec![node(&route["src"])];
            let mut ways = Vec::new();
            links.route(nodes[0], node(&route["dst"]), |link, _| {
                let LinkEnds::Torus { from, to, dimension, plus } = links.ends(link) else {
                    panic!()
                };
                assert_eq!(Some(&from), nodes.last());
                nodes.push(to);
                ways.push(format!("{dimension}{}", if plus { '+' } else { '-' }));
            });
            assert_eq!(
                (nodes, json!(ways.join(" "))),
                (list(&route["nodes"]).iter().map(node).collect(), route["links"].clone())
            );
        }
        let Ok(ring) = rankwise_netsim::Simulation::torus(&network) else { panic!() };
        for pattern in list(&case["patterns"]) {
            let from = node(&pattern["node"]);
            let expected = |theirs: &Value| (!theirs.is_null()).then(|| node(theirs));
            let neighbours =
                (0..2 * shape.len() as u32).map(|index| Pattern::neighbour(ring, from, index));
            assert!(neighbours.eq(list(&pattern["neighbours"]).iter().map(expected)), "{pattern}");
            assert_eq!(Pattern::diagonal(ring, from), expected(&pattern["diagonal"]));
        }
        if let Some(counts) =
            case.get("diagonal").filter(|counts| !counts.is_null() && network.node_count() > 1)
        {
            let report = run(
                &network,
                Model { chunk_bytes: 512, ..exact() },
                synthetic(Pattern::Diagonal, 1, 0.0),
            );
            let found = json!({"flows": report.chunks, "total_hops": report.chunk_hops(), "max_link_flows": report.link_chunks.iter().max()});
            assert_eq!(&found, counts);
        }
        if let Some(counts) = case.get("all_pairs").filter(|counts| !counts.is_null()) {
            let mut flows = vec![0; links.count()];
            let nodes = network.node_count();
            (0..nodes * nodes).for_each(|pair| {
                links.route(NodeId(pair / nodes), NodeId(pair % nodes), |link, _| {
                    flows[link.0 as usize] += 1
                })
            });
            let found = json!({"flows": nodes * (nodes - 1), "total_hops": flows.iter().sum::<u32>(), "max_link_flows": flows.iter().max()});
            assert_eq!(&found, counts);
        }
        for timing in list(&case["timings"]) {
            let [chunk_bytes, chunks] = ["chunk_bytes", "chunks_per_packet"]
                .map(|name| timing[name].as_u64().unwrap() as u32);
            let model = Model {
                bytes_per_ns: timing["bytes_per_ns"].as_f64().unwrap(),
                chunk_bytes,
                packet_bytes: chunk_bytes * chunks,
                ..exact()
            };
            let packet = |one: &Value| {
                message(
                    node(&one[0]).0,
                    node(&one[1]).0,
                    model.packet_bytes.into(),
                    one[2].as_f64().unwrap(),
                )
            };
            let report = run(
                &network,
                model,
                Workload::Messages(list(&timing["packets"]).iter().map(packet).collect()),
            );
            for (found, expected) in report.latencies_ns.iter().zip(list(&timing["latencies_ns"])) {
                assert!(
                    (found.unwrap() - expected.as_f64().unwrap()).abs() < 1e-5,
                    "{shape:?}: {timing}"
                );
            }
        }
    }
}
