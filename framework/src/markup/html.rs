//! The parts that pages are made of. Arguments named `markup` are trusted; all others are text.

pub(crate) fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(super::printable(text), |text, (c, entity)| text.replace(*c, entity))
}

/// Sentences in which backticks enclose code.
pub(crate) fn prose(text: &str) -> String {
    let text = escape(text);
    if text.matches('`').count() % 2 == 1 {
        return text;
    }
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => part.to_owned(),
        _ => format!("<code>{part}</code>"),
    };
    text.split('`').enumerate().map(part).collect()
}

/// A whole document. It has no script, and its policy forbids fetching anything.
pub(crate) fn page(kind: &str, title: &str, subtitle: &str, markup: &str) -> String {
    let (title, subtitle) = (escape(title), escape(subtitle));
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{title} · beamfence {kind}</title>
<style>
{}</style>
</head>
<body>
<main>
<header><p class="eyebrow">beamfence {kind}</p><h1>{title}</h1><p class="muted">{subtitle}</p></header>
{markup}</main>
</body>
</html>
"#,
        include_str!("style.css")
    )
}

/// A titled card, or nothing if `markup` is empty.
pub(crate) fn section(title: &str, caption: &str, markup: &str) -> String {
    if markup.is_empty() {
        return String::new();
    }
    let caption = match caption {
        "" => String::new(),
        _ => format!("<p class=\"muted\">{}</p>", prose(caption)),
    };
    format!("<section><h2>{}</h2>{caption}\n{markup}</section>\n", escape(title))
}

/// Puts cards or figures side by side where there is room.
pub(crate) fn columns(markup: &[String]) -> String {
    format!("<div class=\"columns\">\n{}</div>\n", markup.concat())
}

pub(crate) fn facts(facts: &[(&str, String)]) -> String {
    let row = |(name, text): &(&str, String)| {
        format!("<dt>{}</dt><dd>{}</dd>", escape(name), escape(text))
    };
    format!("<dl>{}</dl>\n", facts.iter().map(row).collect::<String>())
}

/// Headline figures, each with what it is.
pub(crate) fn tiles(tiles: &[(String, String)]) -> String {
    let tile = |(figure, meaning): &(String, String)| {
        format!("<div><strong>{}</strong><span>{}</span></div>", escape(figure), escape(meaning))
    };
    format!("<div class=\"tiles\">{}</div>\n", tiles.iter().map(tile).collect::<String>())
}

/// A bar made of parts, each a share of the full width with its colour.
pub(crate) fn bar(parts: &[(f64, &str)]) -> String {
    let part = |&(share, colour): &(f64, &str)| {
        format!("<i style=\"width:{:.2}%;background:{colour}\"></i>", 100.0 * share.clamp(0.0, 1.0))
    };
    let parts = parts.iter().filter(|part| part.0 > 0.0).map(part);
    format!("<span class=\"bar\">{}</span>", parts.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_a_label_stays_text() {
        assert_eq!(
            prose("make `<b>&\"` quicker"),
            "make <code>&lt;b&gt;&amp;&quot;</code> quicker"
        );
        assert_eq!(prose("`a`b` \u{1b}"), "`a`b` \u{fffd}");
    }
}
