use std::io::{self, Read, Write};

use rankwise_formats::{Bindings, Text, placement_table, rankfile};
use rankwise_proto::{PLACEMENT_BODY_LIMIT, v1};

use crate::Error;
use crate::json::from_json_file;

/// Reads a placement in any form that rankwise writes, as the start of a request to score it.
pub fn read_placement(file: impl Read) -> Result<v1::ScoreRequest, Error> {
    let text = Text::open(file)?;
    if text.head().trim_ascii_start().starts_with(b"{") {
        let v1::Placement { hosts, cores, cores_per_rank, ranks_per_node, .. } =
            from_json_file(text, PLACEMENT_BODY_LIMIT)?;
        let cores_per_rank = (cores_per_rank > 0).then_some(cores_per_rank);
        return Ok(v1::ScoreRequest { hosts, cores, cores_per_rank, ranks_per_node, ..Default::default() });
    }
    let confined = rankfile::recognises(&text);
    let Bindings { hosts, cores, cores_per_rank } =
        if confined { rankfile::read(text)? } else { placement_table::read(text)? };
    Ok(v1::ScoreRequest { hosts, cores, cores_per_rank, confined, ..Default::default() })
}

pub fn write_tsv(placement: &v1::Placement, out: impl Write) -> io::Result<()> {
    placement_table::write(&placement.hosts, &placement.cores, out)
}
