use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

/// From Okabe and Ito's palette, which readers with colour blindness can tell apart.
const COLOURS: [RGBColor; 4] =
    [RGBColor(120, 120, 120), RGBColor(230, 159, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115)];

/// Time and cost of one mapper on each job, over Scotch's.
pub(crate) struct Series {
    pub(crate) name: &'static str,
    pub(crate) points: Vec<(f64, f64)>,
}

impl Series {
    pub(crate) fn mean(&self) -> (f64, f64) {
        let sum = self
            .points
            .iter()
            .fold((0.0, 0.0), |sum, (time, cost)| (sum.0 + time.ln(), sum.1 + cost.ln()));
        ((sum.0 / self.points.len() as f64).exp(), (sum.1 / self.points.len() as f64).exp())
    }
}

pub(crate) fn draw(series: &[Series], path: &Path) -> Result<()> {
    let range = |of: fn(&(f64, f64)) -> f64| {
        series
            .iter()
            .flat_map(|series| &series.points)
            .map(of)
            .fold((1.0, 1.0), |(low, high), x| (x.min(low), x.max(high)))
    };
    let (quickest, slowest) = range(|point| point.0);
    let (cheapest, dearest) = range(|point| point.1);
    // The legend goes in the room below the points.
    let times = quickest / 1.5..slowest * 1.5;
    let costs = cheapest - (dearest - cheapest) / 2.5..dearest + 0.03;
    let page = SVGBackend::new(path, (760, 460)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .margin(14)
        .x_label_area_size(46)
        .y_label_area_size(58)
        .build_cartesian_2d(times.clone().log_scale(), costs.clone())?;
    let font = ("sans-serif", 15);
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(font)
        .x_desc("CPU time over Scotch's (one point per job; rings are geometric means)")
        .y_desc("Cost over Scotch's")
        .draw()?;
    for line in [[(times.start, 1.0), (times.end, 1.0)], [(1.0, costs.start), (1.0, costs.end)]] {
        chart.draw_series(LineSeries::new(line, BLACK))?;
    }
    for (series, colour) in series.iter().zip(COLOURS) {
        let dots = series.points.iter().map(|&point| Circle::new(point, 4, colour.filled()));
        let drawn = chart.draw_series(dots.chain([Circle::new(
            series.mean(),
            10,
            colour.stroke_width(3),
        )]))?;
        drawn.label(series.name).legend(move |(x, y)| Circle::new((x + 10, y), 4, colour.filled()));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(font)
        .background_style(WHITE)
        .border_style(BLACK)
        .draw()?;
    Ok(page.present()?)
}
