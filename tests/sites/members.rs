//! What `slurm.conf` changes in a topology.

use rankwise_api::{Import, SlurmNodes};

use super::*;

const TREE: &str =
    "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\nSwitchName=top Switches=a,b";
const VIEWS: &str = "\
- topology: plain
  cluster_default: true
  flat: true
- topology: racks
  block:
    blocks:
      - {block: a, nodes: 'n[1-2]'}
      - {block: b, nodes: 'n[3-4]'}
";

fn import(topology: &str, conf: &str) -> Result<(DescribedMachine, Vec<String>), Error> {
    let no_include = |_: Option<&str>, _: &str| Err(String::new());
    let slurm_nodes = Some(SlurmNodes::read(conf.as_bytes(), &no_include)?);
    Import { slurm_nodes, ..Default::default() }.read(topology.as_bytes())
}

fn is_nearer(machine: &DescribedMachine, host: &str, near: &str, far: &str) -> bool {
    distance(machine, host, near) < distance(machine, host, far)
}

#[test]
fn a_node_line_overrides_the_topology_file() {
    let blocks = "BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n[3-4]";
    for topology in [TREE, blocks, "BlockName=a\nBlockName=b"] {
        let conf = "NodeName=DEFAULT Topology=default:a\nNodeName=n[1,3]\n\
            NodeName=n[2,4] Topology=other:a,default:b";
        let (machine, warnings) = import(topology, conf).unwrap();
        assert_eq!(hosts(&machine), ["n1", "n3", "n2", "n4"], "{topology}");
        assert!(is_nearer(&machine, "n1", "n3", "n2") && warnings.is_empty(), "{warnings:?}");
    }
}

#[test]
fn a_node_line_may_add_switches() {
    let conf = "NodeName=n[1-3]\nNodeName=n[4-5] Topology=default:top:c";
    let (machine, _) = import(TREE, conf).unwrap();
    assert!(is_nearer(&machine, "n4", "n5", "n3"));
}

#[test]
fn a_unit_that_cannot_hold_the_node_is_refused() {
    for (topology, unit, cause) in [
        (TREE, "c", "there is no switch \"c\""),
        (TREE, "top", "\"top\" is no leaf switch"),
        (TREE, "a:c", "\"a\" has nodes"),
        ("BlockName=a Nodes=n1", "c", "no such block"),
        ("RingName=r Nodes=n[1-4]", "r:2", "positions in a ring"),
    ] {
        refused(import(topology, &format!("NodeName=n1 Topology=default:{unit}")), cause);
    }
}

#[test]
fn hosts_that_slurm_conf_lacks_are_left_out_unless_nodes_are_dynamic() {
    let (machine, warnings) = import(TREE, "NodeName=n[1,3-4] CPUs=8").unwrap();
    assert_eq!(hosts(&machine), ["n1", "n3", "n4"]);
    assert!(matches!(&warnings[..], [one] if one.contains("does not define \"n2\"")));
    let (machine, _) = import(TREE, "MaxNodeCount=9\nNodeName=n[1,3-4] CPUs=8").unwrap();
    assert_eq!(hosts(&machine).len(), 4);
}

#[test]
fn the_topology_of_a_partition_replaces_a_flat_default() {
    let conf = "NodeName=n[1,3]\nNodeName=n2 Topology=racks:b\nNodeName=n4\n\
        PartitionName=small Topology=plain\nPartitionName=gpu Topology=racks";
    let (machine, warnings) = import(VIEWS, conf).unwrap();
    assert!(is_nearer(&machine, "n2", "n3", "n1"));
    assert!(warnings[0].contains("\"racks\" is read") && warnings[1].contains("\"small\" uses"));
}
