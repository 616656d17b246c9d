use rankwise_proto::v1;
use rankwise_rules::{Difference, MAX_RANKS, Param, RuleSet, Span};

use super::Rules;
use super::decide::to_wire;
use crate::{Control, Error, memory_estimates};

/// In a reply, and again when that is encoded.
const DIFFERENCE_BYTES: u64 = 1536;
const RANGE_BYTES: u64 = 384;

/// The changes that reach jobs and that no region shows.
pub fn diff_notes(before: &Rules, after: &Rules) -> Vec<String> {
    let settings = |rules: &Rules| {
        [
            ("base", rules.base.clone()),
            ("max_comm_size", rules.max_comm_size.map(|size| size.to_string())),
        ]
    };
    let changed = settings(before).into_iter().zip(settings(after)).filter(|(old, new)| old != new);
    let shown = |value: Option<String>| value.unwrap_or("none".into());
    changed
        .map(|((name, old), (_, new))| {
            format!("{name} changes from {} to {}, which is not compared", shown(old), shown(new))
        })
        .collect()
}

pub fn diff(
    before: &RuleSet,
    after: &RuleSet,
    control: &Control,
) -> Result<Vec<v1::RuleDifference>, Error> {
    let regions = before.region_count(None, None) + after.region_count(None, None);
    control.claim(memory_estimates::region_bytes(regions, 0))?;
    let mut claimed = Ok(());
    let differences = rankwise_rules::diff(before, after, &mut |regions| {
        claimed = control.claim(memory_estimates::region_bytes(regions, 0));
        claimed.is_ok() && !control.is_cancelled()
    });
    claimed?;
    let difference = |Difference { collective, ranks, limits, before, after }| {
        let choices =
            memory_estimates::choice_bytes(&before) + memory_estimates::choice_bytes(&after);
        control.claim(DIFFERENCE_BYTES + RANGE_BYTES * limits.len() as u64 + choices)?;
        Ok(v1::RuleDifference {
            collective: collective.to_string(),
            ranges: [(Param::CommSize, ranks)].into_iter().chain(limits).map(range).collect(),
            before: Some(to_wire(&before)),
            after: Some(to_wire(&after)),
        })
    };
    differences?.into_iter().map(difference).collect()
}

fn range((param, Span { low, high }): (Param, Span)) -> v1::FactRange {
    let is_open = high == if param == Param::CommSize { MAX_RANKS } else { i64::MAX };
    let text = match param.words() {
        [] if param == Param::RanksPerNode => {
            let upper =
                format!(" and {} {}", ["<=", "<"][high as usize % 2], (high as u64).div_ceil(2));
            format!(
                "{} {}{}",
                [">=", ">"][low as usize % 2],
                low / 2,
                if is_open { "" } else { &upper }
            )
        }
        [] if is_open => format!("{low} and up"),
        [] if low == high => low.to_string(),
        [] => format!("{low} to {high}"),
        words => words[low as usize..=high as usize].join(" or "),
    };
    v1::FactRange {
        param: param.name().into(),
        low: low as u64,
        high: (!is_open).then_some(high as u64),
        text,
    }
}
