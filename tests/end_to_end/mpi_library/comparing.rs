//! `compare`, and the results that the daemon keeps.

use serde_json::{Value, json};

use super::*;

on_both_stores!(a_comparison_is_kept_with_its_profile);

/// Eight hosts of four slots under two switches, each cable at 40 Mbit/s. The links set the times
/// here, and not this computer's speed.
#[test]
#[ignore = "needs root"]
fn a_job_that_gains_is_told_from_one_that_cannot_as_root() {
    let home = Home::new();
    let levels =
        json!([{"name": "leaf", "count": 2, "cost": 40}, {"name": "node", "count": 4, "cost": 20}]);
    let node = json!({"levels": [{"name": "core", "count": 4, "cost": 1}]});
    home.write(
        "fabric.json",
        json!({"network": {"tree": {"levels": levels}}, "node": node}).to_string(),
    );
    let script = format!(
        "mpicc -o halo {}
        rankwised --database-url sqlite://store.db 2>log &
        until grep -q listening log; do sleep 0.1; done
        rankwise machine put fabric fabric.json
        export RANKWISE_MACHINE=fabric
        rankwise profile -- mpirun -np 32 ./halo 2 16 1
        rankwise compare --rounds 4 -- mpirun -np 32 ./halo 2 16 1 >gains.txt
        rankwise traffic show halo --json >kept.json
        rankwise compare --rounds 4 --confidence 99 --pattern ring:0 -- mpirun -np 32 ./halo 32 1 1 >same.txt",
        in_project("bench/programs/halo.c").display()
    );
    let path = format!(
        "{}:{}",
        program("rankwise").with_file_name("").display(),
        std::env::var("PATH").unwrap()
    );
    let mut fabric = home.command(in_project("bench/fabric"));
    fabric
        .args(["40", "40", "timeout", "600", "bash", "-ec", &script])
        .env("PATH", path)
        .succeeds();

    assert!(home.read("gains.txt").contains("% less time"), "{}", home.read("gains.txt"));
    assert!(
        home.read("same.txt").contains("no measurable difference"),
        "{}",
        home.read("same.txt")
    );
    let kept: Value = home.read("kept.json").parse().unwrap();
    let comparison = &kept["comparisons"][0];
    assert_eq!((&comparison["rank_count"], &comparison["node_count"]), (&json!(32), &json!(8)));
    assert_eq!(comparison["mpi_time"]["verdict"], "faster", "{kept}");
}

#[test]
fn the_orders_take_turns_on_the_same_input_until_a_run_fails() {
    let home = Home::new();
    home.write("input", "given\n");
    let compare = |script: &str| {
        let line = "compare --rounds 2 --json --pattern ring:0 -- mpirun -n 1 sh -c";
        let mut command = rankwise(&home, line);
        command
            .arg(script)
            .stdin(std::fs::File::open(home.path("input")).unwrap())
            .output()
            .unwrap()
    };
    let output = compare("cat");
    let said = String::from_utf8_lossy(&output.stderr);
    let orders = said.lines().filter_map(|line| line.split_once("of 2, ")?.1.split(':').next());
    assert_eq!(Vec::from_iter(orders), ["default", "placed", "placed", "default"], "{said}");
    assert!(
        said.matches("given").count() == 4 && said.contains("time in MPI is not known"),
        "{said}"
    );
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        result["run_time"]["difference_low"].is_f64() && result["mpi_time"].is_null(),
        "{result}"
    );

    let failed = compare("echo >>runs; exit 7");
    assert_eq!(
        (failed.status.code(), home.read("runs"), failed.stdout),
        (Some(7), "\n".into(), vec![])
    );
    rankwise(&home, "compare --pattern ring:3 -- mpirun -n 1 touch started")
        .fails_with("nothing to compare");
    assert!(!home.path("started").exists());
}

fn a_comparison_is_kept_with_its_profile(store: Store) {
    let mut daemon = Daemon::start(store);
    let recording = r#"%rankwise-recording {"run_seconds": 4, "mpi_seconds": 1}"#;
    let file =
        format!("%%MatrixMarket matrix coordinate real general\n{recording}\n2 2 1\n1 2 5\n");
    daemon.put("/v1/traffic/app", &file);
    let times = json!({"default_seconds": [10, 20, 30], "placed_seconds": [8, 18.1, 27.9], "verdict": "slower"});
    let request =
        json!({"comparison": {"rank_count": 2, "node_count": 1, "run_time": times}}).to_string();
    assert_eq!(daemon.call("POST /v1/traffic/app@1/comparisons", &request).ok()["version"], 2);
    daemon.call("POST /v1/traffic/app@1/comparisons", &request).refused(412, "now at version 2");
    daemon.call("POST /v1/traffic/app/comparisons", "{}").refused(400, "no `run_time`");
    assert_eq!(daemon.send("POST /v1/traffic/app/comparisons", &[], &request).status, 401);

    daemon.restart();
    let shown = daemon.rankwise("traffic show app").succeeds();
    for part in ["took 4 s", "95% INTERVAL", "3 rounds of 2 ranks on 1 node", "10.0% less time"] {
        assert!(shown.contains(part), "{shown}");
    }
    let file_of = |name: &str| daemon.rankwise(&format!("traffic get {name}")).succeeds();
    assert_eq!(file_of("app@1"), file_of("app@2"));
    daemon.put("/v1/traffic/app", &file);
    assert_eq!(daemon.get("/v1/traffic/app/description")["comparisons"], json!([]));
}
