//! Speeds and dragonflies from a site's own files.

use rankwise_api::{Import, SlurmNodes, Speeds, Xnames};

use super::times::{links, transfer};
use super::*;

const TREE: &str = "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\nSwitchName=c Nodes=n9\n\
    SwitchName=top Switches=a,b,c";

fn dump(name: &str) -> String {
    String::from_utf8(data(name)).unwrap()
}

fn import(file: &str, conf: &str, rest: Import) -> Result<(DescribedMachine, String), Error> {
    let no_include = |_: Option<&str>, _: &str| Err(String::new());
    let slurm_nodes = (!conf.is_empty()).then(|| SlurmNodes::read(conf.as_bytes(), &no_include));
    let imported =
        Import { slurm_nodes: slurm_nodes.transpose()?, ..rest }.read(file.as_bytes())?;
    Ok((imported.machine, imported.warnings.join("\n")))
}

/// In GB/s, of the links that carry bytes from one host to another and whose names fit.
fn speed(
    machine: &DescribedMachine,
    hosts: [&str; 2],
    fits: impl Fn(&v1::LinkLoad) -> bool,
) -> f64 {
    let used = links(machine, &hosts, transfer(1e9)).links;
    used.into_iter().filter(fits).map(|link| link.bytes / link.seconds.unwrap() / 1e9).sum()
}

#[test]
fn a_dump_gives_each_named_host_the_speeds_of_its_cables() {
    let answers: Value = serde_json::from_slice(&data("fabrics.json")).unwrap();
    for (file, answer) in answers.as_object().unwrap() {
        let machine = read(dump(file)).unwrap();
        let switches = serde_json::to_value(machine.description()).unwrap();
        let switches = switches["network"]["switch_graph"]["switches"].as_array().unwrap();
        let has = |list: &Value, host: &str| {
            let list = rankwise_api::hostlist::Hostlist::parse(list.as_str().unwrap_or_default());
            list.is_ok_and(|list| list.hosts().any(|own| own == host))
        };
        let expected = answer["hosts"].as_array().unwrap();
        assert_eq!(hosts(&machine).len(), expected.len(), "{file}");
        for host in expected {
            let name = host["name"].as_str().unwrap();
            let to_switch = |switch: &Value| {
                let mut others = switch["other_cables"].as_array().into_iter().flatten();
                let own = others.find(|other| has(&other["members"], name)).unwrap_or(switch);
                let field = |key: &str| own[key].as_f64().or(switch[key].as_f64());
                field("link_speed").unwrap() * field("cables").unwrap_or(1.0)
            };
            let found: f64 =
                switches.iter().filter(|own| has(&own["nodes"], name)).map(to_switch).sum();
            assert!((8.0 * found - host["Gbps"].as_f64().unwrap()).abs() < 0.1, "{name}: {found}");
        }
        let again = read(serde_json::to_vec(machine.description()).unwrap()).unwrap();
        assert_eq!(again.description(), machine.description());
    }
}

#[test]
fn parallel_cables_rails_and_spines_add_up() {
    let leaves = |link: &v1::LinkLoad| link.direction == "up" && link.dst.starts_with("spine");
    assert_eq!(speed(&read(dump("tapered.txt")).unwrap(), ["cn01", "cn05"], leaves), 25.0);
    let rails = read(dump("rails.txt")).unwrap();
    assert_eq!(speed(&rails, ["gpu1", "gpu5"], leaves), 200.0);
    assert_eq!(speed(&rails, ["gpu1", "gpu2"], |link| link.src == "gpu1"), 50.0);
}

#[test]
fn the_order_of_a_dump_means_nothing() {
    let file = dump("untidy.txt");
    let reversed = file.rsplit("\n\n").collect::<Vec<_>>().join("\n\n").replace('\n', "\r\n");
    assert_eq!(read(reversed).unwrap().description(), read(file).unwrap().description());
}

#[test]
fn nameless_adapters_and_lone_slow_links_are_told() {
    let warnings = |file: &str| import(&dump(file), "", Import::default()).unwrap().1;
    let untidy = warnings("untidy.txt");
    for words in ["3 adapters with no usable host name", "runs at 1xSDR", "runs at 4xEDR"] {
        assert!(untidy.contains(words), "{untidy}");
    }
    for tidy in ["tapered.txt", "rails.txt"].map(warnings) {
        assert!(!tidy.contains("faulty") && !tidy.contains("adapter"), "{tidy}");
    }
}

