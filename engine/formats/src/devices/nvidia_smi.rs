//! What `nvidia-smi topo -m` prints, with its tabs or pasted with blanks.

use rankwise_topology::{Vendor, cpu_list, quoted};

use super::{FoundDevices, FoundGpu, FoundNic, NVLINK_SPEED, Near, check_counts};
use crate::Error;

/// From the farthest to the nearest.
const CONNECTIONS: [&str; 6] = ["SOC", "SYS", "NODE", "PHB", "PXB", "PIX"];

/// The header is underlined by a terminal's codes, such as `ESC[4m`. A paste may lose the escape itself.
fn cells(line: &str) -> Vec<String> {
    let line = line.replace('\x1b', "");
    let mut parts = line.split('[');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m') {
            Some(rest) => plain += rest,
            None => plain.extend(["[", part]),
        }
    }
    plain.split_whitespace().map(String::from).collect()
}

fn gpu_number(cell: &str) -> Option<usize> {
    cell.to_ascii_uppercase().strip_prefix("GPU")?.parse().ok()
}

fn is_header(cells: &[String]) -> bool {
    cells.first().and_then(|cell| gpu_number(cell)) == Some(0)
}

pub fn recognises(text: &str) -> bool {
    text.lines().any(|line| is_header(&cells(line)))
}

pub fn read(text: &str) -> Result<FoundDevices, Error> {
    let rows = || (1..).zip(text.lines().map(cells)).filter(|(_, cells)| !cells.is_empty());
    let mut table = rows().skip_while(|(_, cells)| !is_header(cells));
    let (_, header) = table.next().ok_or_else(|| Error("no line starts with GPU0".into()))?;
    let columns: Vec<&String> =
        header.iter().take_while(|cell| !cell.eq_ignore_ascii_case("CPU")).collect();
    let gpu_count = columns.iter().take_while(|cell| gpu_number(cell).is_some()).count();
    check_counts(gpu_count, columns.len() - gpu_count)?;

    let mut gpus = Vec::new();
    for number in 0..gpu_count {
        let (line, row) =
            table.next().ok_or_else(|| Error(format!("the table has no row GPU{number}")))?;
        if gpu_number(&row[0]) != Some(number) || row.len() <= columns.len() {
            let cause = format!("expected the row GPU{number}, with {} cells", columns.len());
            return Err(Error::at(line, cause));
        }
        let (to_gpus, to_nics) = row[1..=columns.len()].split_at(gpu_count);
        let link = |cell: &String| {
            let count = cell
                .to_ascii_uppercase()
                .strip_prefix("NV")
                .and_then(|count| count.parse::<u8>().ok());
            NVLINK_SPEED * f64::from(count.unwrap_or(0))
        };
        let nearness = |cell: &String| {
            let known = CONNECTIONS.iter().position(|known| cell.eq_ignore_ascii_case(known));
            known.ok_or_else(|| Error::at(line, format!("{} is no way to a NIC", quoted(cell))))
        };
        let near = match row.get(columns.len() + 1).filter(|cell| !cell.eq_ignore_ascii_case("N/A"))
        {
            Some(cell) => {
                Near::Cpus(cpu_list::parse(cell).map_err(|cause| Error::at(line, cause))?)
            }
            None => Near::Unknown,
        };
        gpus.push(FoundGpu {
            pci: None,
            vendor: Some(Vendor::Nvidia),
            near,
            nic_nearness: to_nics.iter().map(nearness).collect::<Result<_, _>>()?,
            links: to_gpus.iter().map(link).collect(),
        });
    }

    let legend: Vec<Vec<String>> =
        table.map(|(_, cells)| cells).filter(|cells| cells.len() == 2).collect();
    let nic = |column: &&String| {
        let label = format!("{column}:");
        let name = match legend.iter().find(|entry| entry[0].eq_ignore_ascii_case(&label)) {
            Some(entry) => entry[1].clone(),
            None if column.to_ascii_uppercase().starts_with("NIC") => {
                return Err(Error(format!(
                    "no NIC Legend names {}; give all of the output",
                    quoted(column)
                )));
            }
            None => column.to_string(),
        };
        Ok(FoundNic { name, speed: None })
    };
    Ok(FoundDevices { gpus, nics: columns[gpu_count..].iter().map(nic).collect::<Result<_, _>>()? })
}
