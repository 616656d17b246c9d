//! What each operation claims of the budget covers the memory that it really takes.

use std::collections::BTreeSet;

use rankwise::{Client, v1};
use rankwise_proto::OPERATIONS;
use serde_json::{Value, json};

use crate::harness::*;

/// For what no request claims: threads' stacks and buffers.
const SLACK: u64 = 24 << 20;

/// Their requests and replies are small, or come in pages of at most a thousand short items.
const SMALL: [&str; 29] = [
    "ListMachines",
    "GetMachineHistory",
    "DeleteMachine",
    "GetTraffic",
    "ListTraffic",
    "GetTrafficHistory",
    "DeleteTraffic",
    "GetQuota",
    "ListRuleSets",
    "GetRuleSetHistory",
    "DeleteRuleSet",
    "ListPresets",
    "CreateToken",
    "ListTokens",
    "ExpireToken",
    "RevokeToken",
    "WhoAmI",
    "GetAuditLog",
    "GetStats",
    "ListPlacements",
    "GetMode",
    "SetMode",
    "PlanStep",
    "ReportStep",
    "ListSteps",
    "DeleteSteps",
    "GetSavings",
    // Its map has a few hundred sizes in each of a few dozen rows.
    "MapRuleSet",
    // It goes on as GetRuleFile.
    "GetMachineRuleFile",
];

/// Each rule gives one message size another algorithm than its neighbours'.
fn chain(rules: u32) -> String {
    let rule = |at: u32| {
        let leaf = json!({"algorithm": "chain", "parameters": {"segsize": at}});
        let next =
            if at + 1 < rules { json!({"rule": at + 1}) } else { json!({"algorithm": "default"}) };
        let condition = json!({"param": "data_size", "op": "<", "value": at + 1});
        json!({"conditions": [condition], "if_true": leaf, "if_false": next})
    };
    let rules: Vec<Value> = (0..rules).map(rule).collect();
    json!({"library": "ompi-5.0", "collectives": {"bcast": {"rules": rules}}}).to_string()
}

/// A few rules, each of which every path passes, so that the regions multiply.
fn grid(side: u32) -> String {
    let rule = |at: u32| {
        let param = if at < side { "comm_size" } else { "data_size" };
        let next = |last: &str| match at + 1 < 2 * side {
            true => json!({"rule": at + 1}),
            false => json!({"algorithm": last}),
        };
        let condition = json!({"param": param, "op": "<", "value": 3 + at % side});
        json!({"conditions": [condition], "if_true": next("chain"), "if_false": next("binomial")})
    };
    let rules: Vec<Value> = (0..2 * side).map(rule).collect();
    json!({"library": "ompi-5.0", "collectives": {"bcast": {"rules": rules}}}).to_string()
}

fn switches(leaves: u32, spines: u32) -> Value {
    let leaf = |at| json!({"name": format!("l{at}"), "nodes": format!("h{at}x[1-4]")});
    let spine = |at: u32| json!({"name": format!("s{at}"), "switches": "middle", "cost": 100 + at});
    let middle = json!({"name": "middle", "switches": format!("l[0-{}]", leaves - 1)});
    let all: Value = (0..leaves).map(leaf).chain([middle]).chain((0..spines).map(spine)).collect();
    json!({"network": {"switch_graph": {"switches": all}}})
}

fn many(item: Value, count: usize) -> Value {
    vec![item; count].into()
}

struct Meter {
    daemon: Daemon,
    measured: BTreeSet<&'static str>,
    uncovered: Vec<String>,
}

impl Meter {
    fn new() -> Self {
        let home = Home::new();
        let url = Store::Sqlite.create(&home);
        let mut daemon = Daemon::launch(home, &url, |launch| {
            // Freed memory that the allocator keeps would hide what the next call takes.
            launch.env("MIMALLOC_PURGE_DELAY", "0");
            // Whether the kernel has huge pages to round up with differs from run to run.
            launch.env("MIMALLOC_ALLOW_THP", "0");
            launch.args(["--memory", "8GiB", "--threads", "2"])
        });
        daemon.await_address();
        Self { daemon, measured: BTreeSet::new(), uncovered: Vec::new() }
    }

    /// On a fresh daemon that has read the `documents`, since its cache is outside the budget.
    fn measure<T>(
        &mut self,
        operation: &'static str,
        documents: &[&str],
        call: impl FnOnce(&Daemon) -> T,
    ) -> T {
        self.daemon.restart();
        for document in documents {
            assert_eq!(self.daemon.call(&format!("GET /v1/{document}"), "").status, 200);
        }
        std::fs::write(format!("/proc/{}/clear_refs", self.daemon.process_id()), "5").unwrap();
        // How much code is paged in at once depends on the page cache, and not on the call.
        let data = |daemon: &Daemon| daemon.peak_memory() - daemon.code_in_memory();
        let before = data(&self.daemon);
        let outcome = call(&self.daemon);
        let taken = data(&self.daemon).saturating_sub(before);
        let claimed = self.daemon.metric("memory_claimed_peak_bytes");
        let figures = format!("{operation} took {} MiB and claimed {}", taken >> 20, claimed >> 20);
        eprintln!("{figures}");
        self.uncovered.extend((taken > claimed + SLACK).then_some(figures));
        self.measured.insert(operation);
        outcome
    }

