//! A profile and its comparisons, in words.

use rankwise::v1;
use rankwise_api::counted;
use rankwise_report::seconds;

use crate::output::headed_table;

pub(crate) fn of_profile(described: &v1::TrafficDescription) -> String {
    let v1::StoredTraffic { name, version, rank_count, pair_count, total_bytes, .. } =
        described.profile.clone().unwrap_or_default();
    let name = if version == 0 { name } else { format!("{name}@{version}") };
    let mut parts = vec![format!(
        "{name}: {}, {}, {total_bytes:.0} bytes",
        counted(rank_count as usize, "rank"),
        counted(pair_count as usize, "pair")
    )];
    parts.push(
        described
            .grid
            .as_ref()
            .map_or("The traffic is no grid, so it serves only jobs of this size.".into(), of_grid),
    );
    parts.extend(described.recording.as_ref().map(of_recording));
    let dated =
        |own: &v1::Comparison| format!("Compared at {}:\n{}", own.created, of_comparison(own));
    parts.extend(described.comparisons.iter().map(dated));
    parts.join("\n\n")
}

fn of_grid(grid: &v1::Grid) -> String {
    let row = |(index, axis): (usize, &v1::GridAxis)| {
        [
            index.to_string(),
            axis.extent.to_string(),
            axis.exchange.clone(),
            format!("{:.0}", axis.bytes),
        ]
    };
    let header = ["AXIS", "EXTENT", "EXCHANGE", "MEAN BYTES EACH WAY"];
    let mut text = format!(
        "The traffic is {}, which carries {:.1}% of the bytes.\n{}",
        grid.summary,
        100.0 * grid.share,
        headed_table(header, grid.axes.iter().enumerate().map(row))
    );
    if let Some(share) = grid.diagonal_share {
        text +=
            &format!("\nEach further axis that a step crosses multiplies its bytes by {share:.3}.");
    }
    if !grid.in_rank_order {
        text += "\nThe ranks are not numbered along the axes, so it serves only jobs of this size.";
    }
    text
}

fn of_recording(recording: &v1::Recording) -> String {
    let mut text = format!(
        "The recorded run took {}, and a rank spent {} in MPI on average.",
        seconds(recording.run_seconds),
        seconds(recording.mpi_seconds)
    );
    for own in &recording.cartesian {
        let extents: Vec<String> = own.extents.iter().map(u32::to_string).collect();
        let wraps: Vec<&str> =
            own.periodic.iter().map(|&wraps| if wraps { "yes" } else { "no" }).collect();
        text += &format!(
            "\nIt made a Cartesian topology of {} (periodic: {}).",
            extents.join("x"),
            wraps.join(", ")
        );
    }
    text
}

pub(crate) fn of_comparison(comparison: &v1::Comparison) -> String {
    let signed =
        |value: f64| format!("{}{}", if value < 0.0 { '-' } else { '+' }, seconds(value.abs()));
    let row = |(name, times): (&str, &Option<v1::PairedTimes>)| {
        let times = times.as_ref()?;
        Some([
            name.into(),
            seconds(times.default_mean),
            seconds(times.placed_mean),
            signed(times.difference),
            format!("{} to {}", signed(times.difference_low), signed(times.difference_high)),
        ])
    };
    let confidence = (1e6 * comparison.confidence.unwrap_or_default()).round() / 1e4;
    let interval = format!("{confidence}% INTERVAL");
    let rows = [("run time", &comparison.run_time), ("time in MPI", &comparison.mpi_time)];
    let table = headed_table(
        ["", "DEFAULT", "PLACED", "DIFFERENCE", &interval],
        rows.into_iter().filter_map(row),
    );
    let run_time = comparison.run_time.clone().unwrap_or_default();
    let change = 100.0 * run_time.difference.abs() / run_time.default_mean;
    let verdict = match &run_time.verdict[..] {
        "faster" => format!("the placed runs took {change:.1}% less time"),
        "slower" => format!("the placed runs took {change:.1}% MORE time"),
        _ if run_time.difference_low * run_time.difference_high > 0.0 => {
            "there is no measurable difference in run time, as it may be under 1%".into()
        }
        _ => "there is no measurable difference in run time".into(),
    };
    format!(
        "{table}\nIn {} of {} on {}, {verdict}.",
        counted(run_time.default_seconds.len(), "round"),
        counted(comparison.rank_count as usize, "rank"),
        counted(comparison.node_count as usize, "node")
    )
}
