use rankwise_api::{Import, NodeFile, SlurmNodes, cpu_list, hostlist};
use serde_json::json;

use super::*;

#[test]
fn topologies_load_as_in_slurm() {
    for case in cases("cases.json") {
        let name = &case["file"];
        let outcome = read(data(case["file"].as_str().unwrap()));
        assert_eq!(outcome.is_ok(), case["valid"], "{name}: {outcome:?}");
        let Ok(machine) = outcome else { continue };
        assert_eq!(hosts(&machine).len(), case["node_count"], "{name}");
        let distances = |key: &str| {
            let pairs: Vec<[String; 2]> = serde_json::from_value(case[key].clone()).unwrap();
            pairs.iter().map(|[a, b]| distance(&machine, a, b)).collect::<Vec<_>>()
        };
        let near = distances("same_leaf");
        let far = distances("different_leaf");
        assert!(
            near.iter().all(|near| far.iter().all(|far| near < far)),
            "{name}: {near:?} {far:?}"
        );
        // What is stored and printed reads back as the same machine.
        assert_eq!(
            read(serde_json::to_vec(machine.description()).unwrap()).unwrap().description(),
            machine.description()
        );
    }
}

#[test]
fn hostlists_expand_as_in_slurm_and_are_written_back() {
    for case in cases("hostlists.json") {
        let outcome = read(format!("SwitchName=s Nodes={}", case["expr"]));
        let Ok(mut expected) = serde_json::from_value::<Vec<String>>(case["hosts"].clone()) else {
            refused(outcome, "line 1: ");
            continue;
        };
        assert_eq!(
            hostlist::Hostlist::parse(&hostlist::write(&expected))
                .unwrap()
                .hosts()
                .collect::<Vec<_>>(),
            expected
        );
        expected.dedup();
        assert_eq!(hosts(&outcome.unwrap()), expected);
    }
    let mut names = ["n10", "n9", "a", "n011", "n11", "n0"];
    hostlist::sort(&mut names);
    assert_eq!(hostlist::write(&names), "a,n[0,9-11,011]");
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (file, cause) in [
        (
            "SwitchName=a Nodes=n1\n\nSwitchName=t Switches=a,b",
            "line 3: switch \"t\": its child \"b\" is not defined",
        ),
        (
            "SwitchName=top Switches=x\nSwitchName=x Switches=x",
            "line 2: switch \"x\": it is below itself",
        ),
        ("SwitchName=a Nodes=n1, n2", "line 1: expected Key=value, found \"n2\""),
        ("SwitchName=a Nodes=n1,\\\n  n2", "line 1: expected Key=value"),
        ("Racks of hall 2\nSwitchName=a Nodes=n1", "line 1: expected Key=value"),
        ("SwitchName=a Nodes=n1 LinkSpeed=fast", "LinkSpeed is \"fast\""),
        ("SwitchName=a Nodes=$(reboot)", "cannot be in a host name"),
        ("Include /etc/passwd", "line 1: Include \"/etc/passwd\" names another file"),
        (
            "SwitchName=a Nodes=n1\nBlockName=b Nodes=n1",
            "line 2: the file has both a tree and a block",
        ),
        ("BlockName=b Nodes=n1\nBlockSizes=0", "line 2: the block size 0"),
        ("BlockSizes=4", "no block holds a node"),
        ("RingName=r Nodes=n[1-17]", "has 17 nodes"),
        ("RingName=r Nodes=n[1-4]\nRingName=s Nodes=n[4-5]", "\"n4\" is in two"),
        ("- topology: t\n  tree:\n    switches:\n    - switch: a\n      nodes: [n1]", "line 5"),
        ("- topology: t\n  flat: true", "a flat topology names no nodes"),
        (
            "NodeName=n1 Arch=x86_64 CoresPerSocket=2\n   CPUAlloc=0 CPUTot=4\n   Sockets=2",
            "line 2: this is what `scontrol show nodes`",
        ),
        (
            &format!(
                "<topology>{}<object type='PU' os_index='0'/>{}</topology>",
                "<object type='Group'>".repeat(40),
                "</object>".repeat(40)
            ),
            "kinds of nested object",
        ),
        ("tleaf 2 2 10 2", "ends before a cost"),
        ("deco 0 4", "must be one of: tleaf"),
        ("<topology><object type='Machine'>", "cut short"),
        (&format!("<topology>{}", "<object>".repeat(100_000)), "nested deeper"),
        (
            &"SwitchName=a Nodes=r[1-1000]n[1-2000]\n"
                .repeat(3)
                .replacen("=a", "=b", 1)
                .replacen("=a", "=c", 1),
            "together pass",
        ),
    ] {
        refused(read(file), cause);
    }
}

