//! The variables that give a rank its GPUs and NICs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use rankwise_api::cpu_list;
use rankwise_proto::v1;

use crate::Environment;

pub(crate) const NVIDIA: &str = "CUDA_VISIBLE_DEVICES";
pub(crate) const AMD: &str = "ROCR_VISIBLE_DEVICES";
pub(crate) const INTEL: &str = "ZE_AFFINITY_MASK";
/// HIP applies these to what ROCr has left, so a second list would undo the first.
const AFTER_AMD: [&str; 3] = ["HIP_VISIBLE_DEVICES", NVIDIA, "GPU_DEVICE_ORDINAL"];

/// Where a rank's own GPUs stand among those that it sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GpuOrder {
    /// Where a program that picks a device by its local rank finds them.
    #[default]
    LocalRank,
    First,
    /// It sees no others.
    Only,
}

impl GpuOrder {
    pub const NAMES: [&str; 3] = ["local-rank", "first", "only"];

    /// The default for any other word.
    pub fn named(name: &str) -> Self {
        let mut all = [Self::LocalRank, Self::First, Self::Only].into_iter();
        all.find(|own| own.name().eq_ignore_ascii_case(name)).unwrap_or_default()
    }

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// A variable with no value is removed.
pub(super) type Changes = BTreeMap<&'static str, Option<String>>;

/// Fails, with the reason, if the rank's GPUs must stay as they are.
pub(super) fn gpu_variables(
    devices: &v1::RankDevices,
    order: GpuOrder,
    local_rank: Option<u32>,
    environment: &Environment,
) -> Result<Changes> {
    let held = cpu_list::parse(&devices.held_gpus)?;
    let (name, copies, numbering): (_, &[&str], _) = match &devices.vendor[..] {
        "nvidia" => (NVIDIA, &[], Some(("CUDA_DEVICE_ORDER", "PCI_BUS_ID"))),
        "amd" => (AMD, &AFTER_AMD, None),
        "intel" if order == GpuOrder::Only => {
            (INTEL, &[], Some(("ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1")))
        }
        "intel" => bail!("{INTEL} gives no order, so Intel's GPUs need --gpu-order only"),
        other => bail!("no GPUs are made by {other:?}"),
    };
    let mut given = [name]
        .into_iter()
        .chain(copies.iter().copied())
        .filter_map(|own| Some((own, environment.get(own)?)));
    let visible = visible(given.next(), &held, environment.is_slurm_job())?;
    if let Some((other, _)) = given.find(|(_, list)| *list != visible.join(",")) {
        bail!("{other} is set to other GPUs");
    }

    let place = |gpu: &u32| {
        held.binary_search(gpu).ok().with_context(|| format!("the job holds no GPU {gpu}"))
    };
    let own: Vec<usize> = devices.gpu_numbers.iter().map(place).collect::<Result<_>>()?;
    let mut list: Vec<usize> =
        (0..held.len()).filter(|gpu| order != GpuOrder::Only && !own.contains(gpu)).collect();
    let mut at = 0;
    if order == GpuOrder::LocalRank && !list.is_empty() {
        let local_rank = local_rank.context("the launcher gives no local rank")? as usize;
        at = local_rank % (held.len() / own.len()) * own.len();
    }
    list.splice(at..at, own);

    let list: Vec<&str> = list.into_iter().map(|gpu| &visible[gpu][..]).collect();
    let mut changes: Changes = copies.iter().map(|&copy| (copy, None)).collect();
    changes.insert(name, Some(list.join(",")));
    let unset = numbering.filter(|(name, _)| !environment.has(name));
    changes.extend(unset.map(|(name, value)| (name, Some(value.into()))));
    Ok(changes)
}

/// What the vendor's library calls each of the `held` GPUs. In a cgroup it counts only those.
fn visible(given: Option<(&str, &str)>, held: &[u32], is_slurm_job: bool) -> Result<Vec<String>> {
    let are_the_first = held.iter().copied().eq(0..held.len() as u32);
    let Some((name, list)) = given else {
        ensure!(
            are_the_first || !is_slurm_job,
            "Slurm does not say how the job's GPUs are numbered"
        );
        return Ok(held.iter().map(u32::to_string).collect());
    };
    let names: Vec<String> = list.split(',').map(Into::into).collect();
    let numbers: Option<Vec<u32>> = names.iter().map(|name| name.parse().ok()).collect();
    let is_of_scheduler = match numbers {
        Some(numbers) => {
            numbers == held || (is_slurm_job && numbers.into_iter().eq(0..held.len() as u32))
        }
        None => {
            is_slurm_job
                && names.len() == held.len()
                && names.iter().all(|name| name.starts_with("GPU-"))
        }
    };
    ensure!(is_of_scheduler, "{name} is set to other GPUs, or to another order");
    Ok(names)
}

/// None if the user has chosen NICs for any library, as the libraries should agree.
pub(super) fn nic_variables(nics: &[String], environment: &Environment) -> Changes {
    let is_named = |prefixes: &[&str]| {
        nics.iter().all(|nic| prefixes.iter().any(|prefix| nic.starts_with(prefix)))
    };
    let list =
        |name: &dyn Fn(&String) -> String| nics.iter().map(name).collect::<Vec<_>>().join(",");
    let with_port = |nic: &String| if nic.contains(':') { nic.clone() } else { format!("{nic}:1") };
    let mut changes = Vec::new();
    if nics.is_empty() {
        return Changes::new();
    } else if is_named(&["cxi", "hsi", "hsn"]) {
        changes.push(("FI_CXI_DEVICE_NAME", list(&|nic| format!("cxi{}", &nic[3..]))));
    } else if is_named(&["rdmap", "efa"]) {
        changes.push(("FI_EFA_IFACE", list(&String::clone)));
    } else if is_named(&["mlx", "ibp", "roce", "bnxt_re", "irdma", "ionic", "erdma"]) {
        changes.push(("UCX_NET_DEVICES", list(&with_port)));
        // Without the sign, mlx5_1 would also mean mlx5_10.
        changes.push(("NCCL_IB_HCA", format!("={}", list(&with_port))));
        // That provider takes the start of one name.
        changes.extend(
            nics.first()
                .filter(|_| nics.len() == 1)
                .map(|nic| ("FI_VERBS_DEVICE_NAME", nic.clone())),
        );
    }
    let is_chosen = changes
        .iter()
        .map(|(name, _)| *name)
        .chain(["MPICH_OFI_NIC_POLICY"])
        .any(|name| environment.has(name));
    changes.into_iter().filter(|_| !is_chosen).map(|(name, value)| (name, Some(value))).collect()
}

#[cfg(test)]
mod tests {
    use rankwise_api::binding;

