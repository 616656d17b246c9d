//! Lines, versions and plans, as tables. The end-to-end tests check the plans against real
//! launchers.

use std::ffi::{OsStr, OsString};

use rankwise_launch::launchers::{Launcher, Pmi};
use rankwise_launch::line::{Found, LaunchLine};
use rankwise_launch::{Environment, Paths, Ranks, Step, plan};

const SLURM_22: &str = "slurm-wlm 22.05.8";
const SLURM_24: &str = "slurm 24.11.5";
const OPEN_MPI_4: &str = "mpirun (Open MPI) 4.0.5";
const OPEN_MPI_7: &str = "mpirun (Open MPI) 7.0.0rc1";
const HYDRA_4: &str = "HYDRA build details:\n    Version:    4.3.2";
const HYDRA_5: &str = "HYDRA build details:\n    Version:    5.0.2";
const INTEL: &str = "Intel(R) MPI Library for Linux* OS, Version 2021.17";
const PALS: &str = "mpiexec version 1.8.0 revision 1a2b";

/// Each rank's host, where the default order is `a a b b`.
const MIXED: &str = "b a a b";
const SWAPPED: &str = "b b a a";
const DEFAULT: &str = "a a b b";

/// A `+` stands for a blank within a word.
fn words(line: &str) -> Vec<OsString> {
    line.split(' ').map(|word| word.replace('+', " ").into()).collect()
}

fn joined(words: &[OsString]) -> String {
    words.join(OsStr::new(" ")).into_string().unwrap()
}

fn line(text: &str) -> LaunchLine {
    let Found::Line(line) = LaunchLine::find(&words(text)) else { panic!("{text} is no line") };
    line
}

#[test]
fn a_separator_stays_where_an_option_could_take_the_program() {
    for kept in ["mpirun --new-flag -- ./app 4", "srun --new-flag -- ./app", "srun -n4 -- -app"] {
        assert_eq!(joined(&line(kept).words()), kept);
    }
    assert_eq!(joined(&line("mpirun -np 2 -- ./app").words()), "mpirun -np 2 ./app");
}

#[test]
fn the_program_is_found_or_left_alone() {
    for (command, expected) in [
        ("./app --mode srun", "none"),
        ("sh -c ./app", "none"),
        ("sh -c cd+x;srun+./app", "unclear"),
        ("srun -ln4 -- ./app -n 2", "|-l,-n 4|./app -n 2"),
        ("srun -koff -K1 -I -N 2 ./app", "|-k off,-K 1,-I,-N 2|./app"),
        ("srun --comment test --label true x", "|--comment test,--label|true x"),
        ("srun --chdir=sub -N 2 ./app /bin/true", "|--chdir sub,-N 2|./app /bin/true"),
        (
            "time -p mpirun --mca btl self --mapby node true",
            "time -p|--mca btl self,--mapby node|true",
        ),
        ("mpiexec -genv A 1 -genv B=2 ./app", "|-genv A 1,-genv B=2|./app"),
        ("mpirun --new-count 3 ./absent", "|--new-count 3|./absent"),
        ("mpirun --new-flag /bin/true false", "unclear"),
        ("mpirun --new-flag true false", "unclear"),
        ("mpirun --new-flag absent input.txt", "unclear"),
        ("srun -n 4", "unclear"),
        ("srun -u-label ./app", "unclear"),
    ] {
        let found = match LaunchLine::find(&words(command)) {
            Found::Line(line) => {
                let options = line
                    .options
                    .iter()
                    .map(|own| [std::slice::from_ref(&own.typed), &own.values].concat().join(" "));
                format!(
                    "{}|{}|{}",
                    joined(&line.before),
                    options.collect::<Vec<_>>().join(","),
                    joined(&line.program)
                )
            }
            Found::NoLauncher => "none".into(),
            Found::Unclear => "unclear".into(),
        };
        assert_eq!(found, expected, "{command}");
    }
}

