//! The job's allocation, the fall-backs and the launchers' own files, under a real Slurm of eight
//! two-core nodes.

use super::*;

const NO_RULES: &str = "4294967295/0";
const SET_UP: &str = "rankwise rules put site pipeline.conf
    rankwise machine import test slurm/topology.conf --rule-set site
    rankwise traffic put pairs pairs.csv";
const THREE_NODES: &str = "-N 3 -n 6 -w n2,n3,n5 --exclusive";

fn site() -> Home {
    let home = Home::new();
    write_script(&home, "where", WHERE);
    home.write("pipeline.conf", always_bcast(3));
    home.write("pairs.csv", "src,dst,bytes\n0,3,100\n1,4,100\n2,5,100\n0,2,10\n");
    home
}

#[test]
#[ignore = "needs root"]
fn each_rank_runs_where_it_was_placed_and_the_job_starts_without_the_daemon() {
    let home = site();
    let script = in_project("deploy/slurm/job.sh").display().to_string();
    Slurm::V22_05.run(&home, &format!(
        r#"{SET_UP}
        rankwise place --machine test --traffic pairs --tasks 'n[2,3,5]=2' --json >placed.json
        job placed {THREE_NODES} {script} pairs ./where '$(touch${{IFS}}run)' ';'
        job dry {THREE_NODES} --wrap 'rankwise run --traffic pairs --dry-run --json -- touch run >dry.json'
        job refused {THREE_NODES} --wrap 'rankwise run --pattern ring:5 -- ./where; rankwise run --strict --traffic absent -- touch run || true'
        kill -STOP $daemon
        job slow {THREE_NODES} {script} pairs ./where
        kill -KILL $daemon
        job down {THREE_NODES} {script} pairs ./where
        job strict {THREE_NODES} --wrap '! rankwise run --strict --traffic pairs -- touch run'
        job status {THREE_NODES} --wrap 'rankwise run --traffic pairs -- sh -c "exit 7"; test $? = 7'"#
    ));
    assert_eq!(places(&home, "placed"), planned(&home, "placed.json"));
    assert_eq!(planned(&home, "dry.json"), planned(&home, "placed.json"));
    let placed = ranks(&home, "placed");
    let default_order = "n2 n2 n3 n3 n5 n5";
    assert!(
        (0..3).all(|rank| placed[rank][0] == placed[rank + 3][0])
            && hosts(&home, "placed") != default_order
    );
    assert!(
        placed.iter().all(|words| words[2] != NO_RULES
            && words[2..] == [&placed[0][2][..], "$(touch${IFS}run)", ";"])
    );
    for (name, cause) in [
        ("refused", "the traffic has 5 ranks"),
        ("slow", "did not answer"),
        ("down", "cannot reach"),
    ] {
        let said = home.read(&format!("{name}.out"));
        assert!(
            said.contains(cause) && said.contains("starting the job in the default order"),
            "{said}"
        );
        assert_eq!(hosts(&home, name), default_order);
        assert!(ranks(&home, name).iter().all(|words| words[2] == placed[0][2]), "{said}");
    }
    assert!(!home.path("run").exists());
}

#[test]
#[ignore = "needs root"]
fn a_job_on_shared_nodes_keeps_to_its_cpus_and_tasks() {
    let home = site();
    let run = "--wrap 'rankwise run --strict --pattern ring:$((${SLURM_NTASKS:-4})) -- ./where'";
    let mpirun = run.replace("./where", "mpirun ./where");
    Slurm::V22_05.run(
        &home,
        &format!(
            r#"{SET_UP}
        sbatch -w n2 -n 1 -o other.out --wrap 'srun ./where; sleep 200'
        until grep -qs rank other.out; do sleep 0.1; done
        job shared -w n2,n5 -N 2 -n 3 {run}
        job mpirun -w n2,n5 -N 2 -n 3 {mpirun}
        job uneven -w n6,n7 -N 2 -n 3 --exclusive {run}
        job single -w n6,n7 -N 2 -n 2 --ntasks-per-node 1 {run}
        job wide -w n6,n7 -n 2 -c 2 {run}
        job uncounted -w n6,n7 --exclusive {run}"#
        ),
    );
    let sorted = |name: &str| {
        let mut places = places(&home, name);
        places.sort();
        places.join(", ")
    };
    assert_eq!(sorted("other"), "n2 0");
    assert_eq!([sorted("shared"), sorted("mpirun")], ["n2 1, n5 0, n5 1"; 2]);
    assert_eq!(sorted("uneven"), "n6 0, n6 1, n7 0-1");
    assert_eq!(sorted("single"), "n6 0, n7 0");
    assert_eq!(sorted("wide"), "n6 0-1, n7 0-1");
    assert_eq!(sorted("uncounted"), "n6 0, n6 1, n7 0, n7 1");
}

