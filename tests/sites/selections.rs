use serde_json::json;

use super::*;

fn select(machine: &DescribedMachine, request: Value) -> Result<v1::NodeSelection, Error> {
    rankwise_api::select_nodes(
        machine.cluster(),
        &serde_json::from_value(request).unwrap(),
        &Control::default(),
    )
}

#[test]
fn the_recorded_cases_hold() {
    for case in cases("placements.json") {
        let machine = read(data(case["topology"].as_str().unwrap())).unwrap();
        if case["traffic"].is_null() {
            let chosen =
                select(&machine, json!({"count": case["nodes_wanted"], "busy": case["busy"]}));
            assert_eq!(chosen.ok().map(|chosen| chosen.hostlist).as_deref(), case["best"].as_str());
            continue;
        }
        let placed = place(&machine, json!({"pattern": "ring:10"})).unwrap();
        let crossings = (0..10).filter(|&rank| {
            distance(&machine, &placed.hosts[rank], &placed.hosts[(rank + 1) % 10]) > 20.0
        });
        assert_eq!(crossings.count(), case["edges_between_leaves"]);
    }
}

#[test]
fn ties_leave_large_free_regions_whole() {
    let pods = read(data("two-pods.conf")).unwrap();
    let chosen = |count: u32, busy: &str| {
        select(&pods, json!({"count": count, "busy": busy})).unwrap().hostlist
    };
    assert_eq!(chosen(3, ""), "n[0-2]");
    assert_eq!(chosen(3, "n[8-9,16-20]"), "n[21-23]");
    assert_eq!(chosen(8, "n63"), "n[32-39]");
    assert_eq!(chosen(1, "n[48-53]"), "n54");
    let islands = read(data("tree-islands.conf")).unwrap();
    assert_eq!(select(&islands, json!({"count": 2})).unwrap().hostlist, "g[1-2]");
    refused(select(&islands, json!({"count": 5})), "no island has 5 nodes free");
    refused(select(&islands, json!({"count": 1, "free": ""})), "of the 0 that are free");
    refused(select(&islands, json!({"count": 0})), "at least 1");
    refused(
        select(&islands, json!({"count": 1, "busy": "x1"})),
        "busy: host \"x1\" is not in the machine",
    );
}

#[test]
fn a_torus_gives_boxes_round_its_ends_and_beside_busy_nodes() {
    let torus =
        read(json!({"network": {"torus": {"dims": [6, 6], "hop_cost": 1}}}).to_string()).unwrap();
    let wrapped = select(&torus, json!({"count": 4, "free": "n[0,5,30,35,13-16]"})).unwrap();
    assert_eq!(
        (&wrapped.hostlist[..], &wrapped.box_dims[..], wrapped.distance_sum),
        ("n[0,5,30,35]", &[2, 2][..], 8.0)
    );
    let nook = select(&torus, json!({"count": 4, "busy": "n[14-16,20,26]"})).unwrap();
    assert_eq!(nook.hostlist, "n[21-22,27-28]");
    // A line of five is a box, but no compact one.
    let five = select(&read("mesh2D 6 6").unwrap(), json!({"count": 5})).unwrap();
    assert_eq!((five.box_dims.len(), five.distance_sum), (0, 16.0));

    let pod = read(data("yaml-torus.yaml")).unwrap();
    let allowed = select(&pod, json!({"count": 4, "busy": "t[00,03,08]"})).unwrap();
    assert_eq!((&allowed.hostlist[..], allowed.warnings.len()), ("t[10-11,14-15]", 0));
    assert!(select(&pod, json!({"count": 8})).unwrap().warnings[0].contains("may refuse"));
    let rings = read(data("ring-basic.conf")).unwrap();
    assert_eq!(
        select(&rings, json!({"count": 2, "busy": "n[3-4,6-7]"})).unwrap().hosts,
        ["n5", "n8"]
    );
}

#[test]
fn one_call_selects_and_places() {
    let mut described = json!(read(data("two-pods.conf")).unwrap().description());
    described["node"] = json!({"levels": [{"name": "core", "count": 4, "cost": 1}]});
    described["node_types"] = json!([{"hosts": "n[8-9]"}]);
    let machine = read(described.to_string()).unwrap();
    let placed =
        place(&machine, json!({"pattern": "ring:12", "select": {"busy": "n[1-7,11-20]"}})).unwrap();
    assert_eq!((placed.selection.unwrap().hostlist, placed.node_count), ("n[21-23]".into(), 3));
    let uneven =
        place(&machine, json!({"pattern": "ring:9", "select": {"free": "n[8-11]"}})).unwrap();
    assert_eq!(uneven.selection.unwrap().hostlist, "n[8,10-11]");
    let large =
        place(&machine, json!({"pattern": "ring:5", "select": {"free": "n[8-9,63]", "count": 2}}))
            .unwrap();
    assert_eq!(large.selection.unwrap().hostlist, "n[8,63]");
    let wide = place(
        &machine,
        json!({"pattern": "ring:2", "cores_per_rank": 4, "select": {"free": "n[8-10,16]"}}),
    )
    .unwrap();
    assert_eq!(wide.selection.unwrap().hostlist, "n[10,16]");
    refused(place(&machine, json!({"pattern": "ring:12", "select": {"count": 2}})), "only 8 cores");
    refused(place(&machine, json!({"pattern": "ring:2", "select": {}, "nodes": "n1"})), "not both");
}
