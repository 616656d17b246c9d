//! What `slurm.conf` changes in a topology.

use rankwise_api::{Import, Imported, SlurmNodes};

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
const CUBE: &str = "\
- topology: default
  torus3d:
    toruses:
      - name: pod
        dims: {x: 2, y: 2, z: 2}
        regions: [{dims: {x: 2, y: 2, z: 1}, nodes: 'n[3,99,4,6]'}]
";

fn import_all(topology: &str, conf: &str) -> Result<Imported, Error> {
    let no_include = |_: Option<&str>, _: &str| Err(String::new());
    let slurm_nodes = Some(SlurmNodes::read(conf.as_bytes(), &no_include)?);
    Import { slurm_nodes, ..Default::default() }.read(topology.as_bytes())
}

fn import(topology: &str, conf: &str) -> Result<(DescribedMachine, Vec<String>), Error> {
    import_all(topology, conf).map(|imported| (imported.machine, imported.warnings))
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
        ("RingName=r Nodes=n[1-4]", "r", "must be RING:POSITION"),
        ("RingName=r Nodes=n[2-4]", "r:2", "that ring has 0 nodes"),
        (CUBE, "pod:0:2:0", "outside the torus"),
        (CUBE, "other:0:0:0", "there is no \"other\""),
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
    let Imported { machine, warnings, others } = import_all(VIEWS, conf).unwrap();
    assert!(is_nearer(&machine, "n2", "n3", "n1") && warnings[0].contains("\"racks\" is read"));
    let [other] = &others[..] else { panic!("one other topology is in use") };
    assert!(other.name == "plain" && other.partitions == ["small"]);
    assert!(!is_nearer(&other.machine.as_ref().unwrap().0, "n2", "n3", "n1"));
}

/// The expected hosts are those that `scontrol show topoconf` gave in Slurm 26.05.
#[test]
fn positions_in_rings_and_tori_are_as_in_slurm() {
    let conf = "NodeName=n[1-5]\nNodeName=n6 Topology=default:r1:0\n\
        NodeName=n7 Topology=default:r1:1\nNodeName=n8 Topology=default:r1:5";
    let rings = "RingName=r1 Nodes=n[3,1,99,2,6]\nRingName=r2 Nodes=n[4,7]";
    let (machine, warnings) = import(rings, conf).unwrap();
    assert_eq!(hosts(&machine), ["n6", "n7", "n3", "n1", "n2", "n8", "n4"]);
    assert!(warnings[0].contains("does not define \"n99\""));

    let conf = "NodeName=n[3-4]\nNodeName=n6 Topology=default:pod:0:0:1\n\
        NodeName=n8 Topology=default:pod:1:0:0";
    let (machine, _) = import(CUBE, conf).unwrap();
    assert_eq!(hosts(&machine), ["n3", "n8", "n4", "n6"]);
    let hops = ["n8", "n4", "n6"].map(|host| distance(&machine, "n8", host) / 10.0);
    assert_eq!(hops, [0.0, 2.0, 2.0]);
}

#[test]
fn a_torus_without_positions_is_refused_with_the_command_that_gives_them() {
    let printed = "TorusName=pod1 Dims=2x2x2 Nodes=n[1-8]\n  \
        TorusName=pod1 PlacementDims=2x1x1(2) Anchors=4\n";
    refused(import(printed, "NodeName=n[1-8]"), "scontrol show topoconf");
}