    use super::*;

    /// The changes for the third rank of a node. `entry` starts at the vendor.
    fn changes(entry: &str, order: GpuOrder, variables: &str) -> String {
        let environment = Environment::default().with_assignments(variables.split(' '));
        let devices = binding::read(&format!("0;{entry}")).unwrap().1.unwrap();
        match gpu_variables(&devices, order, Some(2), &environment) {
            Ok(mut changes) => {
                changes.extend(nic_variables(&devices.nics, &environment));
                changes.retain(|name, value| {
                    !name.ends_with("ORDER") && (value.is_some() || environment.has(name))
                });
                let word = |(name, value): (_, Option<String>)| {
                    format!("{name}={}", value.unwrap_or_default())
                };
                changes.into_iter().map(word).collect::<Vec<_>>().join(" ")
            }
            Err(reason) => reason.to_string(),
        }
    }

    #[test]
    fn a_rank_sees_its_gpu_in_its_place_and_its_peers_too() {
        use GpuOrder::*;
        let cgroup = "SLURM_JOB_ID=1 CUDA_VISIBLE_DEVICES=0,1,2,3";
        for (entry, order, variables, expected) in [
            ("nvidia;0;0-3;", LocalRank, "", "CUDA_VISIBLE_DEVICES=1,2,0,3"),
            ("nvidia;3;0-3;", First, "", "CUDA_VISIBLE_DEVICES=3,0,1,2"),
            ("nvidia;1;0-1;", LocalRank, "", "CUDA_VISIBLE_DEVICES=1,0"),
            ("nvidia;0,1;0-7;", LocalRank, "", "CUDA_VISIBLE_DEVICES=2,3,4,5,0,1,6,7"),
            ("nvidia;5;4-7;", Only, "CUDA_VISIBLE_DEVICES=4,5,6,7", "CUDA_VISIBLE_DEVICES=5"),
            ("nvidia;5;4-7;", Only, cgroup, "CUDA_VISIBLE_DEVICES=1"),
            (
                "amd;5;4-7;",
                First,
                &format!("{cgroup} ROCR_VISIBLE_DEVICES=0,1,2,3"),
                "CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES=1,0,2,3",
            ),
            ("intel;1;0-5;", Only, "", "ZE_AFFINITY_MASK=1"),
        ] {
            assert_eq!(changes(entry, order, variables), expected, "{entry}");
        }
    }

    #[test]
    fn gpus_that_the_user_chose_stay() {
        for (entry, variables, expected) in [
            ("nvidia;0;0-1;", "CUDA_VISIBLE_DEVICES=1,0", "another order"),
            ("nvidia;0;0-1;", "SLURM_JOB_ID=1 CUDA_VISIBLE_DEVICES=1", "other GPUs"),
            (
                "amd;0;0-1;",
                "ROCR_VISIBLE_DEVICES=0,1 HIP_VISIBLE_DEVICES=1",
                "HIP_VISIBLE_DEVICES is set",
            ),
            ("nvidia;2;2-3;", "SLURM_JOB_ID=1", "does not say"),
            ("nvidia;4;2-3;", "", "holds no GPU 4"),
        ] {
            let said = changes(entry, GpuOrder::First, variables);
            assert!(said.contains(expected), "{entry}: {said}");
        }
    }

    #[test]
    fn nics_are_named_as_each_library_wants_them() {
        for (nics, variables, expected) in [
            (
                "mlx5_1",
                "",
                " FI_VERBS_DEVICE_NAME=mlx5_1 NCCL_IB_HCA==mlx5_1:1 UCX_NET_DEVICES=mlx5_1:1",
            ),
            ("hsn2,hsn3", "", " FI_CXI_DEVICE_NAME=cxi2,cxi3"),
            ("mlx5_1", "UCX_NET_DEVICES=all", ""),
            ("eth0", "", ""),
        ] {
            let said = changes(&format!("nvidia;0;0;{nics}"), GpuOrder::Only, variables);
            assert_eq!(said, format!("CUDA_VISIBLE_DEVICES=0{expected}"));
        }
    }
}