#[test]
#[ignore = "needs root"]
fn a_job_starts_as_it_would_have_whatever_its_options() {
    let home = site();
    home.write("scontrol", "#!/bin/sh\nexit 1\n");
    Slurm::V22_05.run(&home, &format!(
        r#"{SET_UP}
        run=$(command -v rankwise)' run --strict --pattern'
        job array-%a -a 0-1 -w n1,n2 -N 2 -n 2 --wrap "touch at-\$SLURM_ARRAY_TASK_ID; until [ -e at-0 -a -e at-1 ]; do sleep 0.1; done
            $run ring:2 -- ./where; rm at-\$SLURM_ARRAY_TASK_ID; while [ -e at-0 -o -e at-1 ]; do sleep 0.1; done"
        job fewer -w n[1-3] -N 3 -n 4 --ntasks-per-node 2 --wrap "$run ring:4 -- where"
        job each -w n[1-3] --exclusive --wrap "$run ring:3 -- srun ./where"
        job counted -w n[1-3] --exclusive --wrap "$run ring:2 -- time srun -ln2 --comment test -- ./where | cut -d ' ' -f 2-"
        job kept -w n1 -n 2 --export=XDG_CACHE_HOME --wrap "PMI_RANK=0 SLURM_EXACT=1 $run ring:2 --machine test@1 -- ./where"
        job none -w n1 -n 2 --wrap "$run ring:2 -- srun --export=NONE ./where"
        job listed -w n1,n2 -N 2 -n 2 --wrap "OMPI_MCA_mca_base_env_list=A=1 $run ring:2 -- mpirun ./where"
        job own -w n1,n2 -n 4 --wrap 'rankwise run --pattern ring:4 -- srun --dist=cyclic ./where'
        job shell -w n1,n2 -n 4 --wrap 'rankwise run --pattern ring:4 -- sh -c "srun ./where"'
        chmod +x scontrol
        job unbound {THREE_NODES} --wrap 'PATH=$PWD:$PATH rankwise run --traffic pairs -- ./where'"#
    ));
    let sorted = |name: &str| {
        places(&home, name)
            .into_iter()
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert_eq!([sorted("array-0"), sorted("array-1")], ["n1 0, n2 0", "n1 1, n2 1"]);
    assert_eq!(sorted("fewer"), "n1 0, n1 1, n2 0-1, n3 0-1");
    assert_eq!(
        [sorted("each"), sorted("counted"), sorted("listed")],
        ["n1 0-1, n2 0-1, n3 0-1", "n1 0-1, n2 0-1", "n1 0, n2 0"]
    );
    for name in ["kept", "none"] {
        assert!(sorted(name) == "n1 0, n1 1" && ranks(&home, name)[0][2] != NO_RULES, "{name}");
    }
    assert_eq!([hosts(&home, "own"), hosts(&home, "shell")], ["n1 n2 n1 n2", "n1 n1 n2 n2"]);
    let unbound = ranks(&home, "unbound");
    assert!(
        home.read("unbound.out").contains("the launcher binds them")
            && (0..3).all(|rank| unbound[rank][0] == unbound[rank + 3][0])
    );
}

#[test]
#[ignore = "needs root"]
fn ranks_get_the_threads_that_slurm_would_give_them() {
    let home = site();
    let script = format!(
        "{SET_UP}
        job threads {THREE_NODES} --wrap 'rankwise run --strict --traffic pairs -- ./where'
        job cores -n 2 --ntasks-per-core 1 --wrap 'rankwise run --strict --pattern ring:2 -- ./where'
        job single -n 2 --hint nomultithread --wrap 'rankwise run --strict --pattern ring:2 -- ./where'"
    );
    Slurm { cores: "CoresPerSocket=1 ThreadsPerCore=2", ..Slurm::V22_05 }.run(&home, &script);
    let [threads, cores, single] = ["threads", "cores", "single"].map(|name| ranks(&home, name));
    let is_paired = |rank: usize| {
        threads[rank][0] == threads[rank + 3][0] && threads[rank][1] != threads[rank + 3][1]
    };
    assert!((0..3).all(is_paired), "{threads:?}");
    assert!(
        cores.iter().all(|words| words[1] == "0-1") && single.iter().all(|words| words[1] == "0")
    );
}

#[test]
#[ignore = "needs root and Debian"]
fn steps_side_by_side_do_not_wait_for_each_other_on_slurm_24_11() {
    let home = site();
    // Each rank ends only once those of both steps have started.
    write_script(
        &home,
        "meet",
        "#!/bin/sh\n./where; touch $1; until [ -e $2 ]; do sleep 0.1; done\n",
    );
    let both = |step: &str, name: &str| {
        let run = format!("timeout 60 rankwise run --pattern ring:2 -- srun {step} ./meet");
        format!(
            "{run} {name}0 {name}1 >{name}0.out 2>&1 & {run} {name}1 {name}0 >{name}1.out 2>&1 && \
             wait $!"
        )
    };
    let script = format!(
        "{SET_UP}
        job nodes -w n2,n3 -n 4 --wrap '{}'
        job cpus -w n2,n3 -n 4 --mem-per-cpu=0 --wrap '{}'",
        both("-N 1 -n 2", "nodes"),
        both("-N 2 -n 2 -c 1", "cpus")
    );
    Slurm::V24_11.run(&home, &script);
    for (name, cause) in
        [("nodes", "takes 1 of the job's 2 nodes"), ("cpus", "leaves some of the job's CPUs")]
    {
        let mut all = [0, 1].map(|step| places(&home, &format!("{name}{step}"))).concat();
        all.sort();
        assert_eq!(all, ["n2 0", "n2 1", "n3 0", "n3 1"]);
        assert!(
            home.read(&format!("{name}0.out")).contains(cause),
            "{}",
            home.read(&format!("{name}0.out"))
        );
    }
}

#[test]
#[ignore = "needs root and Debian"]
fn ranks_keep_their_variables_and_their_nodes_on_slurm_24_11() {
    let home = site();
    let script = format!(
        r#"{SET_UP}
        run='rankwise run --strict --traffic pairs --'
        job width {THREE_NODES} -c 1 --wrap "$run sh -c './where \$SLURM_CPUS_PER_TASK \$SLURM_TRES_PER_TASK'"
        job fewer -w n2,n3,n5 --exclusive --wrap 'rankwise run --strict --pattern ring:4 -- srun -n 4 ./where'
        job typed {THREE_NODES} --wrap 'rankwise run --traffic pairs -- srun --cpu-bind=cores ./where'
        job cray {THREE_NODES} --wrap "CRAY_MPICH_VERSION=8.1 $run sh -c './where \$(sed -n \$((SLURM_PROCID + 1))p \$MPICH_RANK_REORDER_FILE)'""#
    );
    Slurm::V24_11.run(&home, &script);
    assert!(
        ranks(&home, "width").iter().all(|words| words[3..] == ["1", "cpu=1"]),
        "{}",
        home.read("width.out")
    );
    let mut fewer = places(&home, "fewer");
    fewer.sort();
    assert_eq!(fewer, ["n2 0", "n2 1", "n3 0-1", "n5 0-1"]);
    assert!(
        home.read("typed.out").contains("option --cpu-bind lays out"),
        "{}",
        home.read("typed.out")
    );
    // Cray MPICH would give each process the rank on its line of the file.
    let mut by_mpi_rank = ranks(&home, "cray");
    assert_eq!(hosts(&home, "cray"), "n2 n2 n3 n3 n5 n5");
    by_mpi_rank.sort_by_key(|words| words[3].clone());
    assert!(halves_are_together(&by_mpi_rank), "{by_mpi_rank:?}");
}

/// Starts a real MPI program through `run`, and a script through the launcher's own files.
/// `by_hand` uses the file `f`.
fn a_launcher_follows_the_placement(mpi: Mpi, launcher: &str, format: &str, by_hand: &str) {
    let home = site();
    let mpirun = home.build("partners", mpi);
    let [launcher, by_hand] = [launcher, by_hand].map(|line| line.replace("mpirun", &mpirun));
    Slurm::V22_05.run(&home, &format!(
        r#"{SET_UP}
        rankwise place --machine test --traffic pairs --tasks 'n[2,3,5]=2' --json >placed.json
        rankwise place --machine test --traffic pairs --tasks 'n[2,3,5]=2' --format {format} --output f
        [ {format} != rankfile ] || sed -i '1i # rankwise: slots count all the cores of a node' f
        job run {THREE_NODES} --wrap 'rankwise run --strict --no-rules --traffic pairs -- {launcher} ./where'
        job mpi {THREE_NODES} --wrap 'rankwise run --strict --no-rules --traffic pairs --launcher "{launcher}" -- ./partners'
        job hand {THREE_NODES} --wrap '{by_hand} ./where'"#
    ));
    let planned = planned(&home, "placed.json");
    let said = home.read("mpi.out").replace('\t', "");
    assert_eq!([places(&home, "run"), places(&home, "hand")], [planned.clone(), planned.clone()]);
    for (rank, place) in planned.iter().enumerate() {
        assert!(said.contains(&format!("bound {rank} {}\n", &place[3..])), "{said}");
    }
}

#[test]
#[ignore = "needs root"]
fn srun_follows_the_placement() {
    let by_hand = "SLURM_HOSTFILE=f srun --distribution=arbitrary --cpu-bind=none rankwise bind \
        --cpus f.cpus --";
    a_launcher_follows_the_placement(Mpi::System, "srun --mpi=pmix -n 6", "slurm", by_hand);
}

#[test]
#[ignore = "needs root"]
fn open_mpi_4_follows_the_placement() {
    a_launcher_follows_the_placement(
        Mpi::System,
        "mpirun -np 6 -x PATH",
        "rankfile",
        "mpirun --rankfile f",
    );
}

#[test]
#[ignore = "needs root and Open MPI 5"]
fn open_mpi_5_follows_the_placement() {
    a_launcher_follows_the_placement(
        Mpi::OPEN_MPI_5,
        "mpirun",
        "rankfile",
        "mpirun --map-by rankfile:file=f",
    );
}

#[test]
#[ignore = "needs root and MPICH 5"]
fn mpich_5_follows_the_placement() {
    a_launcher_follows_the_placement(
        Mpi::MPICH_5,
        "mpirun",
        "hydra",
        "mpirun -f f -n 6 -rankmap $(cat f.rankmap)",
    );
}

#[test]
#[ignore = "needs root"]
fn the_submit_wrapper_selects_nodes_or_leaves_that_to_slurm() {
    let home = site();
    let wrapper = in_project("deploy/slurm/rankwise-sbatch").display().to_string();
    Slurm::V22_05.run(&home, &format!(
        r#"{SET_UP}
        scontrol show topology | rankwise machine import printed - --slurm-conf slurm/slurm.conf --rule-set site
        diff <(rankwise machine get printed | grep -v '"name"') <(rankwise machine get test | grep -v '"name"')
        scontrol update NodeName=n[1-2,5] State=drain Reason=busy
        submit() {{ name=$1; shift; {wrapper} --wait -o $name.out --exclusive "$@" --wrap 'srun ./where' 2>$name.said; }}
        submit selected -N 3
        submit own -N 2 -w n4,n6
        held=$({wrapper} --parsable --hold -N 2 --wrap true)
        scontrol show job $held | grep -q 'ReqNodeList=(null)'
        {wrapper} --wait -N 2 <(echo '#!/bin/true')
        kill -KILL $daemon
        submit down -N 2"#
    ));
    assert!(
        home.read("selected.said").contains("Selected 3 nodes")
            && hosts(&home, "selected") == "n6 n7 n8"
    );
    assert_eq!(hosts(&home, "own"), "n4 n6");
    assert!(
        home.read("down.said").contains("leaving the choice of nodes to Slurm")
            && ranks(&home, "down").len() == 2
    );
}

#[test]
#[ignore = "needs root"]
fn a_job_is_placed_on_the_topology_of_its_partition_whatever_the_domain_of_its_hosts() {
    let home = site();
    std::fs::create_dir(home.path("files")).unwrap();
    home.write(
        "files/topology.yaml",
        "- {topology: main, cluster_default: true, tree: {switches: [{switch: a, nodes: 'm[1-8]'}]}}\n\
         - {topology: side, tree: {switches: [{switch: a, nodes: 'n[1-8].example.org'}]}}\n",
    );
    home.write(
        "files/slurm.conf",
        "NodeName=m[1-8],n[1-8].example.org CoresPerSocket=2\nPartitionName=all Topology=side\n",
    );
    home.write("six.csv", halves(6));
    Slurm::V22_05.run(
        &home,
        &format!(
            "{SET_UP}
            rankwise machine import test files
            job placed -N 3 -n 6 --wrap 'rankwise run --strict --traffic six.csv -- ./where'"
        ),
    );
    let ranks = ranks(&home, "placed");
    assert!(halves_are_together(&ranks), "{ranks:?}");
    assert!(ranks.iter().all(|words| !words[2].ends_with("/0")), "no rules in {ranks:?}");
}
