//! From a text to tokens.

use crate::MAX_LENGTH;
use crate::error::{Result, Span};

const MAX_NAME: usize = 500;

/// Longer ones come first.
const SYMBOLS: [&str; 28] = [
    "&&", "||", "==", "!=", "<=", ">=", "<<", ">>", "**", "+", "-", "*", "/", "%", "^", "&", "|",
    "~", "!", "<", ">", "?", ":", "(", ")", "[", "]", ",",
];

const NAMESPACES: [&str; 7] =
    ["std", "TMath", "ROOT", "VecOps", "ROOT::VecOps", "ROOT::Math::VectorUtil", "reco"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Real(f64),
    Whole(u64),
    Text(&'a str),
    Name(&'a str),
    /// A name without the namespace that it had.
    Qualified(&'a str),
    Symbol(&'static str),
    End,
}

/// The tokens, of which the last is [`Token::End`].
pub fn tokens(text: &str) -> Result<Vec<(Token<'_>, Span)>> {
    if text.len() > MAX_LENGTH {
        let message = format!("an expression can have {MAX_LENGTH} bytes, not {}", text.len());
        return Span { start: 0, end: 0 }.fail(message);
    }
    let mut tokens = Vec::new();
    let mut end = 0;
    loop {
        let rest = text[end..].trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let Some(first) = rest.chars().next() else {
            tokens.push((Token::End, Span { start: end, end }));
            return Ok(tokens);
        };
        let (token, length) = token(rest, first);
        let start = text.len() - rest.len();
        end = start + length;
        let span = Span { start, end };
        tokens.push((token.map_err(|message| span.fault(message))?, span));
    }
}

/// A token or what is wrong with it, and its length.
type Lexed<'a> = (std::result::Result<Token<'a>, String>, usize);

fn token(rest: &str, first: char) -> Lexed<'_> {
    let digit_follows = rest.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
    if first.is_ascii_digit() || first == '.' && digit_follows {
        return number(rest);
    }
    if first.is_alphabetic() || first == '_' {
        return name(rest);
    }
    for (typed, meant) in [("=>", ">="), ("=<", "<="), ("<>", "!="), ("===", "=="), ("->", ".")] {
        if rest.starts_with(typed) {
            return (Err(format!("`{typed}` is no operator; write `{meant}`")), typed.len());
        }
    }
    if let Some(&symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        return (Ok(Token::Symbol(if symbol == "**" { "^" } else { symbol })), symbol.len());
    }
    match first {
        '.' => (Ok(Token::Symbol(".")), 1),
        '"' | '\'' | '`' => match rest[1..].split_once(first) {
            None => (Err(format!("this {first} is never closed")), 1),
            Some((inside, _)) if first == '`' => (plain_name(inside), inside.len() + 2),
            Some((inside, _)) => (Ok(Token::Text(inside)), inside.len() + 2),
        },
        '=' => (Err("`=` is no operator; to compare, write `==`".into()), 1),
        _ => (Err(stray(first)), first.len_utf8()),
    }
}

fn stray(character: char) -> String {
    let meant = match character {
        '−' | '–' | '—' | '‐' | '‑' => "-",
        '×' | '·' | '⋅' | '∗' => "*",
        '÷' | '∕' | '⁄' => "/",
        '≤' | '⩽' => "<=",
        '≥' | '⩾' => ">=",
        '≠' => "!=",
        '“' | '”' | '„' => "\"",
        '‘' | '’' => "'",
        '²' => "^2",
        '³' => "^3",
        '∧' => "&&",
        '∨' => "||",
        '¬' => "!",
        _ if character.is_ascii_graphic() => return format!("`{character}` has no meaning here"),
        _ => return format!("`{character}` (U+{:04X}) has no meaning here", character as u32),
    };
    format!("`{character}` is a typographic character; write `{meant}`")
}

fn plain_name(name: &str) -> std::result::Result<Token<'_>, String> {
    match name.len() {
        1..=MAX_NAME => Ok(Token::Name(name)),
        _ => Err(format!("a name has 1 to {MAX_NAME} bytes")),
    }
}

fn name(rest: &str) -> Lexed<'_> {
    let word = |text: &str| {
        let other = |c: char| !(c.is_alphabetic() || c.is_ascii_digit() || c == '_');
        text.find(other).unwrap_or(text.len())
    };
    let mut end = word(rest);
    while rest[end..].starts_with("::") {
        end += 2 + word(&rest[end + 2..]);
    }
    let token = match (&rest[..end], rest[..end].rsplit_once("::")) {
        (_, Some((namespace, name))) if NAMESPACES.contains(&namespace) => {
            plain_name(name).map(|_| Token::Qualified(name))
        }
        (_, Some((namespace, _))) => Err(format!("the namespace `{namespace}` is unknown")),
        ("and" | "AND", _) => Ok(Token::Symbol("&&")),
        ("or" | "OR", _) => Ok(Token::Symbol("||")),
        ("not" | "NOT", _) => Ok(Token::Symbol("not")),
        (name, _) => plain_name(name),
    };
    // TTree::Draw writes `Sum$(x)`.
    (token, end + usize::from(rest[end..].starts_with("$(")))
}

fn number(rest: &str) -> Lexed<'_> {
    let radix = match rest.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'b' | b'B', ..] => 2,
        _ => 10,
    };
    let mut end = 0;
    for byte in rest.bytes() {
        let in_exponent = radix == 10 && b"+-".contains(&byte) && rest[..end].ends_with(['e', 'E']);
        if !(byte.is_ascii_alphanumeric() || b"._".contains(&byte) || in_exponent) {
            break;
        }
        end += 1;
    }
    let typed = &rest[..end];
    let digits = typed[if radix == 10 { 0 } else { 2 }..].trim_end_matches(['u', 'U', 'l', 'L']);
    let is_whole = !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix));
    if is_whole && radix == 10 && digits.len() > 1 && digits.starts_with('0') {
        return (Err(format!("C++ reads `{typed}` as octal; leave out the leading 0")), end);
    }
    if is_whole {
        let too_large = |_| format!("`{typed}` has more than 64 bits; write it as in `1e20`");
        return (u64::from_str_radix(digits, radix).map(Token::Whole).map_err(too_large), end);
    }
    let real = match typed.strip_suffix(['f', 'F']) {
        Some(single) => single.parse::<f32>().map(f64::from),
        None => typed.parse(),
    };
    let token = match real {
        Ok(real) if real.is_finite() => Ok(Token::Real(real)),
        Ok(_) => Err(format!("`{typed}` is too large for a number")),
        Err(_) => Err(format!("`{typed}` is not a number")),
    };
    (token, end)
}