#[test]
fn what_scontrol_prints_is_the_same_network() {
    let tree = "SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2]\nSwitchName=b Level=0 LinkSpeed=1 \
        Nodes=n3\nSwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-3] Switches=a,b\n";
    let file = "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n3\nSwitchName=top Switches=a,b";
    assert_eq!(read(tree).unwrap().description(), read(file).unwrap().description());
    let blocks = (1..=8)
        .map(|at| format!("BlockName=b{at} BlockIndex={at} Nodes=n{at} BlockSize=1\n"))
        .collect::<String>();
    let machine =
        read(blocks + "AggregatedBlock=b[1-4] BlockIndex=9 Nodes=n[1-4] BlockSize=4\n").unwrap();
    assert_eq!(["n2", "n4", "n5"].map(|other| distance(&machine, "n1", other)), [40.0, 40.0, 60.0]);
}

#[test]
fn distances_follow_switches_blocks_rings_and_regions() {
    let far = f64::INFINITY;
    for (file, from, expected) in [
        ("tree-uneven.conf", "n1", &[("n3", 20.0, 2), ("n4", 40.0, 4), ("big1", 60.0, 5)][..]),
        ("tree-dual-rail.conf", "n2", &[("n1", 20.0, 2), ("n4", 20.0, 2)]),
        ("tree-islands.conf", "n1", &[("n1", 0.0, 0), ("g1", far, 0)]),
        ("block-basic.conf", "g01", &[("g03", 20.0, 2), ("g05", 40.0, 4), ("g06", 60.0, 6)]),
        (
            "ring-basic.conf",
            "n1",
            &[("n3", 10.0, 1), ("n2", 20.0, 2), ("n4", 10.0, 1), ("n5", far, 0)],
        ),
        (
            "yaml-torus.yaml",
            "t00",
            &[("t03", 10.0, 1), ("t02", 20.0, 2), ("t04", 10.0, 1), ("t13", 30.0, 3)],
        ),
        ("yaml-torus-regions.yaml", "a1", &[("a2", 20.0, 2), ("b0", 20.0, 2), ("b1", 30.0, 3)]),
    ] {
        let machine = read(data(file)).unwrap();
        for &(to, far, hops) in expected {
            assert_eq!(
                (distance(&machine, from, to), route(&machine, from, to).hops),
                (far, hops),
                "{file} {to}"
            );
        }
    }
    assert_eq!(
        route(&read(data("yaml-torus-regions.yaml")).unwrap(), "a1", "b0").hosts,
        ["a1", "(0,0,2)", "b0"]
    );
    let (racks, _) = DescribedMachine::read(&data("yaml-two-views.yaml")[..], "", "racks").unwrap();
    assert!(distance(&racks, "n1-ib", "n3-ib") < distance(&racks, "n1-ib", "n2-ib"));
}

#[test]
fn scotch_targets_keep_their_terminals_and_distances() {
    for case in cases("targets.json") {
        let machine = read(data(case["file"].as_str().unwrap())).unwrap();
        assert_eq!(hosts(&machine).len(), case["terminals"]);
        for [a, b, expected] in
            serde_json::from_value::<Vec<[u32; 3]>>(case["distances"].clone()).unwrap()
        {
            assert_eq!(
                distance(&machine, &format!("n{a}"), &format!("n{b}")),
                f64::from(expected),
                "{}",
                case["file"]
            );
        }
    }
    assert_eq!(distance(&read("HCUB 3").unwrap(), "n0", "n7"), 3.0);
}

#[test]
fn nodes_keep_logical_and_os_numbers_apart() {
    for case in cases("nodes.json") {
        let reply = read(data(case["file"].as_str().unwrap())).unwrap().to_reply("", 0);
        let node = reply.machine.unwrap().node.unwrap();
        let kind = &reply.node_types[0];
        let cpus: Vec<_> = node.cpus.iter().map(|list| cpu_list::parse(list).unwrap()).collect();
        let found = json!([kind.packages, kind.numa_nodes, kind.l3_caches, kind.cores, cpus]);
        let keys = ["packages", "numa_nodes", "l3", "cores", "os_cpus_by_logical_core"];
        assert_eq!(found, json!(keys.map(|key| &case[key])), "{}", case["file"]);
    }
}

