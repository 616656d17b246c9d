use serde_json::json;

use super::*;

/// Four nodes of two sockets, whose cores have the OS CPUs 0,4 / 2,6 / 1,5 / 3,7.
fn interleaved() -> DescribedMachine {
    let node_files =
        vec![(None, rankwise_api::NodeFile::read(&data("node-interleaved.xml")[..]).unwrap())];
    rankwise_api::Import { node_files, ..Default::default() }
        .read(&data("tree-crlf.conf")[..])
        .unwrap()
        .machine
}

fn used(placed: &v1::Placement) -> Vec<String> {
    let mut used: Vec<_> = (0..placed.hosts.len())
        .map(|r| format!("{} {} {}", placed.hosts[r], placed.cores[r], placed.cpus[r]))
        .collect();
    used.sort();
    used
}

#[test]
fn a_job_keeps_to_its_cpus_and_tasks() {
    let machine = interleaved();
    let allocation = json!([{"hosts": "n1", "cpus": "1-2,6"}, {"hosts": "n2", "cores": "3"}, {"hosts": "n3", "tasks": 1}]);
    let placed = place(&machine, json!({"pattern": "ring:4", "allocation": allocation})).unwrap();
    assert_eq!(used(&placed), ["n1 1 2,6", "n1 2 1", "n2 3 3,7", "n3 0 0,4"]);
    let pairs = place(
        &machine,
        json!({"pattern": "ring:2", "cpus_per_rank": 4, "allocation": [{"hosts": "n1", "tasks": 2}]}),
    );
    assert_eq!(used(&pairs.unwrap()), ["n1 0 0,2,4,6", "n1 2 1,3,5,7"]);
    for (allocation, cause) in [
        (allocation, "the job has 5 ranks, but the allocation has only 4"),
        (json!([{"hosts": "n[1-4]", "cpus": "0,4", "tasks": 2}]), "n1 is to take 2 tasks"),
        (json!([{"hosts": "n1", "cores": "4"}]), "n1 has no core 4"),
        (json!([{"hosts": "n1"}, {"hosts": "n[1-2]"}]), "allocation 1: n1 has an earlier share"),
        (json!([{"hosts": "n1", "cpus": "3-1"}]), "expected numbers"),
        (json!([{"hosts": "n1", "cpus": "64"}]), "no core that a job may use"),
    ] {
        refused(place(&machine, json!({"pattern": "ring:5", "allocation": allocation})), cause);
    }
}

#[test]
fn ranks_share_cores_when_asked_to() {
    let request = json!({"pattern": "ring:4,group=2", "by_thread": true, "allocation": [{"hosts": "n1", "cpus": "0,3-4,7", "tasks": 4}]});
    let placed = place(&interleaved(), request).unwrap();
    assert_eq!(used(&placed), ["n1 0 0", "n1 1 4", "n1 6 3", "n1 7 7"]);
    assert_eq!((&placed.shares[0].within[..], placed.shares[0].share), ("core", 1.0));
    let reserved = read("NodeName=n1 CoresPerSocket=2 ThreadsPerCore=2 CpuSpecList=0").unwrap();
    assert_eq!(
        used(&place(&reserved, json!({"pattern": "ring:2", "by_thread": true})).unwrap()),
        ["n1 2 2", "n1 3 3"]
    );
}

#[test]
fn a_node_without_os_numbers_takes_them_from_the_request() {
    let machine =
        read("NodeName=n1 Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 CoreSpecCount=1").unwrap();
    let allocation = json!([{"hosts": "n1", "cpus": "1-3,5-7", "cpu_order": "0,4,2,6,1,5,3,7"}]);
    assert_eq!(
        used(&place(&machine, json!({"pattern": "ring:2", "allocation": allocation})).unwrap()),
        ["n1 1 2,6", "n1 2 1,5"]
    );
    let assumed = place(&machine, json!({"pattern": "ring:3", "launcher": "slurm"})).unwrap();
    assert_eq!(used(&assumed), ["n1 0 0-1", "n1 1 2-3", "n1 2 4-5"]);
    assert!(assumed.warnings[0].contains("no OS numbers"));
}

