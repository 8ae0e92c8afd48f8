//! Splits PTX into tokens, each of which is a slice of the text.

/// Words, strings and single marks, without space and comments. `ld.shared::cta.u32`, `%tid.x` and
/// `0f3F800000` are one word each.
///
/// Inline PTX passes comments and strings through as they were written, so each can hold what would
/// start another, or end a statement or a function.
pub(crate) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            text = text.trim_ascii_start();
            let through = |from: usize, end: &str| {
                text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
            };
            let (length, is_comment) = match text.as_bytes() {
                [] => return None,
                [b'/', b'/', ..] => (through(2, "\n"), true),
                [b'/', b'*', ..] => (through(2, "*/"), true),
                // A string in PTX has no escapes.
                [b'"', ..] => (through(1, "\""), false),
                bytes if is_word(text) => (word_length(bytes), false),
                _ => (text.chars().next()?.len_utf8(), false),
            };
            let token;
            (token, text) = text.split_at(length);
            if !is_comment {
                return Some(token);
            }
        }
    })
}

fn continues_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

fn word_length(bytes: &[u8]) -> usize {
    let mut length = 1;
    loop {
        match bytes[length..] {
            [b':', b':', ..] => length += 2,
            [byte, ..] if continues_word(byte) => length += 1,
            _ => return length,
        }
    }
}

fn is_word(token: &str) -> bool {
    token.bytes().next().is_some_and(|first| first == b'%' || continues_word(first))
}

/// Whether `token` is a word, and neither a directive nor a number.
pub(crate) fn is_name(token: &str) -> bool {
    is_word(token) && !token.starts_with(|c: char| c == '.' || c.is_ascii_digit())
}

/// The names, registers, numbers and directives in `text`.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    tokens(text).filter(|token| is_word(token))
}

/// The directives in `text`, without their dots. `.reg.b32` is two, as `.reg .b32` is.
pub(crate) fn directives(text: &str) -> impl Iterator<Item = &str> {
    words(text).filter_map(|word| word.strip_prefix('.')).flat_map(|word| word.split('.'))
}

/// A name without its component: `v` for `v.x`.
pub(crate) fn stem(word: &str) -> &str {
    word.split('.').next().unwrap_or_default()
}

/// Where `part`, which is a slice of `text`, starts in it.
pub(crate) fn start(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

/// The slice of `text` from the first of `tokens` to the last, which are slices of it.
pub(crate) fn span<'a>(text: &'a str, tokens: &[&'a str]) -> &'a str {
    let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else { return "" };
    &text[start(text, first)..start(text, last) + last.len()]
}

/// `text` with other words wherever `replacement` gives one. All else stays as it is written.
pub(crate) fn replace_words(text: &str, replacement: impl Fn(&str) -> Option<String>) -> String {
    let (mut replaced, mut copied) = (String::with_capacity(text.len()), 0);
    for word in words(text) {
        if let Some(new) = replacement(word) {
            replaced.extend([&text[copied..start(text, word)], &new]);
            copied = start(text, word) + word.len();
        }
    }
    replaced + &text[copied..]
}
