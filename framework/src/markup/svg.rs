//! The colours, scales and text of drawings.

/// Text is laid out by this estimate of a character's width, since the viewer picks the font.
pub(crate) const CHARACTER: f64 = 7.4;
pub(crate) const GREY: &str = "#8892a0";

/// One of `count` colours. A few are told apart also by colour-blind readers; many form a ramp.
pub(crate) fn colour(index: usize, count: usize) -> String {
    const FEW: [&str; 8] =
        ["#2f6fde", "#e8710a", "#14a085", "#c8449b", "#8a63d2", "#c9a000", "#3bb0e0", "#d63b3b"];
    if count <= FEW.len() {
        return FEW[index].to_owned();
    }
    format!("hsl({:.0},68%,48%)", 275.0 * (1.0 - index as f64 / (count - 1) as f64))
}

/// The colour at `share` of a scale: from pale yellow through green to deep blue.
pub(crate) fn ramp(share: f64) -> String {
    const STOPS: [[f64; 3]; 4] =
        [[250.0, 247.0, 215.0], [165.0, 219.0, 184.0], [52.0, 160.0, 194.0], [30.0, 62.0, 145.0]];
    let at = share.clamp(0.0, 1.0) * 3.0;
    let below = (at as usize).min(2);
    let [red, green, blue] = [0, 1, 2].map(|channel| {
        let (from, to) = (STOPS[below][channel], STOPS[below + 1][channel]);
        from + (to - from) * (at - below as f64)
    });
    format!("rgb({red:.0},{green:.0},{blue:.0})")
}

/// The least round step of which at most `most` make up `span`.
pub(crate) fn round_step(span: f64, most: f64) -> f64 {
    let power = 10_f64.powf((span / most).log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
    steps.find(|step| span / step <= most).unwrap_or(10.0 * power)
}

pub(crate) fn text_width(text: &str) -> f64 {
    CHARACTER * text.chars().count() as f64
}

/// Takes the middle out of a text that is wider than `width`: paths differ at either end.
pub(crate) fn shorten(text: &str, width: f64) -> String {
    let (length, room) = (text.chars().count(), (width / CHARACTER) as usize);
    if length <= room.max(3) {
        return text.to_owned();
    }
    let half = (room.max(3) - 1) / 2;
    text.chars().take(half).chain(['…']).chain(text.chars().skip(length - half)).collect()
}
