//! Charts that stretch with the page while their text keeps its size: all lengths along an axis are percentages.

use maud::{Markup, html};

// Okabe and Ito's colours, which readers with colour blindness can tell apart.
pub(crate) const BLUE: &str = "#0072b2";
pub(crate) const ORANGE: &str = "#e69f00";
pub(crate) const GREEN: &str = "#009e73";
pub(crate) const RED: &str = "#d55e00";
pub(crate) const GREY: &str = "#9aa7b4";
/// From little to much. Its lightness falls steadily, so it reads with any colour vision.
pub(crate) const SCALE: [&str; 9] =
    ["#f3efb4", "#cfe59d", "#9bd493", "#62bf96", "#35a39b", "#26849a", "#2a6391", "#30407e", "#271a55"];

const HEIGHT: f64 = 150.0;

pub(crate) fn share(part: f64) -> String {
    format!("{:.2}%", 100.0 * part)
}

pub(crate) fn legend<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! { ul.legend { @for (name, colour) in entries { li { i style={ "background:" (colour) } {} (name) } } } }
}

pub(crate) fn scale(low: &str, what: &str, high: &str) -> Markup {
    html! {
        div.scale { @for colour in SCALE { i style={ "background:" (colour) } {} } }
        div.ends { span { (low) } span { (what) } span { (high) } }
    }
}

/// A name and a colour.
pub(crate) type Kind<'a> = (&'a str, &'a str);

/// A group of bars for each row, one of each kind.
pub(crate) fn bars<const N: usize>(kinds: [Kind; N], rows: &[(String, [f64; N])], label: fn(f64) -> String) -> Markup {
    let longest = rows.iter().flat_map(|row| row.1).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        @if N > 1 { (legend(kinds)) }
        dl.bars { @for (name, values) in rows {
            dt { (name) }
            dd { @for (value, (kind, colour)) in values.iter().zip(kinds) {
                div title=(kind) style={ "width:" (share(value / longest)) ";background:" (colour) } { span { (label(*value)) } }
            } }
        } }
    }
}

/// Columns over time.
pub(crate) struct Columns<'a, const N: usize> {
    /// What the height means.
    pub(crate) measure: &'a str,
    /// The first is drawn behind the others.
    pub(crate) kinds: [Kind<'a>; N],
    /// Each with its start in RFC 3339 form.
    pub(crate) periods: Vec<(&'a str, [f64; N])>,
    pub(crate) step_seconds: u32,
    pub(crate) label: fn(f64) -> String,
    /// The axis reaches at least this far, so that counts get whole ticks.
    pub(crate) least_top: f64,
}

impl<const N: usize> Columns<'_, N> {
    pub(crate) fn draw(&self) -> Markup {
        let highest = self.periods.iter().flat_map(|period| period.1).fold(0.0, f64::max);
        let (top, slot) = (round_up(highest.max(self.least_top)), 1.0 / self.periods.len() as f64);
        let y = |value: f64| HEIGHT * (1.0 - value.max(0.0) / top);
        let clock = if self.step_seconds >= 10_800 {
            5..10
        } else if self.periods.len() as u32 * self.step_seconds < 600 {
            11..19
        } else {
            11..16
        };
        let ticks = self
            .periods
            .iter()
            .enumerate()
            .rev()
            .step_by(if self.periods.len() > 36 { 12 } else { self.periods.len().div_ceil(6).max(1) })
            .enumerate();
        html! {
            @if N > 1 { (legend(self.kinds)) }
            figure.plot { svg width="100%" height=(HEIGHT) role="img" aria-label={ (self.measure) " over time; the highest is " ((self.label)(highest)) } {
                text x="-60" y="-14" { (self.measure) }
                @for value in [0.0, top / 2.0, top] {
                    line.grid x1="0" x2="100%" y1=(y(value)) y2=(y(value)) {}
                    text x="-8" y=(y(value) + 4.0) text-anchor="end" { ((self.label)(value)) }
                }
                @for (at, (start, values)) in self.periods.iter().enumerate() {
                    @for (&value, (kind, colour)) in values.iter().zip(self.kinds).filter(|(value, _)| **value > 0.0) {
                        @let top = y(value).min(HEIGHT - 1.5);
                        rect x=(share((at as f64 + 0.1) * slot)) width=(share(0.8 * slot)) y=(format!("{top:.1}")) height=(format!("{:.1}", HEIGHT - top)) fill=(colour) {
                            title { (start.get(..19).unwrap_or_default().replace('T', " ")) ", " (kind) ": " ((self.label)(value)) }
                        }
                    }
                }
                @for (nth, (at, (start, _))) in ticks {
                    text.minor[nth % 2 == 1] x=(share((at as f64 + 0.5) * slot)) y=(HEIGHT + 18.0) text-anchor="middle" { (start.get(clock.clone()).unwrap_or_default()) }
                }
                text x="50%" y=(HEIGHT + 37.0) text-anchor="middle" { "Time (UTC), in periods of " (period(self.step_seconds)) }
            } }
        }
    }
}

pub(crate) fn period(seconds: u32) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds.is_multiple_of(*size)).unwrap_or(units[3]);
    crate::words::counted(seconds / size, unit)
}

/// To a value whose half is a round number too.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|&round| round >= value)
        .unwrap_or(10.0 * power)
}
