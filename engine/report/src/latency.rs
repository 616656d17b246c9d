use plotters::prelude::*;
use rankwise_proto::v1::Simulation;

/// From Okabe and Ito's palette, which readers with colour blindness can tell apart.
const BLUE: RGBColor = RGBColor(0, 114, 178);
const ORANGE: RGBColor = RGBColor(213, 94, 0);
const GREY: RGBColor = RGBColor(110, 110, 110);

/// Draws synthetic runs of one pattern as SVG. `None` if none of them has a rate and a latency.
pub fn latency_against_load(title: &str, runs: &[Simulation]) -> Option<String> {
    let rated = runs.iter().filter_map(|run| Some((run.offered_bytes_per_ns?, run)));
    let mut points: Vec<_> =
        rated.filter(|&(rate, run)| rate > 0.0 && run.mean_latency_ns > 0.0).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let saturation = points.first()?.1.saturation_bytes_per_ns?;
    let mut svg = String::new();
    draw(title, &points, saturation, &mut svg).ok()?;
    Some(svg)
}

fn draw(
    title: &str,
    points: &[(f64, &Simulation)],
    saturation: f64,
    svg: &mut String,
) -> Result<(), Box<dyn std::error::Error>> {
    let widest = 1.05 * saturation.max(points[points.len() - 1].0);
    let highest = 1.08
        * points
            .iter()
            .map(|(_, run)| run.p99_latency_ns.max(run.mean_latency_ns))
            .fold(0.0, f64::max);
    let page = SVGBackend::with_string(svg, (760, 460)).into_drawing_area();
    let font = ("sans-serif", 15);
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page);
    let chart = chart
        .caption(title, ("sans-serif", 18))
        .margin(14)
        .x_label_area_size(46)
        .y_label_area_size(72);
    let mut chart = chart.build_cartesian_2d(0.0..widest, 0.0..highest)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).label_style(font).y_label_formatter(&|ns| format!("{ns:.0}"));
    mesh.x_desc("Offered load (bytes per ns from each node)")
        .y_desc("Message latency in the model (ns)")
        .draw()?;
    let p99 = points.iter().map(|&(rate, run)| (rate, run.p99_latency_ns)).collect();
    let mean = points.iter().map(|&(rate, run)| (rate, run.mean_latency_ns)).collect();
    let full = vec![(saturation, 0.0), (saturation, highest)];
    for (name, colour, dot, line) in [
        ("99th percentile", ORANGE, 3, p99),
        ("mean", BLUE, 3, mean),
        ("busiest link full", GREY, 0, full),
    ] {
        let style = colour.filled().stroke_width(2);
        let drawn = chart.draw_series(LineSeries::new(line, style).point_size(dot))?;
        drawn.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(font)
        .background_style(WHITE)
        .border_style(GREY)
        .draw()?;
    Ok(page.present()?)
}