#[test]
fn a_launcher_is_known_even_where_its_rules_are_not() {
    for (text, library) in [
        (SLURM_22, "any"),
        (PALS, "any"),
        ("mpiexec (OpenRTE) 4.1.9a1", "ompi-4.1.9"),
        (HYDRA_4, "mpich-4.3.2"),
        ("HYDRA build details:\n Version: 4.1.2", "mpich-4.1.2"),
        ("HYDRA build details:\n Version: 4.0.2", "unknown"),
        (OPEN_MPI_4, "unknown"),
        (OPEN_MPI_7, "unknown"),
        (INTEL, "unknown"),
    ] {
        let found = match Launcher::from_version_text(text).unwrap().library() {
            Ok(Some(library)) => library.to_string(),
            Ok(None) => "any".into(),
            Err(_) => "unknown".into(),
        };
        assert_eq!(found, library, "{text}");
    }
    assert_eq!(Launcher::from_version_text("usage: mpirun"), None);
}

#[test]
fn an_option_that_lays_out_the_job_is_named_as_typed() {
    for (launcher, command, expected) in [
        (SLURM_24, "srun --cpu-bind=cores ./app", Some("--cpu-bind")),
        (SLURM_24, "srun --cpu_bind cores ./app", Some("--cpu_bind")),
        (SLURM_24, "srun --dist=cyclic ./app", Some("--dist")),
        (SLURM_24, "srun -lmcyclic ./app", Some("-m")),
        (
            SLURM_24,
            "srun --ntasks=4 --nodes=2 --ntasks-per-node=2 --gpus=4 --mem=1G --time=5 ./app",
            None,
        ),
        (OPEN_MPI_4, "mpirun --bind-to core ./app", Some("--bind-to")),
        (OPEN_MPI_4, "mpirun -mca rmaps seq ./app", Some("-mca rmaps")),
        (OPEN_MPI_4, "mpirun -np 4 --hostfile f -x A ./app", None),
        (HYDRA_5, "mpiexec -bind-to core ./app", Some("-bind-to")),
        (PALS, "mpiexec --depth=8 ./app", Some("--depth")),
    ] {
        let launcher = Launcher::from_version_text(launcher).unwrap();
        assert_eq!(launcher.layout_option(&line(command)).as_deref(), expected, "{command}");
    }
}

/// The plan on one line: its variables, its command, and any file. Rank `r` is to have CPU `r`, if
/// the ranks are `bound`.
fn planned(launcher: &str, variables: &str, command: &str, hosts: &str, bound: bool) -> String {
    let names = |hosts: &str| hosts.split(' ').map(String::from).collect::<Vec<_>>();
    let environment = Environment::default().with_assignments(variables.split(' '));
    let line = line(command);
    let mut default_hosts = names(hosts);
    default_hosts.sort();
    let step = Step {
        launcher: Launcher::from_version_text(launcher).unwrap(),
        pmi: Pmi::of(&line, &environment, Pmi::Other),
        line,
        environment,
        default_hosts,
        this_host: "desk".into(),
        paths: Paths {
            rankwise: "RW".into(),
            host_file: "HOSTS".into(),
            rank_order: "ORDER".into(),
        },
    };
    let cores: Vec<u32> = (0..names(hosts).len() as u32).collect();
    let cpus = if bound { cores.iter().map(u32::to_string).collect() } else { Vec::new() };
    let mut plan =
        match plan(&step, &Ranks { hosts: names(hosts), cores, cpus, ..Default::default() }) {
            Ok(plan) => plan,
            Err(refusal) => return format!("refused: {refusal}"),
        };
    plan.export(&step.environment, &Vec::new());
    let variable = |(name, value): (&String, &Option<OsString>)| match value {
        Some(value) => format!("{name}={} ", value.display()),
        None => format!("-{name} "),
    };
    let file = plan.host_file.as_ref().map(|file| file.trim().replace('\n', ","));
    let file =
        file.or(plan.rank_order.as_ref().map(|order| format!("{order:?}"))).unwrap_or_default();
    format!(
        "{}{} | {file}",
        plan.variables.iter().map(variable).collect::<String>(),
        joined(&plan.command())
    )
}

