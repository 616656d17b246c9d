//! Jobs on nodes with two mock GPUs. GPU 0 is beside CPU 0, and GPU 1 beside CPU 1.

use std::path::PathBuf;

use super::*;

const SITE: Slurm = Slurm { gpus: true, cgroup: true, ..Slurm::V24_11 };
const NODES: &str = "-w n2,n3,n5,n6 -N 4";

/// Prints a rank's number, host and CPUs, the GPU of its local rank, all that it sees, and its NIC.
const SHOW: &str = r#"#!/bin/bash
IFS=, read -ra gpus <<<"$CUDA_VISIBLE_DEVICES"
echo "rank ${OMPI_COMM_WORLD_RANK:-$SLURM_PROCID} $(hostname) $(grep Cpus_allowed_list /proc/self/status | cut -f2)" \
    "${gpus[${OMPI_COMM_WORLD_LOCAL_RANK:-$SLURM_LOCALID} % ${#gpus[@]}]} $CUDA_VISIBLE_DEVICES ${UCX_NET_DEVICES:--}"
"#;

/// Stands in for torchrun, and prints its node's rank and host, and what else it was told.
const TORCHRUN: &str = r#"#!/bin/sh
echo "rank $PET_NODE_RANK $(hostname) $PET_MASTER_ADDR $PET_NNODES $PET_NPROC_PER_NODE $(nproc) $CUDA_VISIBLE_DEVICES $*"
"#;

/// The machine has each GPU beside the other CPU than Slurm's has, so the default order is wrong.
const CROSSED: &str =
    "GPU0 GPU1 mlx5_0 mlx5_1 CPU Affinity\nGPU0 X NV2 PIX SYS 1\nGPU1 NV2 X SYS PIX 0\n";

fn run(script: &str) -> Home {
    let home = Home::new();
    write_script(&home, "show", SHOW);
    write_script(&home, "torchrun", TORCHRUN);
    home.write("crossed", CROSSED);
    home.write("8.csv", halves(8));
    // Ranks 0 and 1 talk with 4 and 5, but crosswise.
    home.write("crosswise.csv", "src,dst,bytes\n0,5,9\n1,4,9\n2,7,9\n3,6,9\n");
    let import = "rankwise machine import test slurm --devices crossed --rails";
    SITE.run(
        &home,
        &format!(
            "export SLURM_MPI_TYPE=pmix OMPI_MCA_plm_rsh_agent=/bin/false\n{import}\n{script}"
        ),
    );
    home
}

