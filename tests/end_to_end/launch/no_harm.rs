//! Real MPI jobs on each version of Slurm and MPI, started without rankwise and then with it: by
//! `rankwise run`, or by the hook where the cluster has that.
//!
//! The two must agree in their exit status, their ranks, and on each host the ranks' GPUs and
//! node-local communicator. The placed job must keep all the CPUs, and be placed as far as its
//! launcher allows.

use std::collections::{BTreeMap, BTreeSet};

use rankwise_api::cpu_list;

use super::*;

/// Two nodes on each switch. The default order parts every pair of [`halves`] by the top switch.
const NODES: &str = "-w n2,n3,n5,n6 -N 4";
const CGROUP: Slurm = Slurm { cgroup: true, gpus: true, ..Slurm::V24_11 };

/// How far a job is placed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Gets {
    /// Partners share a node.
    Everything,
    /// The same, but the launcher binds the ranks.
    Nodes,
    /// Partners share a switch.
    WholeNodes,
    /// Ranks are bound on the nodes of the default order.
    Cores,
}

#[derive(Clone, Copy)]
struct Case {
    sbatch: &'static str,
    /// `mpirun` stands for that of `mpi`.
    launcher: &'static str,
    mpi: Mpi,
    ranks: usize,
    gets: Gets,
    /// For `--cpus-per-task`.
    cpus_each: Option<usize>,
    /// What the last rank exits with.
    status: u8,
}

const USUAL: Case = Case {
    sbatch: "-n 8",
    launcher: "mpirun",
    mpi: Mpi::System,
    ranks: 8,
    gets: Gets::Everything,
    cpus_each: None,
    status: 3,
};
const PMIX: Case = Case { launcher: "srun --mpi=pmix", mpi: Mpi::OPEN_MPI_5, ..USUAL };
const PMI2: Case = Case { launcher: "srun --mpi=pmi2", mpi: Mpi::MPICH_4_3, ..USUAL };

/// Options of sbatch and srun that work against a host file or against binding, each with the
/// launcher of `base`.
fn slurm_options(base: Case) -> [Case; 7] {
    let one_each = Case { ranks: 4, gets: Gets::WholeNodes, ..base };
    let with = |options: &str| &*format!("{} {options}", base.launcher).leak();
    [
        Case { launcher: with("-N 4 -n 8"), ..base },
        Case { sbatch: "--exclusive --ntasks-per-node=1", ..one_each },
        Case { sbatch: "--exclusive -n 4 -c 1", cpus_each: Some(1), ..one_each },
        Case {
            sbatch: "--exclusive",
            launcher: with("--nodes=4 --ntasks-per-node 1 -c2"),
            cpus_each: Some(2),
            ..one_each
        },
        Case { sbatch: "-n 8 --gpus=8", ..base },
        Case { sbatch: "-n 8 --gpus-per-task=1", gets: Gets::Nodes, ..base },
        Case {
            sbatch: "-n 8 --gpus-per-node=2",
            launcher: with("--gpu-bind=closest"),
            gets: Gets::Nodes,
            ..base
        },
    ]
}

fn compare(slurm: Slurm, cases: &[Case]) {
    let home = Home::new();
    let mut script = String::from("rankwise machine import test slurm/topology.conf\n");
    script += "rankwise machine mode test on\n";
    for (number, case) in cases.iter().enumerate() {
        let build = case.mpi.build("report", &format!("report{number}"));
        // Only the newest Slurm's root has a compiler, for its own Open MPI.
        if case.mpi == Mpi::System {
            script += &format!("{build}\n");
        } else {
            home.command("sh").args(["-c", &build]).succeeds();
        }
        home.write(&format!("{number}.csv"), halves(case.ranks));
        // As a site's module would, this keeps the hook's links before the library's launcher.
        let (mpirun, modules) = match slurm.hook {
            true => (
                "mpirun".into(),
                format!("PATH=$PWD/hook/bin:{}/bin:$PATH", case.mpi.prefix().display()),
            ),
            false => (case.mpi.mpirun(), String::new()),
        };
        let line = format!(
            "{} ./report{number} {}",
            case.launcher.replace("mpirun", &mpirun),
            case.status
        );
        let run = format!("rankwise run --strict --traffic {number}.csv");
        let placed = if slurm.hook {
            let profile = format!("root:report{number}.{}-ranks", case.ranks);
            script += &format!("rankwise traffic put {profile} {number}.csv\n");
            format!("timeout 90 {line}")
        } else {
            format!(
                "{run} --dry-run --json -- {line} >plan{number}.json; timeout 90 {run} -- {line}"
            )
        };
        let prefix = case.mpi.prefix().display().to_string();
        let job = format!(
            "#!/bin/sh
            export OMPI_MCA_plm_rsh_agent=/bin/false I_MPI_ROOT={prefix} PATH=$PATH:{prefix}/bin
            {modules}
            RANKWISE_MODE=off timeout 90 {line} >plain{number}.out 2>&1; echo status $? >>plain{number}.out
            {placed}; echo status $?"
        );
        home.write(&format!("job{number}"), job);
        script += &format!("job placed{number} {NODES} {} job{number}\n", case.sbatch);
    }
    slurm.run(&home, &(script + "rankwise stats --limit 99 --json >stats.json"));
    for (number, case) in cases.iter().enumerate() {
        let [plain, placed] =
            ["plain", "placed"].map(|which| home.read(&format!("{which}{number}.out")));
        let context = format!(
            "sbatch {}, {} of {:?}\n{plain}\n{placed}\n{}",
            case.sbatch,
            case.launcher,
            case.mpi,
            step_of(&home, number)
        );
        for said in [&plain, &placed] {
            assert!(
                said.lines().any(|line| line == format!("status {}", case.status)),
                "{context}"
            );
        }
        assert_eq!(step_of(&home, number)["treatment"], "placed", "{context}");
        let ranks = ranks_in(&placed);
        check_unharmed(case, &ranks_in(&plain), &ranks, &context);
        check_placed(case, &ranks, &context);
        if slurm.hook {
            check_quiet(&plain, &placed, &context);
            assert_eq!(bindings(&ranks), bindings(&ranks_in(&plain)), "{context}");
            assert_eq!(ranks[0][0], "n2", "rank 0 must stay with the job script: {context}");
        } else {
            check_as_announced(
                case,
                &ranks,
                &planned(&home, &format!("plan{number}.json")),
                &placed,
                &context,
            );
        }
    }
}

