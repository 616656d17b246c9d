//! `place --report`: the dashboard's page of a placement, as one file.

use std::path::Path;

use anyhow::Result;
use rankwise::v1;
use rankwise_api::{Control, Placed, Traffic};
use rankwise_report::Downloads;

use crate::output;

/// Beyond this the launchers' files would make the page slow to open.
const MAX_RANKS_WITH_FILES: usize = 1 << 15;

/// `summary` says what to call the job.
pub(crate) fn write(
    path: &Path,
    placed: Placed,
    traffic: &Traffic,
    summary: v1::PlacementSummary,
) -> Result<()> {
    let control = &Control::default();
    let picture = placed.picture(traffic, control)?;
    let mut files = Vec::new();
    let offered =
        if placed.reply.hosts.len() <= MAX_RANKS_WITH_FILES { &picture.files[..] } else { &[] };
    for file in offered {
        let (format, part) = file.split_once('/').unwrap_or((file, ""));
        files.push((file.clone(), placed.file(format, part, control)?));
    }
    let record = v1::PlacementRecord {
        summary: Some(summary),
        picture: Some(picture),
        ..Default::default()
    };
    let page = rankwise_report::placement(&record, Downloads::Embedded(&files)).standalone();
    output::write(Some(path), |out| out.write_all(page.as_bytes()))
}
