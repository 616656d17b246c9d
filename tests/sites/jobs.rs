//! One description of a job, whichever request it is in.

use rankwise_api::network::{load_links, simulate_what_if};
use rankwise_api::{Import, NodeFile, SlurmNodes, score};
use serde_json::json;

use super::*;

fn two_sockets(cores: u32) -> DescribedMachine {
    let levels = json!([{"name": "socket", "count": 2, "cost": 3}, {"name": "core", "count": cores, "cost": 1}]);
    let node = json!({"levels": levels, "threads_per_core": 2});
    read(json!({"network": {"torus": {"dims": [4], "hop_cost": 10}}, "node": node}).to_string())
        .unwrap()
}

#[test]
fn a_count_per_node_or_of_tasks_is_spread_over_the_sockets_unless_it_is_packed() {
    let machine = two_sockets(32);
    let on_second_socket = |request: Value| {
        place(&machine, request).unwrap().cores.iter().filter(|&&core| core >= 32).count()
    };
    let tasks = json!([{"hosts": "n[0-1]", "tasks": 4}]);
    assert_eq!(on_second_socket(json!({"pattern": "ring:64", "ranks_per_node": 32})), 32);
    assert_eq!(
        on_second_socket(json!({"pattern": "ring:8", "allocation": tasks, "cpus_per_rank": 8})),
        4
    );
    assert_eq!(
        on_second_socket(
            json!({"pattern": "ring:64", "ranks_per_node": 32, "distribution": "block"})
        ),
        32
    );
    assert_eq!(
        on_second_socket(json!({"pattern": "ring:64", "ranks_per_node": 32, "fill": "pack"})),
        0
    );
    assert_eq!(on_second_socket(json!({"pattern": "ring:32"})), 0);
}

#[test]
fn every_request_reads_a_job_alike() {
    let machine = two_sockets(2);
    let control = Control::default();
    for mut job in [
        json!({"by_thread": true}),
        json!({"cpus_per_rank": 2}),
        json!({"ranks_per_node": 3, "fill": "pack"}),
    ] {
        job["pattern"] = "stencil:4x3,bytes=64".into();
        let mut traffic = JobTraffic::Pattern("stencil:4x3,bytes=64".into());
        let placed = place(&machine, job.clone()).unwrap();
        job["hosts"] = json!(placed.hosts);
        job["cores"] = json!(placed.cores);
        let cluster = machine.cluster();
        let scored =
            score(cluster, &mut traffic, &serde_json::from_value(job.clone()).unwrap(), &control)
                .unwrap();
        assert_eq!((scored.cost, scored.default_cost), (placed.cost, placed.default_cost), "{job}");
        let between_nodes: f64 = placed
            .shares
            .iter()
            .filter(|share| share.within.contains("hop"))
            .map(|share| share.bytes)
            .sum();
        let loads = load_links(
            cluster,
            &mut traffic,
            &serde_json::from_value(job.clone()).unwrap(),
            &control,
        )
        .unwrap();
        assert!(between_nodes > 0.0 && loads.placed.unwrap().total_bytes >= between_nodes, "{job}");
        let runs = simulate_what_if(
            cluster,
            &mut traffic,
            &serde_json::from_value(job.clone()).unwrap(),
            &control,
        );
        assert!(runs.unwrap().placed.unwrap().messages_delivered > 0, "{job}");
    }
}

#[test]
fn a_faulty_option_is_refused_before_the_traffic_is_built() {
    let machine = two_sockets(2);
    for (options, cause) in [
        (json!({"effort": "fats"}), "effort is"),
        (json!({"fill": "loose"}), "fill is"),
        (json!({"launcher": "slrum"}), "launcher is"),
        (json!({"launcher": "bgq"}), "five dimensions"),
        (json!({"nodes": "cn1"}), "not in the machine"),
        (json!({"ranks_per_node": 5}), "ranks per node is 5"),
        (json!({"time_limit_seconds": -1}), "time limit"),
    ] {
        let mut traffic = JobTraffic::Pattern("alltoall:6000".into());
        let request = serde_json::from_value(options).unwrap();
        refused(
            rankwise_api::place(machine.cluster(), &mut traffic, &request, &Control::default()),
            cause,
        );
        assert!(matches!(traffic, JobTraffic::Pattern(_)), "{cause}");
    }
}