#[test]
fn a_job_stays_on_one_island() {
    for (file, nodes) in [("tree-islands.conf", "n[2-3],g[1-3]"), ("ring-basic.conf", "n[3-7]")] {
        let machine = read(data(file)).unwrap();
        let placed = place(&machine, json!({"pattern": "ring:3", "nodes": nodes})).unwrap();
        assert!(
            placed.hosts.iter().all(|host| distance(&machine, host, &placed.hosts[0]).is_finite())
        );
        refused(
            place(&machine, json!({"pattern": "ring:5"})),
            "no island has room for more than 4",
        );
        let control = Control::default();
        let mut request =
            v1::ScoreRequest { hosts: placed.hosts, cores: placed.cores, ..Default::default() };
        let mut traffic = rankwise_api::JobTraffic::Pattern("ring:3".into());
        assert_eq!(
            rankwise_api::score(machine.cluster(), &mut traffic, &request, &control).unwrap().cost,
            placed.cost
        );
        request.hosts[0] = "n1".into();
        refused(
            rankwise_api::score(machine.cluster(), &mut traffic, &request, &control),
            "spans islands",
        );
    }
}

#[test]
fn each_launcher_gets_the_same_placement() {
    let machine = interleaved();
    let allocation = json!([{"hosts": "n[1,3]", "cpus": "1-3,5-7", "tasks": 2}]);
    let placed = |launcher: &str| {
        place(
            &machine,
            json!({"pattern": "stencil:2x2,bytes=1x100", "allocation": allocation, "launcher": launcher}),
        )
    };
    let files = |launcher| {
        placed(launcher).unwrap().files.into_iter().map(|file| file.content).collect::<Vec<_>>()
    };
    let v1::Placement { hosts, cores, cpus, .. } = placed("").unwrap();
    let by_rank =
        |line: &dyn Fn(usize) -> String| (0..4).map(|rank| line(rank) + "\n").collect::<String>();
    let on = |host: &str| (0..4).filter(|&rank| hosts[rank] == host).collect::<Vec<_>>();
    let held = String::from("# rankwise: slots count only the cores that the job holds\n");
    assert_eq!(
        files("rankfile"),
        [held + &by_rank(&|r| format!("rank {r}={} slot={}", hosts[r], cores[r] - 1))]
    );
    let all = String::from("# rankwise: slots count all the cores of a node\n");
    assert_eq!(
        files("rankfile-unconfined"),
        [all + &by_rank(&|r| format!("rank {r}={} slot={}", hosts[r], cores[r]))]
    );
    assert_eq!(files("slurm"), [by_rank(&|r| hosts[r].clone()), by_rank(&|r| cpus[r].clone())]);
    let hydra = |host| {
        format!(
            "{host}:2 binding=user:{}\n",
            on(host).iter().map(|&r| cpus[r].replace(',', "+")).collect::<Vec<_>>().join(",")
        )
    };
    let lines =
        hosts.iter().map(|host| if host == "n1" { "0" } else { "1" }).collect::<Vec<_>>().join(",");
    assert_eq!(files("hydra"), [hydra("n1") + &hydra("n3"), lines + "\n"]);
    let cray = |host| {
        let mut ranks = on(host);
        ranks.sort_by_key(|&rank| cores[rank]);
        format!("{},{}\n", ranks[0], ranks[1])
    };
    assert_eq!(files("cray"), [cray("n1") + &cray("n3")]);
    assert_eq!(files("vcoord"), [by_rank(&|r| format!("({})", u8::from(hosts[r] == "n3")))]);
    refused(placed("bgq"), "needs a torus of five dimensions");
}

#[test]
fn coordinates_count_from_the_corner_of_the_job() {
    let lines = |dims: Value, nodes: &str, ranks: u32, launcher: &str| {
        let described = json!({"network": {"torus": {"dims": dims, "hop_cost": 9}}, "node": {"levels": [{"name": "core", "count": 2, "cost": 1}]}});
        let request =
            json!({"pattern": format!("ring:{ranks}"), "nodes": nodes, "launcher": launcher});
        let placed = place(&read(described.to_string()).unwrap(), request).unwrap();
        let mut lines: Vec<_> = placed.files[0]
            .content
            .lines()
            .zip(placed.hosts)
            .map(|(line, host)| format!("{host} {line}"))
            .collect();
        lines.sort();
        lines.dedup();
        lines
    };
    assert_eq!(
        lines(json!([4, 4, 4]), "n[4,7,20,23]", 8, "vcoord"),
        ["n20 (1,0,1)", "n23 (1,0,0)", "n4 (0,0,1)", "n7 (0,0,0)"]
    );
    assert_eq!(
        lines(json!([4, 1, 1, 1, 2]), "n[4-5]", 4, "bgq"),
        ["n4 0 0 0 0 0 0", "n4 0 0 0 0 0 1", "n5 0 0 0 0 1 0", "n5 0 0 0 0 1 1"]
    );
}