/// What its ranks printed after their hosts, without repeats.
fn kinds(home: &Home, name: &str) -> String {
    let all = ranks(home, name).into_iter().map(|words| words[1..].join(" "));
    Vec::from_iter(std::collections::BTreeSet::from_iter(all)).join("; ")
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn ranks_get_the_gpu_and_nic_by_their_cores_under_slurm_24_11_with_task_cgroup() {
    let mpirun = Mpi::OPEN_MPI_5.mpirun();
    let home = run(&format!(
        r#"whole() {{ job "$1" {NODES} -n 8 --gpus-per-node=2 --wrap "$2 ./show"; }}
        run='rankwise run --strict --traffic 8.csv'
        whole srun "$run -- srun"
        whole mpirun "$run -- {mpirun}"
        whole only "$run --gpu-order only -- srun"
        whole own_nic "UCX_NET_DEVICES=all $run -- srun"
        whole none "$run --gpus-per-rank 0 -- srun"
        job shared_gpu {NODES} -n 8 --gpus-per-node=1 --wrap "$run -- srun ./show"
        sbatch {NODES} -n 4 --gpus-per-node=1 --wrap 'touch started; until [ -e ended ]; do sleep 0.1; done'
        until [ -e started ]; do sleep 0.1; done
        job shared_node {NODES} -n 4 --gpus-per-node=1 --wrap 'rankwise run --strict --pattern ring:4 -- ./show'
        touch ended"#
    ));
    let gpu_of = |name| {
        let without_list = |words: &Vec<String>| format!("{} {} {}", words[1], words[2], words[4]);
        std::collections::BTreeSet::from_iter(ranks(&home, name).iter().map(without_list))
    };
    for name in ["srun", "mpirun"] {
        assert!(halves_are_together(&ranks(&home, name)), "{name}");
        assert_eq!(Vec::from_iter(gpu_of(name)), ["0 1 mlx5_1:1", "1 0 mlx5_0:1"], "{name}");
        assert!(ranks(&home, name).iter().all(|words| ["0,1", "1,0"].contains(&&words[3][..])));
    }
    assert_eq!(kinds(&home, "only"), "0 1 1 mlx5_1:1; 1 0 0 mlx5_0:1");
    assert_eq!(Vec::from_iter(gpu_of("own_nic")), ["0 1 all", "1 0 all"]);
    assert!(ranks(&home, "none").iter().all(|words| words[3..] == ["0,1", "-"]));
    assert_eq!(kinds(&home, "shared_gpu"), "0 0 0 mlx5_0:1; 1 0 0 mlx5_0:1");
    assert_eq!(kinds(&home, "shared_node"), "1 1 1 mlx5_1:1");
    assert!(home.read("shared_node.out").contains("too few cores near GPU 1"));
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn torchrun_starts_once_on_each_node_under_slurm_24_11_with_task_cgroup() {
    let home = run(&format!(
        r#"run='rankwise run --traffic crosswise.csv'
        job placed {NODES} --gpus-per-node=2 --exclusive --wrap "$run --strict -- ./torchrun train.py --node-rank 9"
        job per_task {NODES} -n 8 -c 1 --gpus-per-task=1 --wrap "$run --strict -- srun ./torchrun train.py"
        job unplaced {NODES} -n 8 --gpus-per-node=2 --wrap 'rankwise run --traffic missing -- ./torchrun train.py'
        job own {NODES} -n 8 --gpus-per-node=2 --wrap "$run -- ./torchrun --rdzv_backend=c10d train.py""#
    ));
    for name in ["placed", "per_task"] {
        let nodes = ranks(&home, name);
        assert!(
            nodes.len() == 4 && nodes.iter().all(|own| own[1..5] == [&nodes[0][0], "4", "2", "2"]),
            "{nodes:?}"
        );
        for (own, partner) in nodes.iter().zip(&nodes[2..]) {
            assert_eq!(own[0].as_str() < "n5", partner[0].as_str() < "n5", "{nodes:?}");
            assert_eq!(
                own[5],
                partner[5].chars().rev().collect::<String>(),
                "partners share a rail"
            );
        }
    }
    assert_eq!(ranks(&home, "placed")[0][6..], ["train.py", "--node-rank", "9"]);
    assert_eq!(hosts(&home, "unplaced"), "n2 n3 n5 n6");
    assert_eq!(kinds(&home, "unplaced"), "n2 4 2 2 0,1 train.py");
    assert_eq!(kinds(&home, "own"), " 4 2 2 0,1 --rdzv_backend=c10d train.py");
}

#[test]
#[ignore = "runs under tests/run --more"]
fn on_request_pytorch_sums_over_gloo_in_the_placed_order_with_task_cgroup() {
    let torchrun = PathBuf::from(std::env::var("RANKWISE_TEST_MPI").unwrap())
        .join("pytorch-cpu-2/bin/torchrun");
    let home = run(&format!(
        r#"cat >train.py <<'PYTHON'
import os, socket, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank()])
dist.all_reduce(total)
gpu = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[int(os.environ["LOCAL_RANK"])]
os.write(1, f"rank {{dist.get_rank()}} {{socket.gethostname()}} {{gpu}} {{total.item()}}\n".encode())
dist.destroy_process_group()
PYTHON
        export GLOO_SOCKET_IFNAME=lo
        job trained {NODES} --gpus-per-node=2 --exclusive --wrap 'rankwise run --strict --traffic crosswise.csv -- {} train.py'"#,
        torchrun.display()
    ));
    let workers = ranks(&home, "trained");
    assert!(workers.len() == 8 && workers.iter().all(|words| words[2] == "28"), "{workers:?}");
    for (own, partner) in [(0, 5), (1, 4), (2, 7), (3, 6)].map(|(a, b)| (&workers[a], &workers[b]))
    {
        assert_eq!((own[0].as_str() < "n5", &own[1]), (partner[0].as_str() < "n5", &partner[1]));
    }
}
