//! Splits preprocessed C++, just far enough to tell code from literals.

/// Words, literals, the preprocessor's lines and single other characters. Together they are `text`.
pub(super) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let token;
        (token, text) = text.split_at(token_length(text)?);
        Some(token)
    })
}

/// Whether it is neither blank nor a line of the preprocessor's.
pub(super) fn is_code(token: &str) -> bool {
    !token.trim().is_empty() && !token.starts_with('#')
}

fn token_length(text: &str) -> Option<usize> {
    let first = text.chars().next()?;
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let end = match first {
        '#' => text.find('\n'),
        '"' | '\'' => {
            let mut is_escaped = false;
            let ends = |c| {
                let is_end = !is_escaped && (c == first || c == '\n');
                is_escaped = !is_escaped && c == '\\';
                is_end
            };
            text[1..].find(ends).map(|at| at + 2)
        }
        'R' if text.starts_with("R\"") => text[2..].split_once('(').and_then(|(delimiter, _)| {
            let close = format!("){delimiter}\"");
            text.find(&close).map(|at| at + close.len())
        }),
        '0'..='9' => text.find(|c| !is_word(c) && c != '\''),
        _ if is_word(first) => text.find(|c| !is_word(c)),
        _ => Some(first.len_utf8()),
    };
    Some(end.unwrap_or(text.len()))
}

/// The end of the parenthesis or brace at `open`.
pub(super) fn closing(words: &[&str], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..words.len()).find(|&at| {
        depth += i32::from(["(", "{"].contains(&words[at]));
        depth -= i32::from([")", "}"].contains(&words[at]));
        depth == 0
    })
}
