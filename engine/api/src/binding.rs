//! What `rankwise bind` is told of one rank: a line of a file, or an entry of a table.
//!
//! It is a list of CPUs. For a rank with GPUs, the vendor, its GPUs, the job's GPUs on that node and
//! its NICs follow, as in `48-55;amd;0;0-7;hsn2`.

use rankwise_proto::v1;

use crate::{Error, invalid};

/// The text has no colon, as that stands between the entries of a table.
pub fn write(cpus: &str, devices: Option<&v1::RankDevices>) -> String {
    let Some(v1::RankDevices { vendor, gpu_numbers, held_gpus, nics, .. }) = devices else {
        return cpus.into();
    };
    let gpus: Vec<String> = gpu_numbers.iter().map(u32::to_string).collect();
    format!("{cpus};{vendor};{};{held_gpus};{}", gpus.join(","), nics.join(",").replace(':', "/"))
}

/// The CPUs, which may be none for a rank with GPUs, and the devices without the GPUs' names.
pub fn read(text: &str) -> Result<(&str, Option<v1::RankDevices>), Error> {
    let fault = || invalid("expected CPUS, or CPUS;VENDOR;GPUS;HELD GPUS;NICS");
    match text.split(';').map(str::trim).collect::<Vec<_>>()[..] {
        [cpus] => Ok((cpus, None)),
        [cpus, vendor, gpus, held, nics] => {
            let numbers = gpus.split(',').map(|gpu| gpu.trim().parse().map_err(|_| fault()));
            let nics = nics.split(',').map(str::trim).filter(|nic| !nic.is_empty());
            let devices = v1::RankDevices {
                gpus: Vec::new(),
                nics: nics.map(|nic| nic.replace('/', ":")).collect(),
                gpu_numbers: numbers.collect::<Result<_, _>>()?,
                held_gpus: held.into(),
                vendor: vendor.to_lowercase(),
            };
            Ok((cpus, Some(devices)))
        }
        _ => Err(fault()),
    }
}