    fn call(
        &mut self,
        operation: &'static str,
        documents: &[&str],
        line: &str,
        body: impl ToString,
    ) -> String {
        let body = body.to_string();
        let reply = self.measure(operation, documents, |daemon| daemon.call(line, body));
        assert_eq!(reply.status, 200, "{operation}: {:.300}", reply.text);
        reply.text
    }
}

fn machines(meter: &mut Meter) {
    let named =
        json!({"network": {"torus": {"dims": [400_000], "hop_cost": 1}}, "hosts": "n[1-400000]"});
    let lines: String =
        (0..8).map(|at| format!("SwitchName=s{at} Nodes=h{at}x[1-30000]\n")).collect();
    meter.call("PutMachine", &[], "PUT /v1/machines/named", named);
    meter.call("PutMachine", &[], "PUT /v1/machines/slurm", lines);
    meter.call("PutMachine", &[], "PUT /v1/machines/wide", switches(50_000, 1));
    meter.call("GetMachine", &["machines/wide/hosts?page_size=1"], "GET /v1/machines/wide", "");
    let host = "GET /v1/machines/slurm/host?host=h0x1&to=h7x9";
    meter.call("DescribeHost", &["machines/slurm"], host, "");
    let hosts = "GET /v1/machines/named/hosts?page_size=400000";
    meter.call("ListHosts", &["machines/named"], hosts, "");
    let select = json!({"machine": "named", "count": 100_000});
    meter.call("SelectNodes", &["machines/named"], "POST /v1/node-selections", select);
    let inline = json!({"inline_machine": switches(2000, 2000), "count": 2});
    meter.call("SelectNodes", &[], "POST /v1/node-selections", inline);
}

fn jobs(meter: &mut Meter) {
    let rows: String =
        tangled_pairs(200_000).map(|(a, b, bytes)| format!("{a},{b},{bytes}\n")).collect();
    meter.call("PutTraffic", &[], "PUT /v1/traffic/t?format=csv", rows);
    let counted = tangled_pairs(200_000).map(|(a, b, bytes)| format!("{a},{b},{bytes},{a}\n"));
    let counted = format!("src,dst,bytes,messages\n{}", counted.collect::<String>());
    meter.call("PutTraffic", &[], "PUT /v1/traffic/counted?format=csv", counted);
    meter.call("GetTrafficFile", &["traffic/counted"], "GET /v1/traffic/counted/file", "");
    meter.call("GetTrafficFile", &["traffic/t"], "GET /v1/traffic/t/file", "");
    meter.call("DescribeTraffic", &["traffic/t"], "GET /v1/traffic/t/description", "");
    let times = json!({"default_seconds": [1, 2], "placed_seconds": [1, 2]});
    let comparison = json!({"comparison": {"run_time": times}});
    let kept = "POST /v1/traffic/counted/comparisons";
    meter.call("AddComparison", &["traffic/counted"], kept, comparison);
    for groups in [3, 8, 40] {
        let dragonfly = json!({"groups": groups, "routers_per_group": 8, "nodes_per_router": 8, "link_speed": 25});
        let timed = json!({"network": {"dragonfly": dragonfly}, "node": levels(&[("core", 4, 1)])});
        let timed =
            json!({"inline_machine": timed, "traffic": tangle(groups * 256), "effort": "fast"});
        meter.call("Place", &[], "POST /v1/placements", timed);
    }
    let place = json!({"machine": "preset:mira", "pattern": "ring:300000", "effort": "fast"});
    let placed = meter.measure("Place", &[], |daemon| {
        let placed = daemon.call("POST /v1/placements", place.to_string()).ok();
        // This waits for the record, which the next restart would lose.
        daemon.get(&format!("/v1/placements/{}", placed["id"].as_str().unwrap()));
        placed
    });
    let kept = format!("GET /v1/placements/{}", placed["id"].as_str().unwrap());
    meter.call("GetPlacement", &[], &kept, "");
    meter.call("GetPlacementFile", &[], &format!("{kept}/file?format=rankfile"), "");
    let mut given = json!({"machine": "preset:mira", "pattern": "ring:300000", "hosts": placed["hosts"], "cores": placed["cores"]});
    meter.call("Score", &[], "POST /v1/scores", &given);
    meter.call("LoadLinks", &[], "POST /v1/link-loads", &given);
    given["budget_chunk_hops"] = 1_000_000.into();
    meter.call("SimulateWhatIf", &[], "POST /v1/what-ifs", &given);

    let share =
        |at| json!({"hosts": format!("n{at}"), "cpus": "0-262143", "cpu_order": "0-262143"});
    let shares: Value = (0..255).map(share).collect();
    let shared = json!({"machine": "preset:midplane", "pattern": "ring:8", "allocation": shares});
    meter.call("Place", &[], "POST /v1/placements", shared);
    // Requests that are far larger decoded than sent, and are refused only then.
    let empty = json!({"machine": "preset:midplane", "pattern": "ring:8", "allocation": many(json!({}), 260_000)});
    let refused = meter.measure("Place", &[], |daemon| daemon.post("/v1/placements", &empty));
    refused.refused(400, "allocation 0");
    let graph =
        v1::SwitchGraph { switches: vec![v1::Switch::default(); 1_000_000], ..Default::default() };
    let network =
        Some(v1::Network { kind: Some(v1::network::Kind::SwitchGraph(graph)), dragonfly: None });
    let inline_machine = Some(v1::Machine { network, ..Default::default() });
    meter.measure("Place", &[], |daemon| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let client = Client::connect(&daemon.address).await.unwrap();
            client
                .place(v1::PlaceRequest { inline_machine, ..Default::default() })
                .await
                .unwrap_err()
        })
    });
}