/// What the daemon was told of a case's step.
fn step_of(home: &Home, number: usize) -> Value {
    let stats: Value = serde_json::from_str(&home.read("stats.json")).unwrap();
    let mut steps = stats["steps"].as_array().unwrap().iter();
    steps.find(|step| step["program"] == format!("report{number}")).cloned().unwrap_or_default()
}

/// Beside the ranks' lines, the placed job may only say what the plain one says too.
fn check_quiet(plain: &str, placed: &str, context: &str) {
    let without_numbers = |line: &str| line.replace(char::is_numeric, "");
    let known: BTreeSet<String> = plain.lines().map(without_numbers).collect();
    let mut others = placed.lines().filter(|line| !line.starts_with("rank "));
    assert!(others.all(|line| known.contains(&without_numbers(line))), "{context}");
}

/// Each rank's host and CPUs, in sorted order.
fn bindings(ranks: &[Vec<String>]) -> Vec<&[String]> {
    let mut all: Vec<_> = ranks.iter().map(|words| &words[..2]).collect();
    all.sort();
    all
}

/// What the ranks of one host had.
#[derive(Debug, Default)]
struct Host {
    cpus: BTreeSet<u32>,
    /// For each rank, its GPUs, the size of its node-local communicator, and the sum that it took
    /// part in.
    ranks: Vec<Vec<String>>,
}

fn by_host(ranks: &[Vec<String>]) -> BTreeMap<&str, Host> {
    let mut hosts: BTreeMap<&str, Host> = BTreeMap::new();
    for words in ranks {
        let host = hosts.entry(&words[0]).or_default();
        host.cpus.extend(cpu_list::parse(&words[1]).unwrap());
        host.ranks.push(words[2..].into());
        host.ranks.sort();
    }
    hosts
}

fn check_unharmed(case: &Case, plain: &[Vec<String>], placed: &[Vec<String>], context: &str) {
    assert_eq!([plain.len(), placed.len()], [case.ranks; 2], "{context}");
    let after = by_host(placed);
    for (name, before) in by_host(plain) {
        assert_eq!(before.ranks, after[name].ranks, "{name}: {context}");
        assert!(
            before.ranks.iter().all(|rank| rank[1] == before.ranks.len().to_string()),
            "{context}"
        );
        match case.cpus_each {
            Some(each) => {
                assert_eq!(after[name].cpus.len(), each * before.ranks.len(), "{name}: {context}")
            }
            None => assert!(after[name].cpus.is_superset(&before.cpus), "{name}: {context}"),
        }
    }
    if case.gets == Gets::Nodes {
        assert!(
            placed.iter().all(|words| words[1] == words[2]),
            "each GPU must be beside its rank's CPU: {context}"
        );
    }
}

/// `run` must do what its dry run showed, and warn of just what it could not.
fn check_as_announced(
    case: &Case,
    ranks: &[Vec<String>],
    plan: &[String],
    said: &str,
    context: &str,
) {
    let place = |words: &Vec<String>| {
        format!("{} {}", words[0], cpu_list::write(&cpu_list::parse(&words[1]).unwrap()))
    };
    if case.gets == Gets::Nodes {
        assert!(plan.is_empty() && said.contains("the launcher binds them"), "{context}");
    } else {
        assert_eq!(ranks.iter().map(place).collect::<Vec<_>>(), plan, "{context}");
    }
    let has_warned = match case.gets {
        Gets::Everything => !said.contains("warning: "),
        Gets::Nodes => true,
        Gets::WholeNodes => ranks.len() == 4 || said.contains("whole nodes are reordered"),
        Gets::Cores => said.contains("only within each"),
    };
    assert!(has_warned, "{context}");
}

