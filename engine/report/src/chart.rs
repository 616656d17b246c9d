//! Charts that stretch with the page while their text keeps its size: all lengths along an axis are
//! percentages.

use maud::{Markup, Render, html};

// Okabe and Ito's colours, which readers with colour blindness can tell apart.
pub(crate) const BLUE: &str = "#0072b2";
pub(crate) const ORANGE: &str = "#e69f00";
pub(crate) const GREEN: &str = "#009e73";
pub(crate) const RED: &str = "#d55e00";
pub(crate) const GREY: &str = "#9aa7b4";
/// From little to much. Its lightness falls steadily, so it reads with any colour vision.
pub(crate) const SCALE: [&str; 9] = [
    "#f3efb4", "#cfe59d", "#9bd493", "#62bf96", "#35a39b", "#26849a", "#2a6391", "#30407e",
    "#271a55",
];

const HEIGHT: f64 = 150.0;

pub(crate) fn share(part: f64) -> String {
    format!("{:.2}%", 100.0 * part)
}

pub(crate) fn legend<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! { ul.legend { @for (name, colour) in entries { li { i style={ "background:" (colour) } {} (name) } } } }
}

/// A colour along [`SCALE`], from 0 to 1.
pub(crate) fn shade(part: f64) -> String {
    let place = part * (SCALE.len() - 1) as f64;
    let lower = (place as usize).min(SCALE.len() - 2);
    let channel = |at: usize| {
        let [from, to] = [lower, lower + 1].map(|stop| {
            f64::from(u8::from_str_radix(&SCALE[stop][at..at + 2], 16).expect("it is a colour"))
        });
        (from + (to - from) * (place - lower as f64)).round() as u8
    };
    format!("#{:02x}{:02x}{:02x}", channel(1), channel(3), channel(5))
}

pub(crate) fn scale(colours: &[impl Render], low: &str, what: &str, high: &str) -> Markup {
    html! {
        div.scale { @for colour in colours { i style={ "background:" (colour) } {} } }
        div.ends { span { (low) } span { (what) } span { (high) } }
    }
}

/// A name and a colour.
pub(crate) type Kind<'a> = (&'a str, &'a str);

/// A group of bars for each row, one of each kind.
pub(crate) fn bars<const N: usize>(
    kinds: [Kind; N],
    rows: &[(String, [f64; N])],
    label: fn(f64) -> String,
) -> Markup {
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
        let top = round_up(highest.max(self.least_top));
        let slot = 1.0 / self.periods.len() as f64;
        let y = |value: f64| HEIGHT * (1.0 - value.max(0.0) / top);
        // A tick marks the start of a period, at a round time of day, or of every few days.
        let window = self.step_seconds * self.periods.len() as u32;
        let every = [30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200]
            .into_iter()
            .find(|every| 7 * every > window);
        let is_tick = |start: &str| second_of_day(start).is_multiple_of(every.unwrap_or(86_400));
        let ticks: Vec<_> =
            self.periods.iter().enumerate().filter(|(_, period)| is_tick(period.0)).collect();
        let ticks = ticks.iter().copied().step_by(ticks.len().div_ceil(7).max(1)).enumerate();
        let clock = match every {
            None => 5..10,
            Some(30) => 11..19,
            Some(_) => 11..16,
        };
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
                    line.grid x1=(share(at as f64 * slot)) x2=(share(at as f64 * slot)) y1=(HEIGHT) y2=(HEIGHT + 5.0) {}
                    text.minor[nth % 2 == 1] x=(share(at as f64 * slot)) y=(HEIGHT + 18.0) text-anchor="middle" { (start.get(clock.clone()).unwrap_or_default()) }
                }
                text x="50%" y=(HEIGHT + 37.0) text-anchor="middle" { "Time (UTC), in periods of " (period(self.step_seconds)) }
            } }
        }
    }
}

/// Of a time in RFC 3339 form.
fn second_of_day(moment: &str) -> u32 {
    moment
        .get(11..19)
        .unwrap_or_default()
        .split(':')
        .fold(0, |sum, part| 60 * sum + part.parse().unwrap_or(0))
}

pub(crate) fn period(seconds: u32) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds.is_multiple_of(*size)).unwrap_or(units[3]);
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
