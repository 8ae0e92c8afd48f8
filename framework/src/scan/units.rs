//! Figures as people read them.

use super::grid::Setting;
pub(crate) use crate::markup::grouped;

/// A longer cell sticks out of its column in a terminal. `format!` panics at a width above 65,535.
pub(crate) const WIDEST_COLUMN: usize = 200;

/// Three or more significant digits, with thousands separated.
pub(crate) fn number(value: f64) -> String {
    let magnitude = if value == 0.0 { 2.0 } else { value.abs().log10().floor() };
    grouped(value, (2.0 - magnitude).clamp(0.0, 9.0) as usize)
}

pub(crate) fn time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) =
        units.into_iter().find(|unit| seconds >= 0.9995 * unit.0).unwrap_or((1e-9, "ns"));
    if seconds < 1e-9 { "0".to_owned() } else { format!("{} {unit}", number(seconds / size)) }
}

pub(crate) fn bytes(bytes: f64) -> String {
    bytesize::ByteSize(bytes as u64).display().iec().to_string()
}

pub(crate) fn percent(share: f64) -> String {
    let decimals = usize::from(share.abs() < 0.0995);
    format!("{:.decimals$}%", share * 100.0)
}

/// A part of a whole. One that comes from estimates can seem larger than the whole.
pub(crate) fn part(share: f64) -> String {
    percent(share.min(1.0))
}

/// Half the width of an interval, relative to its middle. Two runs can give one of any width.
pub(crate) fn margin(share: f64) -> String {
    if share > 1.0 { ">100%".to_owned() } else { percent(share) }
}

/// A relative change, with its sign.
pub(crate) fn change(share: f64) -> String {
    format!("{:+.1}%", share * 100.0)
}

/// `1 thread`, `2 threads`.
pub(crate) fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What sets a point apart from others with its threads and streams.
pub(crate) fn variant(setting: &Setting) -> Vec<String> {
    let jobs = (setting.jobs > 1).then(|| count(setting.jobs, "job"));
    jobs.into_iter().chain(setting.assignments()).collect()
}

/// `2 threads × 4 streams, device.batch=8`.
pub(crate) fn setting(setting: &Setting) -> String {
    let size =
        format!("{} × {}", count(setting.threads, "thread"), count(setting.streams, "stream"));
    [vec![size], variant(setting)].concat().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let numbers = [0.0, 0.01234, 9.876, 123.4, 1234567.8, -123456.0].map(number);
        assert_eq!(numbers, ["0", "0.0123", "9.88", "123", "1,234,568", "-123,456"]);
        assert_eq!([0.0, 4.2e-8, 1.5e-3, 12.0].map(time), ["0", "42.0 ns", "1.50 ms", "12.0 s"]);
    }
}