#[test]
fn slurm_conf_says_which_hosts_of_a_dump_compute() {
    let conf = "NodeName=node[1-4,10],old[1-2] CPUs=4";
    let (machine, warnings) = import(&dump("untidy.txt"), conf, Import::default()).unwrap();
    assert_eq!(hosts(&machine), ["node1", "node2", "node10", "node3", "old1", "old2"]);
    assert!(warnings.contains("\"node4\""), "{warnings}");
    refused(import(&dump("untidy.txt"), "NodeName=x", Import::default()), "a node of slurm.conf");
}

#[test]
fn a_dump_that_is_cut_short_is_refused() {
    let file = dump("tapered.txt");
    refused(read(&file[..file.find("leaf2").unwrap()]), "cut short");
}

#[test]
fn a_taper_divides_the_speed_of_each_leafs_hosts() {
    let with = |speeds| import(TREE, "", Import { speeds, ..Import::default() });
    let speeds = Speeds { nic: Some(10.0), taper: Some(2.0), ..Speeds::default() };
    let (machine, _) = with(speeds).unwrap();
    assert_eq!(speed(&machine, ["n1", "n9"], |link| link.src == "a"), 20.0);
    assert_eq!(speed(&machine, ["n9", "n1"], |link| link.src == "c"), 5.0);
    refused(with(Speeds { taper: Some(0.0), ..speeds }), "above 0");
    refused(with(Speeds { nic: Some(-1.0), ..speeds }), "speed");
    refused(with(Speeds { global_cables: Some(2), ..speeds }), "is for a dragonfly");
}

#[test]
fn slurms_dragonfly_has_links_between_the_children_of_its_root() {
    let conf = "TopologyPlugin=topology/tree\nTopologyParam=Dragonfly\nNodeName=n[1-9]";
    assert!(import(TREE, conf, Import::default()).unwrap().1.contains("--global-cables"));
    let speeds = Speeds { link: Some(25.0), global_cables: Some(2), ..Speeds::default() };
    let (machine, _) = import(TREE, conf, Import { speeds, ..Import::default() }).unwrap();
    let used = links(&machine, &["n1", "n5"], transfer(1e9)).links;
    assert!(used.iter().any(|link| (&*link.src, &*link.dst) == ("a", "b")), "{used:?}");
    assert!(used.iter().all(|link| link.dst != "top"), "{used:?}");
    assert_eq!(route(&machine, "n1", "n5").hops, 3);
}

#[test]
fn xnames_give_a_group_for_each_cabinet_unless_the_site_says_otherwise() {
    let groups_of = |nodes: &str, groups: &[&str], table: &str| {
        let groups: Vec<String> = groups.iter().map(|&group| group.into()).collect();
        let conf = format!("NodeName={nodes}");
        let rest = Import { xnames: Some(Xnames::new(&groups, table)?), ..Import::default() };
        let (machine, _) = import(&conf, &conf, rest)?;
        let all = hosts(&machine);
        Ok(all.windows(2).map(|pair| route(&machine, &pair[0], &pair[1]).hops).collect::<Vec<_>>())
    };
    let nodes = "x9c0s0b0n[0-1],x10c1s0b0n0,x11c0s0b0n0";
    assert_eq!(groups_of(nodes, &[], "").unwrap(), [2, 3, 3]);
    assert_eq!(groups_of(nodes, &["x[10-11]"], "").unwrap(), [2, 3, 2]);
    let table = "Nodes\r\nhost;xname\r\nnid1;x9c0s0b0n0\r\n\r\nX10C0S0B0N0 nid2\rnid3: x10c0s1b0n0";
    assert_eq!(groups_of("nid[1-3]", &[], table).unwrap(), [3, 2]);
    refused(groups_of("nid[1-4]", &[], table), "\"nid4\" is no xname");
    refused(groups_of("nid1", &[], "nid1 x1c0s0b0n0\nnid1 x2c0s0b0n0"), "two xnames");
    refused(groups_of(nodes, &["x9", "x[9-10]"], ""), "in two groups");
}