#[test]
fn hwloc_agrees_on_every_core_in_both_of_its_versions() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &[&str]| {
        let output = std::process::Command::new(line[0])
            .args(&line[1..])
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let shape = "pack:2 l3:1 group:2 [numa] l2:2 core:2 pu:2(indexes=core:pack)";
    run(&["lstopo-no-graphics", "-i", shape, "--restrict", "0xfffefffc", "node.xml"]);
    let old =
        run(&["lstopo-no-graphics", "-i", "node.xml", "--export-xml-flags", "1", "--of", "xml"]);
    let node = read(std::fs::read(folder.path().join("node.xml")).unwrap())
        .unwrap()
        .description()
        .node
        .clone()
        .unwrap();
    assert_eq!(
        node.levels.iter().map(|level| &level.name[..]).collect::<Vec<_>>(),
        ["socket", "numa", "l2", "core"]
    );
    for (core, cpus) in node.cpus.iter().enumerate() {
        let expected =
            run(&["hwloc-calc", "-i", "node.xml", "--po", "-I", "pu", &format!("core:{core}")]);
        assert_eq!(cpu_list::parse(cpus), cpu_list::parse(expected.trim()));
    }
    assert_eq!(read(old).unwrap().description().node, Some(node));
}

#[test]
fn cores_come_from_slurm_conf_and_node_files() {
    let conf = "ClusterName=Hall\nMaxNodeCount=9\nNodeName=DEFAULT Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 \
        RealMemory=1\nNodeName=n[01-03] CoreSpecCount=3\nInclude \
        %c.conf\nNodeName=login\nPartitionName=p Nodes=ALL";
    let more = "nodename=n[04-05] CoresPerSocket=2 CpuSpecList=1\nNodeName=n06 SocketsPerBoard=1 \
        Boards=2 ThreadsPerCore=1";
    let include = |_: Option<&str>, name: &str| {
        Ok((name.to_owned(), if name == "hall.conf" { more } else { "" }.to_owned()))
    };
    let import = Import {
        slurm_nodes: Some(SlurmNodes::read(conf.as_bytes(), &include).unwrap()),
        node_files: vec![(
            Some("n[05,07]".into()),
            NodeFile::read(&data("node-interleaved.xml")[..]).unwrap(),
        )],
        ..Default::default()
    };
    let rankwise_api::Imported { machine, warnings, .. } =
        import.read(&data("tree-basic.conf")[..]).unwrap();
    let brief = |hosts: &str, node: &Option<v1::Node>| {
        let node = node.clone().unwrap_or_default();
        let counts: Vec<u32> = node.levels.iter().map(|level| level.count).collect();
        format!(
            "{hosts} {counts:?} {} {} {}",
            node.threads_per_core(),
            node.cpus.join("/"),
            node.reserved_cores()
        )
    };
    let described = machine.description();
    assert_eq!(brief("", &described.node), " [2, 4] 2  3,6-7");
    assert_eq!(
        described.node_types.iter().map(|own| brief(&own.hosts, &own.node)).collect::<Vec<_>>(),
        [
            "n04 [2, 2] 2  0",
            "n05 [2, 2] 0 0,4/2,6/1,5/3,7 0",
            "n06 [2, 4] 1  ",
            "n07 [2, 2] 0 0,4/2,6/1,5/3,7 ",
            "n08 [] 0  "
        ]
    );
    assert!(
        matches!(&warnings[..], [stray, bare] if stray.contains("login") && bare.contains("n08")),
        "{warnings:?}"
    );
    let (_, warnings) = DescribedMachine::read(&data("tree-basic.conf")[..], "", "").unwrap();
    assert!(warnings[0].contains("holds no cores"));
    assert_eq!(
        read("NodeName=n1 Boards=2 Sockets=4 CoresPerSocket=3")
            .unwrap()
            .to_reply("", 0)
            .cores_per_node,
        12
    );
}

#[test]
fn parallel_spines_are_one_trunk_for_link_loads() {
    let machine = read(data("tree-fat.conf")).unwrap();
    let control = Control::default();
    let request = json!({"pattern": "ring:2,bytes=5", "hosts": ["cn1", "cn2"], "cores": [0, 0]});
    let mut traffic = rankwise_api::JobTraffic::Pattern("ring:2,bytes=5".into());
    let mut load = |machine: &DescribedMachine, request| {
        rankwise_api::network::load_links(
            machine.cluster(),
            &mut traffic,
            &serde_json::from_value(request).unwrap(),
            &control,
        )
    };
    let links = load(&machine, request).unwrap().placed.unwrap().links;
    let ups: Vec<_> = links
        .iter()
        .filter(|link| link.direction == "up")
        .map(|link| format!("{}>{}", link.src, link.dst))
        .collect();
    assert_eq!((links.len(), ups.join(" ")), (8, "cn1>e1 cn2>e2 e1>c1 +2 e2>c1 +2".into()));
    let rails = read(data("tree-dual-rail.conf")).unwrap();
    let load = load(&rails, json!({"hosts": ["n1", "n4"], "cores": [0, 0]})).unwrap();
    assert_eq!(load.placed.unwrap().total_bytes, 80.0);
}
