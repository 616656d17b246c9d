//! The main job under a real Open MPI: record a program, upload its traffic, place it, and start it
//! where it was placed.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

on_both_stores!(ranks_are_bound_where_they_were_placed);

const MUCH: f64 = 1_048_576.0;
const LITTLE: f64 = 1024.0;

struct Site(Daemon);

impl Site {
    fn new(store: Store) -> Self {
        let daemon = Daemon::start(store);
        daemon.home.build("partners", Mpi::System);
        Self(daemon)
    }

    fn mpirun(&self, ranks: usize, arguments: &str) -> Command {
        let mut command = self.0.home.command("mpirun");
        command.args([
            "--allow-run-as-root",
            "--oversubscribe",
            "--timeout",
            "120",
            "-np",
            &ranks.to_string(),
        ]);
        // Simultaneous launches race to create a shared session folder.
        command
            .args(["--mca", "btl", "self,vader"])
            .args(arguments.split_whitespace())
            .env("TMPDIR", self.0.home.path(""));
        command
    }

    /// Records a run into the folder `name`, and stores it under that name.
    fn record(&self, name: &str, ranks: usize, program: &str) -> Value {
        std::fs::create_dir(self.0.home.path(name)).unwrap();
        let monitoring = "--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 --mca \
            pml_monitoring_filename";
        self.mpirun(ranks, &format!("{monitoring} {name}/run {program}")).succeeds();
        serde_json::from_str(
            &self.0.rankwise(&format!("traffic put {name} {name} --json")).succeeds(),
        )
        .unwrap()
    }

    /// Records the program, has the daemon write `ranks.txt` for it, and returns each rank's core.
    fn place(&self, ranks: usize, hosts: &[&str], node: Value) -> Vec<usize> {
        let name = format!("run{ranks}");
        assert_eq!(
            self.record(&name, ranks, "./partners")["total_bytes"],
            ranks as f64 * (MUCH + LITTLE)
        );
        let network = json!({"tree": levels(&[("node", hosts.len() as u32, 10)])});
        self.0.put(
            "/v1/machines/here",
            json!({"network": network, "node": node, "hosts": hosts.join(",")}),
        );
        let place = format!("place --machine here --traffic {name}");
        self.0.rankwise(&format!("{place} --format rankfile --output ranks.txt")).succeeds();
        self.0
            .rankwise(&place)
            .succeeds()
            .lines()
            .map(|line| line.rsplit('\t').next().unwrap().parse().unwrap())
            .collect()
    }

    /// The CPUs that each rank says it is bound to.
    fn bindings(&self, ranks: usize, arguments: &str) -> Vec<BTreeSet<u32>> {
        let mut bindings = vec![BTreeSet::new(); ranks];
        for line in self.mpirun(ranks, &format!("{arguments} ./partners")).succeeds().lines() {
            if let ["bound", rank, list] = line.split_whitespace().collect::<Vec<_>>()[..] {
                bindings[rank.parse::<usize>().unwrap()] = cpus(list);
            }
        }
        bindings
    }

    /// The CPUs of this host's logical cores, by hwloc.
    fn cpus_of(&self, cores: &[usize]) -> Vec<BTreeSet<u32>> {
        let ask = |core| {
            self.0
                .home
                .command("hwloc-calc")
                .args(["--po", "-I", "pu", &format!("core:{core}")])
                .succeeds()
        };
        cores.iter().map(|core| cpus(ask(core).trim())).collect()
    }
}

fn cpus(list: &str) -> BTreeSet<u32> {
    let range = |part: &str| {
        let (low, high) = part.split_once('-').unwrap_or((part, part));
        low.parse::<u32>().expect("this test needs two cores")..=high.parse().unwrap()
    };
    list.split(',').flat_map(range).collect()
}

fn ranks_are_bound_where_they_were_placed(store: Store) {
    let site = Site::new(store);
    let two_cores = levels(&[("core", 2, 1)]);
    let cores = site.place(2, &["localhost"], two_cores.clone());
    assert_eq!(site.bindings(2, "--rankfile ranks.txt"), site.cpus_of(&cores));

    // Two names for this host make two nodes. Partners 0 and 2 must share one, so they need
    // different cores, where mpirun deals the cores out in turn.
    let cores = site.place(4, &["localhost", "127.0.0.1"], two_cores);
    assert!(cores[0] != cores[2] && cores[1] != cores[3], "{cores:?}");
    let bound = site.bindings(4, "--rankfile ranks.txt");
    assert_eq!(bound, site.cpus_of(&cores));
    assert_ne!(bound, site.bindings(4, "--map-by core --bind-to core:overload-allowed"));
}

#[test]
fn eight_ranks_are_mapped_as_placed_on_a_larger_node() {
    let site = Site::new(Store::Sqlite);
    let cores = site.place(8, &["localhost"], levels(&[("socket", 2, 3), ("core", 4, 1)]));
    assert!(
        (0..4).all(|rank| cores[rank] / 4 == cores[rank + 4] / 4),
        "partners must share a socket: {cores:?}"
    );

    site.0.home.command("lstopo").args(["-i", "pack:2 core:4 pu:1", "node.xml"]).succeeds();
    let mut mpirun = site.mpirun(8, "--rankfile ranks.txt --display-map true");
    let output =
        mpirun.env("HWLOC_XMLFILE", "node.xml").env("HWLOC_THISSYSTEM", "1").with_input(b"");
    let map = String::from_utf8_lossy(&output.stdout);
    for (rank, core) in cores.iter().enumerate() {
        let expected =
            format!("Process rank: {rank} Bound: socket {}[core {core}[hwt 0]]:", core / 4);
        assert!(
            map.contains(&expected),
            "no {expected:?} in {map}{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

#[test]
fn joined_files_and_one_sided_traffic_are_read() {
    let site = Site::new(Store::Sqlite);
    // The default component moves the bytes itself, and pt2pt sends them as messages. Either way
    // they count once.
    for (name, component) in [("direct", ""), ("messages", "--mca osc pt2pt,monitoring")] {
        site.record(name, 2, &format!("{component} ./partners one-sided"));
        let matrix = site.0.rankwise(&format!("traffic get {name}")).succeeds();
        let bytes: Vec<f64> =
            matrix.lines().skip(2).map(|line| line[4..].parse().unwrap()).collect();
        assert!(
            (50_000.0..60_000.0).contains(&bytes[0]) && (7_000.0..9_000.0).contains(&bytes[1]),
            "{matrix}"
        );

        let read = |rank| {
            std::fs::read_to_string(site.0.home.path(&format!("{name}/run.{rank}.prof"))).unwrap()
        };
        site.0.put("/v1/traffic/joined", read(1) + &read(0));
        assert_eq!(site.0.rankwise("traffic get joined").succeeds(), matrix);
    }
}