#[test]
fn a_job_takes_the_island_where_it_can_cost_least() {
    let machine = read(
        "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\nSwitchName=top \
            Switches=a,b\nSwitchName=c Nodes=m[1-2]",
    )
    .unwrap();
    let placed = place(&machine, json!({"pattern": "ring:2"})).unwrap();
    assert_eq!((placed.hosts, placed.optimal), (vec!["m1".into(), "m2".into()], true));
}

fn hostfile(file: &str) -> Result<String, String> {
    let hosts = rankwise_api::Text::open(file.as_bytes()).and_then(rankwise_api::hostfile::read);
    let host = |host: &rankwise_api::hostfile::Host| format!("{}={:?}", host.name, host.slots);
    Ok(hosts.map_err(|error| error.to_string())?.iter().map(host).collect::<Vec<_>>().join(" "))
}

#[test]
fn a_hostfile_means_the_same_in_each_launchers_form() {
    for file in [
        "cn2 slots=2\ncn1 slots=3\n",
        "\u{feff}# job 7\r\n\r\n  cn2\tSlots = 2 max_slots=8  # first\r\ncn1 cpu=3\r\nspare slots=0",
        "cn2:2\ncn1:3\n",
        "cn2\ncn1\ncn1\ncn2\ncn1\n",
        "cn2 max-slots=2\ncn1 slots=2\ncn1\n",
    ] {
        assert_eq!(hostfile(file).unwrap(), "cn2=Some(2) cn1=Some(3)", "{file}");
    }
    assert_eq!(hostfile("cn1.site.org\n").unwrap(), "cn1.site.org=None");
    for (file, cause) in [
        ("# nothing\n", "lists no host"),
        ("cn1\ncn2 4\n", "line 2: expected slots=N or max_slots=N after the host, found \"4\""),
        ("cn1 slots=\n", "not a number of slots"),
        ("cn1:2 slots=2\n", "two counts"),
        ("cn[1-4] slots=2\n", "not one host's name"),
        ("cn1,cn2\n", "not one host's name"),
        ("-oProxyCommand\n", "not one host's name"),
        ("cn1 slots=4000000\ncn1 slots=4000000\n", "more than the limit"),
    ] {
        assert!(hostfile(file).unwrap_err().contains(cause), "{file}: {:?}", hostfile(file));
    }
}

#[test]
fn hydra_gets_the_best_placement_that_it_can_start() {
    let flat = |nodes: u32| {
        let network = json!({"torus": {"dims": [nodes / 4, 4], "hop_cost": 10}});
        read(json!({"network": network, "node": {"levels": [{"name": "core", "count": 16, "cost": 1}]}}).to_string())
    };
    for (nodes, pattern, compromise) in [
        (32, "stencil:4x16x8", "whole nodes are reordered"),
        (512, "stencil:16x16x32", "only within each"),
    ] {
        let machine = flat(nodes).unwrap();
        let placed =
            place(&machine, json!({"pattern": pattern, "launcher": "hydra", "effort": "fast"}))
                .unwrap();
        assert!(
            placed.warnings.iter().any(|warning| warning.contains(compromise)),
            "{:?}",
            placed.warnings
        );
        assert!(
            placed.cost <= placed.default_cost
                && placed.hosts.chunk_by(|a, b| a == b).count() == nodes as usize
        );
        let request = json!({"pattern": pattern, "launcher": "hydra", "effort": "fast", "objective": "congestion"});
        refused(place(&machine, request), "Hydra cannot start the full placement");
    }
    refused(
        place(&flat(4).unwrap(), json!({"pattern": "ring:4", "distribution": "cyclic"})),
        "sorted-block",
    );
}
