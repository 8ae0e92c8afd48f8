//! Lets `__activemask` tell lanes that a GPU runs together from lanes that are merely on one line.
//!
//! Lanes are together in the same call of a function, and in the same turn of each loop around it.
//! Every call is inlined, so that a local variable's address tells it from the others. Every loop is
//! given a `bf_cpu::Loop` of dialect/threads.h, which counts its turns.

use super::tokens::{closing, is_code, tokens};

const BEFORE_LOOP: &str = "if (::bf_cpu::Loop bf_loop{}) ; else ";
const BEFORE_BODY: &str = " if (bf_loop.turn()) ; else ";

pub(super) fn matters(source: &str) -> bool {
    tokens(source).any(|token| ["bf_active_mask", "coalesced_threads"].contains(&token))
}

/// No two variables may share an address. Clang's `flatten` inlines only one level of calls.
pub(super) fn flags(is_clang: bool) -> &'static str {
    if is_clang {
        "-mllvm -no-stack-coloring -mllvm -inline-threshold=100000"
    } else {
        "-fstack-reuse=none"
    }
}

/// `source` with its loops counted, and nothing that keeps a function from being inlined.
pub(super) fn mark(source: &str) -> String {
    let tokens: Vec<&str> = tokens(source).collect();
    let code: Vec<usize> = (0..tokens.len()).filter(|&at| is_code(tokens[at])).collect();
    let words: Vec<&str> = code.iter().map(|&at| tokens[at]).collect();
    // Clang wants a loop straight after such a pragma.
    let is_dropped = |token: &str| {
        token == "noinline" || token.starts_with("#pragma") && token.contains("unroll")
    };
    let mut marked: Vec<String> =
        tokens.iter().map(|&token| if is_dropped(token) { "" } else { token }.into()).collect();
    let mut at = 0;
    while let Some(&word) = words.get(at) {
        let head_end = match word {
            "constexpr" if words[..at].last() != Some(&"if") => {
                at = end_of_declaration(&words, at);
                None
            }
            "do" => Some(at),
            "for" => closing(&words, at + 1),
            // With a `;` it ends a `do`.
            "while" => closing(&words, at + 1).filter(|end| words.get(end + 1) != Some(&";")),
            _ => None,
        };
        if let Some(end) = head_end {
            marked[code[at]].insert_str(0, BEFORE_LOOP);
            marked[code[end]].push_str(BEFORE_BODY);
        }
        at += 1;
    }
    marked.concat()
}

/// A `constexpr` function can hold no `Loop`, and needs none.
fn end_of_declaration(words: &[&str], mut at: usize) -> usize {
    while words.get(at).is_some_and(|word| *word != ";") {
        if ["(", "{"].contains(&words[at]) {
            at = closing(words, at).unwrap_or(words.len());
            // Otherwise these braces initialized a member.
            if words.get(at) == Some(&"}") && !matches!(words.get(at + 1), Some(&"{" | &",")) {
                break;
            }
        }
        at += 1;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loops_are_counted_outside_constexpr_functions() {
        let marked = |source| mark(source).replace(BEFORE_LOOP, "L ").replace(BEFORE_BODY, " T");
        assert_eq!(
            marked("#pragma unroll 2\nfor (int a : f(b)) do { while (c) d(); } while (e);"),
            "\nL for (int a : f(b)) T L do T { L while (c) T d(); } while (e);"
        );
        assert_eq!(
            marked("constexpr A(int a) : b{a}, c{a} { for (;;) {} } if constexpr (d) for (;;);"),
            "constexpr A(int a) : b{a}, c{a} { for (;;) {} } if constexpr (d) L for (;;) T;"
        );
        for same in ["for (", "constexpr f() {", "while", "\"for (;;)\""] {
            assert_eq!(mark(same), same);
        }
    }
}
