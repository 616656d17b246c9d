//! A placement's figures, in words.

use rankwise::v1;
use rankwise_api::counted;

use crate::output::{headed_table, table};

pub(crate) fn of_placement(placement: &v1::Placement) -> String {
    let cut_short =
        if placement.time_limit_reached { "; the time limit ended the search" } else { "" };
    let figures = of_score(&v1::PlacementScore {
        cost: placement.cost,
        default_cost: placement.default_cost,
        lower_bound: placement.lower_bound,
        optimal: placement.optimal,
        shares: placement.shares.clone(),
        exchange: placement.exchange.clone(),
        ..Default::default()
    });
    let ranks = counted(placement.hosts.len(), "rank");
    let nodes = counted(placement.node_count as usize, "node");
    let busiest = placement.congestion.map_or(
        String::new(),
        |v1::Congestion { bytes, cost_objective_bytes, default_bytes }| {
            format!(
                "The busiest link carries {bytes:.4e} bytes: {cost_objective_bytes:.4e} at the \
            lowest cost, and {default_bytes:.4e} in the default order.\n"
            )
        },
    );
    format!("Placed {ranks} on {nodes} ({}{cut_short}).\n{busiest}{figures}", placement.algorithm)
}

pub(crate) fn of_exchange(exchange: &v1::Exchange) -> String {
    let row = |name: &str, time: f64, bottleneck: &Option<v1::Bottleneck>| {
        let limit = bottleneck.as_ref().map(|own| format!("limited by {}", own.name));
        [name.into(), rankwise_report::seconds(time), limit.unwrap_or_default()]
    };
    let rows = [
        row("predicted time", exchange.seconds, &exchange.bottleneck),
        row("default order", exchange.default_seconds, &exchange.default_bottleneck),
    ];
    format!("{}\n{}", table(&rows), rankwise_report::MODEL_NOTE)
}

pub(crate) fn of_score(score: &v1::PlacementScore) -> String {
    let beside = |other: f64, what: &str| match 100.0 * (score.cost / other - 1.0) {
        _ if score.cost == other => format!("the same as {what}"),
        change if change < 0.0 => format!("{:.1}% below {what}", -change),
        change if change.is_finite() => format!("{change:.1}% above {what}"),
        _ => String::new(),
    };
    let row = |name: &str, cost: f64, remark| [name.into(), format!("{cost:.4e}"), remark];
    let mut rows = vec![
        row("cost", score.cost, beside(score.default_cost, "the default order")),
        row("default order", score.default_cost, String::new()),
    ];
    if score.optimal {
        rows.push(row("lower bound", score.lower_bound, "the cost is optimal".into()));
    } else if rankwise_report::telling_gap(score.cost, score.lower_bound).is_some() {
        rows.push(row(
            "lower bound",
            score.lower_bound,
            format!("the cost is {}", beside(score.lower_bound, "the bound")),
        ));
    }
    let costs = table(&rows);
    let percent = |share: f64| format!("{:5.1}%", 100.0 * share);
    let mut default_nearer = 0.0;
    let level = |level: &v1::LevelShare| {
        default_nearer += level.default_share;
        [level.within.clone(), percent(level.cumulative_share), percent(default_nearer)]
    };
    let header = ["bytes within", "  here", "default order"];
    let time = score.exchange.as_ref().map_or(String::new(), |own| of_exchange(own) + "\n\n");
    format!("{time}{costs}\n\n{}", headed_table(header, score.shares.iter().map(level)))
}