fn check_placed(case: &Case, ranks: &[Vec<String>], context: &str) {
    let (first, second) = ranks.split_at(ranks.len() / 2);
    let is_on_first_switch = |words: &Vec<String>| words[0].as_str() < "n5";
    let has_consecutive_pairs = || ranks.chunks(2).all(|pair| pair[0][0] == pair[1][0]);
    let is_as_expected = match case.gets {
        Gets::Everything | Gets::Nodes => halves_are_together(ranks),
        Gets::WholeNodes => {
            first
                .iter()
                .zip(second)
                .all(|(own, partner)| is_on_first_switch(own) == is_on_first_switch(partner))
                && (ranks.len() == 4 || has_consecutive_pairs())
        }
        Gets::Cores => ranks.is_sorted_by_key(|words| words[0].clone()),
    };
    assert!(is_as_expected, "{:?}: {context}", case.gets);
}

#[test]
#[ignore = "needs root and micromamba"]
fn on_slurm_22_05() {
    let pmix = Case { mpi: Mpi::System, ..PMIX };
    let [own_nodes, whole_node, _, _, gpus, _, closest] = slurm_options(pmix);
    let pmi2 = Case { gets: Gets::Cores, ..PMI2 };
    let mpich = Case { mpi: Mpi::MPICH_4_0, gets: Gets::WholeNodes, ..USUAL };
    compare(
        Slurm { gpus: true, ..Slurm::V22_05 },
        &[USUAL, own_nodes, whole_node, gpus, closest, pmi2, mpich],
    );
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn on_slurm_24_11_with_task_affinity() {
    compare(Slurm::V24_11, &with_task_affinity());
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn through_the_hook_on_slurm_24_11_with_task_affinity() {
    compare(Slurm { hook: true, ..Slurm::V24_11 }, &with_task_affinity());
}

fn with_task_affinity() -> [Case; 7] {
    [
        PMIX,
        PMI2,
        Case {
            sbatch: "--exclusive --ntasks-per-node=1",
            ranks: 4,
            gets: Gets::WholeNodes,
            ..PMI2
        },
        Case { mpi: Mpi::OPEN_MPI_5, ..USUAL },
        Case { mpi: Mpi::MPICH_4_1, gets: Gets::WholeNodes, ..USUAL },
        Case {
            mpi: Mpi::MPICH_4_3,
            gets: Gets::WholeNodes,
            launcher: "mpirun -ppn 2 -np 8",
            ..USUAL
        },
        Case { mpi: Mpi::MPICH_5, ..USUAL },
    ]
}

#[test]
#[ignore = "needs root, micromamba, Debian and cgroup v1"]
fn on_slurm_24_11_with_task_cgroup() {
    compare(CGROUP, &with_task_cgroup());
}

#[test]
#[ignore = "needs root, micromamba, Debian and cgroup v1"]
fn through_the_hook_on_slurm_24_11_with_task_cgroup() {
    compare(Slurm { hook: true, ..CGROUP }, &with_task_cgroup());
}

fn with_task_cgroup() -> Vec<Case> {
    let mpiruns = [
        Case { sbatch: "-n 8 --gpus=8", mpi: Mpi::OPEN_MPI_5, ..USUAL },
        Case { sbatch: "-n 8 --gpus-per-node=2", mpi: Mpi::MPICH_5, ..USUAL },
        Case {
            sbatch: "-n 4 -c 2",
            mpi: Mpi::MPICH_5,
            ranks: 4,
            gets: Gets::WholeNodes,
            cpus_each: Some(2),
            ..USUAL
        },
    ];
    [&slurm_options(PMIX)[..], &mpiruns].concat()
}

/// Debian's Slurm 26.05 has no PMIx plugin.
#[test]
#[ignore = "runs under tests/run --more"]
fn on_request_slurm_26_05_and_open_mpi_6() {
    // Its TCP transport finds no way between nodes that share one address.
    let open_mpi_6 =
        Case { launcher: "mpirun --mca pml cm --mca mtl_ofi_provider_include tcp", ..USUAL };
    let mpiruns = [
        open_mpi_6,
        Case { mpi: Mpi::MPICH_4_3, gets: Gets::WholeNodes, ..USUAL },
        Case { mpi: Mpi::MPICH_5, ..USUAL },
    ];
    for hook in [false, true] {
        let slurm = Slurm { cgroup: true, gpus: true, hook, ..Slurm::V26_05 };
        compare(slurm, &[&slurm_options(PMI2)[..], &mpiruns].concat());
    }
}

#[test]
#[ignore = "runs under tests/run --more"]
fn on_request_open_mpi_4_0_and_intel_mpi() {
    // With or without rankwise, Intel's mpirun ends a failed job with the rank's status or with
    // 255, by chance.
    let intel = Case { mpi: Mpi::INTEL, status: 0, ..USUAL };
    compare(Slurm::V24_11, &[Case { mpi: Mpi::Conda("openmpi-4.0"), ..USUAL }, intel]);
}