#[test]
fn all_islands_count_for_the_choice_and_for_optimal() {
    let far = |at| {
        format!(
            "SwitchName=a{at} Nodes=x{at}\nSwitchName=b{at} Nodes=y{at}\nSwitchName=t{at} \
             Switches=a{at},b{at}\n"
        )
    };
    let machine =
        read((0..3000).map(far).collect::<String>() + "SwitchName=near Nodes=z[1-2]\n").unwrap();
    let placed = place(&machine, json!({"pattern": "ring:2,bytes=1"})).unwrap();
    assert_eq!(
        (placed.hosts, placed.cost, placed.optimal),
        (vec!["z1".into(), "z2".into()], 80.0, true)
    );

    let request = serde_json::from_value(json!({"hosts": ["x7", "y7"], "cores": [0, 0]})).unwrap();
    let mut traffic = JobTraffic::Pattern("ring:2,bytes=1".into());
    let scored = score(machine.cluster(), &mut traffic, &request, &Control::default()).unwrap();
    assert_eq!((scored.cost, scored.lower_bound, scored.optimal), (160.0, 80.0, false));
}

#[test]
fn coordinates_count_the_nodes_that_take_no_rank_too() {
    let cores = |count: u32| json!({"levels": [{"name": "core", "count": count, "cost": 1}]});
    let tree = json!({"tree": {"levels": [{"name": "node", "count": 3, "cost": 20}]}});
    for network in [tree, json!({"torus": {"dims": [8], "hop_cost": 10}})] {
        let machine = json!({"network": network, "node": cores(2), "node_types": [{"hosts": "n0", "node": cores(1)}]});
        let request = json!({"pattern": "ring:2", "nodes": "n[0-2]", "cores_per_rank": 2, "launcher": "vcoord"});
        assert_eq!(
            place(&read(machine.to_string()).unwrap(), request).unwrap().files[0].content,
            "(1)\n(2)\n"
        );
    }
}

/// hwloc's view of two sockets, each with so many NUMA nodes of two cores.
fn node_xml(numa_nodes: u32) -> String {
    let object = |kind: &str, first: u32, count: u32, inside: String| {
        let set = ((1u32 << count) - 1) << first;
        format!(r#"<object type="{kind}" os_index="{first}" cpuset="{set:#x}">{inside}</object>"#)
    };
    let core = |at| object("Core", at, 1, object("PU", at, 1, String::new()));
    let group = |at| {
        object(
            "Group",
            2 * at,
            2,
            object("NUMANode", 2 * at, 2, String::new()) + &core(2 * at) + &core(2 * at + 1),
        )
    };
    let socket = |at: u32| {
        object(
            "Package",
            2 * numa_nodes * at,
            2 * numa_nodes,
            (numa_nodes * at..numa_nodes * (at + 1)).map(group).collect(),
        )
    };
    format!(
        r#"<topology version="2.0">{}</topology>"#,
        object("Machine", 0, 4 * numa_nodes, socket(0) + &socket(1))
    )
}

#[test]
fn a_level_costs_the_same_on_every_imported_node_type() {
    let file = |numa_nodes| NodeFile::read(node_xml(numa_nodes).as_bytes()).unwrap();
    let no_include = |_: Option<&str>, _: &str| Err(String::new());
    let import = Import {
        slurm_nodes: Some(
            SlurmNodes::read(&b"NodeName=n[1-3] Sockets=2 CoresPerSocket=2\nNodeName=n4 Sockets=4 CoresPerSocket=1"[..], &no_include)
                .unwrap(),
        ),
        node_files: vec![(Some("n2".into()), file(1)), (Some("n3".into()), file(2))],
        ..Default::default()
    };
    let machine = import.read(&b"SwitchName=all Nodes=n[1-4]\n"[..]).unwrap().machine;
    let costs = |node: &rankwise_topology::Node| {
        node.levels()
            .iter()
            .map(|level| format!("{} {}", level.name, level.cost))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let found: Vec<String> = machine.cluster().node_types().iter().map(costs).collect();
    assert_eq!(
        found,
        ["socket 4, core 1", "socket 4, core 1", "socket 4, numa 3, core 1", "socket 4, core 1"]
    );
}

#[test]
fn a_placement_that_ignores_the_fill_is_compared_with_packed_ones_on_other_islands() {
    let node = |core_cost: u32| {
        let cores = json!({"name": "core", "count": 2, "cost": core_cost});
        json!({"levels": [{"name": "socket", "count": 2, "cost": 9}, cores]})
    };
    let switches = json!([{"name": "a", "nodes": "far"}, {"name": "b", "nodes": "near"}]);
    let machine = json!({
        "network": {"switch_graph": {"switches": switches}},
        "node": node(2),
        "node_types": [{"hosts": "near", "node": node(1)}],
    });
    let machine = read(machine.to_string()).unwrap();
    let request = json!({"hosts": ["far", "far"], "cores": [0, 1], "ranks_per_node": 2});
    let request = serde_json::from_value(request).unwrap();
    let mut traffic = JobTraffic::Pattern("ring:2,bytes=1".into());
    let scored = score(machine.cluster(), &mut traffic, &request, &Control::default()).unwrap();
    assert_eq!((scored.cost, scored.lower_bound, scored.optimal), (8.0, 4.0, false));
}