fn rules(meter: &mut Meter) {
    let long = ["rule-sets/few/map", "rule-sets/long/map?collective=barrier"];
    let grid_only = ["rule-sets/few/map", "rule-sets/grid/map"];
    meter.daemon.put("/v1/rule-sets/few", always_bcast(3));
    meter.call("PutRuleSet", &[], "PUT /v1/rule-sets/long", chain(50_000));
    meter.call("PutRuleSet", &[], "PUT /v1/rule-sets/grid", grid(300));
    meter.call("GetRuleFile", &long, "GET /v1/rule-sets/long?library=ompi-6.0", "");
    meter.call("GetRuleFile", &grid_only, "GET /v1/rule-sets/grid?library=ompi-4.1", "");
    meter.call("GetRuleSet", &long, "GET /v1/rule-sets/long/graphs", "");
    meter.call("DiffRuleSets", &long, "GET /v1/rule-sets/long/diff?from=few", "");
    meter.call("DiffRuleSets", &grid_only, "GET /v1/rule-sets/grid/diff?from=few", "");
    meter.call("RollBackRuleSet", &long, "POST /v1/rule-sets/long/rollback", json!({"version": 1}));
    let query = json!({"collective": "bcast", "comm_size": 8, "data_size": 60});
    let queries = json!({"queries": many(query, 65_536)});
    meter.call("Decide", &long, "POST /v1/rule-sets/long/decisions", queries);
    let rule = json!({"conditions": [{"param": "data_size", "op": "<", "value": 64}], "if_true": {"algorithm": "linear"}, "if_false": {"algorithm": "pairwise"}});
    let set = json!({"library": "ompi-6.0", "collectives": {"alltoall": {"rules": [rule]}}});
    meter.daemon.put("/v1/rule-sets/each", set);
    meter.call("GetRuleFile", &[], "GET /v1/rule-sets/each?library=own&max_comm_size=60000", "");
}

fn networks(meter: &mut Meter) {
    let mut batch = |operation, path: &str, body: Value| {
        meter.call(operation, &[], &format!("POST /v1/machines/preset:mira/{path}"), body);
    };
    batch(
        "FindRoutes",
        "routes",
        json!({"pairs": many(json!({"src": "n0", "dst": "n9"}), 200_000)}),
    );
    batch("LocateRanks", "coordinates", json!({"ranks": many(json!(7), 400_000)}));
    batch(
        "FindRanks",
        "ranks",
        json!({"locations": many(json!({"coords": [0, 0, 0, 0, 0, 0]}), 400_000)}),
    );
    let pair = json!({"local": [0, 0, 0, 0, 0, 0], "remote": [1, 0, 0, 0, 0, 0]});
    batch("MapFifos", "fifo-maps", json!({"pairs": many(pair, 300_000)}));
    let message = json!({"src": "n0", "dst": "n1", "bytes": 1});
    let simulation = json!({"machine": "preset:mira", "messages": many(message, 300_000)});
    meter.call("Simulate", &[], "POST /v1/simulations", simulation);
}

#[test]
#[ignore = "slow"]
fn every_operation_claims_what_it_takes() {
    let mut meter = Meter::new();
    machines(&mut meter);
    jobs(&mut meter);
    rules(&mut meter);
    networks(&mut meter);
    let page: Value = meter.call("Backup", &[], "GET /v1/backup", "").parse().unwrap();
    let restore = json!({"records": page["records"], "check_only": true});
    meter.call("Restore", &[], "POST /v1/restores", restore);

    assert!(meter.uncovered.is_empty(), "{:#?}", meter.uncovered);
    for operation in OPERATIONS {
        let (_, name) = operation.rpc.split_once('/').unwrap();
        assert!(meter.measured.contains(name) != SMALL.contains(&name), "{name}");
    }
}
