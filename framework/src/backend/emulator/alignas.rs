//! Lets `alignas` follow `__shared__`, as NVRTC does. C++ has it only before or after all specifiers.

use super::tokens::{closing, is_code, tokens};

/// `source` with an attribute for each such `alignas`. dialect/language.h has `alignment`.
pub(super) fn replace(source: &str) -> String {
    let mut tokens: Vec<&str> = tokens(source).collect();
    for at in 0..tokens.len() {
        let before = || tokens[..at].iter().rfind(|token| is_code(token));
        if tokens[at] != "alignas" || !matches!(before(), Some(&"thread_local" | &"static")) {
            continue;
        }
        let open = (at..tokens.len()).find(|&open| tokens[open] == "(");
        if let Some((open, close)) = open.and_then(|open| Some((open, closing(&tokens, open)?))) {
            tokens[at] = "__attribute__((aligned(::bf_cpu::alignment";
            (tokens[open], tokens[close]) = ("<", ">())))");
        }
    }
    tokens.concat()
}
