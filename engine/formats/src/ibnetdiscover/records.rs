//! The switches of a dump, each with the cables on its ports. Adapters' own records repeat those.

use rankwise_topology::quoted;

use crate::Error;
use crate::text::all_lines;

/// The data rate of one lane, in Gb/s.
const LANE_RATES: [(&str, f64); 9] = [
    ("SDR", 2.0),
    ("DDR", 4.0),
    ("QDR", 8.0),
    ("FDR10", 10.0),
    ("FDR", 150.0 / 11.0),
    ("EDR", 25.0),
    ("HDR", 50.0),
    ("NDR", 100.0),
    ("XDR", 200.0),
];

pub(super) struct SwitchRecord {
    /// `S-` and its GUID.
    pub(super) identity: String,
    pub(super) description: String,
    pub(super) ports: Vec<Port>,
}

pub(super) struct Port {
    /// With `S-` for a switch, `H-` for an adapter, or `R-` for a router.
    pub(super) peer: String,
    pub(super) description: String,
    /// Such as `4xHDR`, and empty if there is none.
    pub(super) rate: String,
}

impl Port {
    /// In bytes a second.
    pub(super) fn speed(&self) -> Option<f64> {
        let (lanes, generation) = self.rate.split_once(['x', 'X'])?;
        let (_, rate) = LANE_RATES.iter().find(|known| known.0.eq_ignore_ascii_case(generation))?;
        let lanes: u8 = lanes.parse().ok().filter(|&lanes| lanes > 0)?;
        Some(f64::from(lanes) * rate * 1e9 / 8.0)
    }
}

/// The kind of record that a line starts, in lower case.
pub(super) fn head_kind(line: &str) -> Option<String> {
    let mut words = line.split_whitespace();
    let kind = words.next()?.to_ascii_lowercase();
    let has_ports = words.next()?.parse::<u16>().is_ok() && words.next()?.starts_with('"');
    (has_ports && ["switch", "ca", "rt"].contains(&kind.as_str())).then_some(kind)
}

pub(super) fn read(text: &str) -> Result<Vec<SwitchRecord>, Error> {
    let mut switches: Vec<SwitchRecord> = Vec::new();
    let mut is_in_switch = false;
    for (number, line) in (1..).zip(all_lines(text.as_bytes())) {
        let line = String::from_utf8_lossy(line);
        let line = line.trim();
        let parts = || {
            parts(line).ok_or_else(|| {
                Error::at(number, format!("expected a GUID in quotes, found {}", quoted(line)))
            })
        };
        if let Some(kind) = head_kind(line) {
            is_in_switch = kind == "switch";
            if is_in_switch {
                let (identity, description, _) = parts()?;
                switches.push(SwitchRecord { identity, description, ports: Vec::new() });
            }
        } else if let Some(switch) =
            switches.last_mut().filter(|_| is_in_switch && line.starts_with('['))
        {
            let (peer, description, rest) = parts()?;
            let is_rate = |word: &&str| word.contains(['x', 'X', '?']) && !word.contains('=');
            let rate = rest.split_whitespace().find(is_rate).unwrap_or_default().into();
            switch.ports.push(Port { peer, description, rate });
        }
    }
    Ok(switches)
}

/// The identity, the description after the `#`, and what follows that.
fn parts(line: &str) -> Option<(String, String, &str)> {
    let (code, comment) = line.split_once('#').unwrap_or((line, ""));
    let identity = code.split('"').nth(1).filter(|own| own.len() > 2)?.to_ascii_uppercase();
    let quoted = comment.split_once('"').and_then(|(_, after)| after.rsplit_once('"'));
    let (description, rest) = quoted.unwrap_or(("", comment));
    Some((identity, description.into(), rest))
}