#[test]
fn each_launcher_is_given_the_hosts_in_its_own_way() {
    let job = "SLURM_JOB_ID=1";
    for (launcher, variables, command, hosts, expected) in [
        (
            SLURM_24,
            job,
            "srun -N 2 -l ./app",
            MIXED,
            "SLURM_HOSTFILE=HOSTS srun -l -n 4 --distribution=arbitrary ./app | b,a,a,b",
        ),
        (
            SLURM_22,
            job,
            "srun -lN2 -n4 --ntasks-per-node=2 ./app",
            MIXED,
            "SLURM_HOSTFILE=HOSTS srun -l -n4 --distribution=arbitrary ./app | b,a,a,b",
        ),
        (
            SLURM_24,
            job,
            "srun --mpi=pmi2 ./app",
            MIXED,
            "SLURM_HOSTFILE=HOSTS srun --mpi=pmi2 -n 4 --distribution=arbitrary ./app | b,a,a,b",
        ),
        (SLURM_22, job, "srun --mpi=pmi2 ./app", DEFAULT, "srun --mpi=pmi2 ./app | "),
        (
            SLURM_24,
            job,
            "srun --export=NONE ./app",
            MIXED,
            "SLURM_HOSTFILE=HOSTS srun --export=NONE -n 4 --distribution=arbitrary \
             --export=SLURM_HOSTFILE ./app | b,a,a,b",
        ),
        (
            OPEN_MPI_4,
            "",
            "mpirun -H a:2,b:2 ./app",
            MIXED,
            "mpirun -n 4 --mca rmaps seq --hostfile HOSTS ./app | b,a,a,b",
        ),
        (
            OPEN_MPI_7,
            "",
            "mpirun -np 2 ./app",
            "localhost a",
            "mpirun -np 2 --map-by rankfile:file=HOSTS ./app | rank 0=desk,rank 1=a",
        ),
        (
            HYDRA_5,
            job,
            "mpiexec -ppn 2 ./app",
            MIXED,
            "mpiexec -n 4 -f HOSTS -rankmap 1,0,0,1 ./app | a:2,b:2",
        ),
        (HYDRA_4, "", "mpiexec -f f ./app", SWAPPED, "mpiexec -n 4 -f HOSTS ./app | b:2,a:2"),
        (
            HYDRA_4,
            job,
            "mpiexec ./app",
            SWAPPED,
            "HYDRA_LAUNCHER_EXTRA_ARGS=--input=none RW hydra-proxy b,a mpiexec -n 4 -f HOSTS ./app \
             | b:2,a:2",
        ),
        (
            HYDRA_4,
            job,
            "mpiexec -launcher ssh ./app",
            SWAPPED,
            "mpiexec -launcher ssh -n 4 -f HOSTS ./app | b:2,a:2",
        ),
        (
            INTEL,
            "",
            "mpirun -ppn 2 ./app",
            MIXED,
            "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=off mpirun -n 4 -machinefile HOSTS ./app | b,a,a,b",
        ),
        (
            PALS,
            "CRAY_MPICH_VERSION=8",
            "mpiexec --ppn 2 ./app",
            MIXED,
            "MPICH_RANK_REORDER_FILE=ORDER MPICH_RANK_REORDER_METHOD=3 mpiexec --ppn 2 ./app | [1, \
             2, 0, 3]",
        ),
        (
            SLURM_24,
            "CRAY_MPICH_VERSION=8",
            "srun -N 2 ./app",
            SWAPPED,
            "MPICH_RANK_REORDER_FILE=ORDER MPICH_RANK_REORDER_METHOD=3 srun -N 2 ./app | [2, 3, 0, \
             1]",
        ),
    ] {
        assert_eq!(planned(launcher, variables, command, hosts, false), expected);
    }
}

#[test]
fn the_launcher_leaves_binding_to_rankwise() {
    let inherited = "SLURM_JOB_ID=1 SLURM_CPUS_PER_TASK=2 SLURM_TRES_PER_TASK=cpu=2,gres/tmp=1";
    for (launcher, variables, command, expected) in [
        (
            SLURM_24,
            inherited,
            "srun ./app",
            "OMPI_RANKWISE_CPUS_0=0:1:2:3 -SLURM_CPUS_PER_TASK -SLURM_EXACT SLURM_HOSTFILE=HOSTS \
             SLURM_TRES_PER_TASK=gres/tmp=1 srun -n 4 --distribution=arbitrary --cpu-bind=none \
             --whole RW bind --rank-variable SLURM_PROCID --set=SLURM_CPUS_PER_TASK=2 \
             --set=SLURM_TRES_PER_TASK=cpu=2,gres/tmp=1 -- ./app | b,a,a,b",
        ),
        (
            SLURM_22,
            "SLURM_JOB_ID=1 SLURM_CPUS_PER_TASK=2",
            "srun -c3 ./app",
            "OMPI_RANKWISE_CPUS_0=0:1:2:3 -SLURM_CPUS_PER_TASK -SLURM_EXACT SLURM_HOSTFILE=HOSTS \
             srun -n 4 --distribution=arbitrary --cpu-bind=none --whole RW bind --rank-variable \
             SLURM_PROCID --set=SLURM_CPUS_PER_TASK=3 -- ./app | b,a,a,b",
        ),
        (
            PALS,
            "CRAY_MPICH_VERSION=8",
            "mpiexec ./app",
            "MPICH_RANK_REORDER_FILE=ORDER MPICH_RANK_REORDER_METHOD=3 \
             OMPI_RANKWISE_CPUS_0=1:2:0:3 mpiexec --cpu-bind none RW bind --rank-variable \
             PALS_RANKID -- ./app | [1, 2, 0, 3]",
        ),
    ] {
        assert_eq!(planned(launcher, variables, command, MIXED, true), expected);
    }
}

#[test]
fn a_placement_that_a_version_cannot_take_is_refused_with_the_reason() {
    let name = |host: usize| format!("n{host}");
    // No stretch of this comes twice in a row, so only its length counts.
    let long: Vec<String> =
        (1..=600_usize).map(|rank| name(2 * rank.trailing_zeros() as usize)).collect();
    let long = long.join(" ");
    for (launcher, variables, command, hosts, reason) in [
        (
            SLURM_22,
            "",
            "srun --mpi=pmi2 ./app",
            SWAPPED,
            "with pmi2, Slurm 22.05 would take shared memory",
        ),
        ("slurm 23.11.11", "SLURM_MPI_TYPE=pmi2", "srun ./app", MIXED, "with pmi2, Slurm 23.11"),
        (
            SLURM_24,
            "",
            "srun --mpi=pmi2 ./app",
            &long,
            "pmi2 cannot start the full placement, as its map",
        ),
        (
            HYDRA_4,
            "",
            "mpiexec ./app",
            MIXED,
            "Hydra 4.3.2 starts only consecutive ranks on a node",
        ),
        (HYDRA_5, "", "mpiexec ./app", &long, "would pass the 1,024 characters"),
        (HYDRA_5, "", "mpiexec ./app", "a b a b c d c d a b", "repeats that MPICH reads wrongly"),
        (PALS, "", "mpiexec ./app", SWAPPED, "only Cray MPICH reorders ranks"),
        (
            PALS,
            "CRAY_MPICH_VERSION=8 MPICH_RANK_REORDER_METHOD=2",
            "mpiexec ./app",
            MIXED,
            "orders the ranks already",
        ),
    ] {
        let plan = planned(launcher, variables, command, hosts, true);
        assert!(plan.starts_with("refused: ") && plan.contains(reason), "{command}: {plan}");
    }
}
