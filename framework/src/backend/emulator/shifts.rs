//! Makes a shift by the type's width or more give what a GPU gives, as in `(1u << lanes) - 1`.
//!
//! `a << b` becomes `a << bf_cpu::Clamped() << b`, which groups as before whatever the operands are. This
//! has to guess which `>>` end templates. After a wrong guess the source does not compile, and is taken
//! as it was. A shift that is left alone is still checked when it runs.

use super::tokens::{is_code, tokens};

pub(super) fn clamp(source: &str) -> String {
    let tokens: Vec<&str> = tokens(source).collect();
    let mut clamped = String::with_capacity(source.len());
    // The `<` that nothing has closed: within the innermost brackets, and within each around them.
    let (mut open, mut outer) = (0usize, Vec::new());
    let mut at = 0;
    while let Some(&token) = tokens.get(at) {
        let (before, after) = (&tokens[..at], &tokens[at + 1..]);
        let is_pair = ["<", ">"].contains(&token) && after.first() == Some(&token);
        at += 1 + usize::from(is_pair);
        clamped += token;
        if is_pair {
            clamped += token;
            let is_name = before.iter().rfind(|it| is_code(it)) == Some(&"operator");
            let next = after[1..].iter().find(|it| is_code(it)).unwrap_or(&"=");
            if token == ">" && open >= 2 {
                open -= 2;
            } else if !is_name && *next != "=" && next.parse::<u8>().is_err() {
                clamped += &format!(" ::bf_cpu::Clamped() {token}{token}");
            }
            continue;
        }
        match token {
            "<" if after.first() != Some(&"=") => open += 1,
            ">" if before.last() != Some(&"-") => open = open.saturating_sub(1),
            "(" | "[" | "{" => outer.push(std::mem::take(&mut open)),
            ")" | "]" | "}" => open = outer.pop().unwrap_or(0),
            ";" => open = 0,
            _ => {}
        }
    }
    clamped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_shifts_by_a_variable_are_changed() {
        let marked = |source| {
            clamp(source)
                .replace("<< ::bf_cpu::Clamped() <<", "L")
                .replace(">> ::bf_cpu::Clamped() >>", "R")
        };
        assert_eq!(
            marked("if (i < n) a = 1 << n | p->b >> (32 - n);"),
            "if (i < n) a = 1 L n | p->b R (32 - n);"
        );
        assert_eq!(marked("A<B<C<(x >> y)>>> z = v>>w;"), "A<B<C<(x R y)>>> z = vRw;");
        for same in
            ["a << 3, b >>= n, c <<= n", "T operator <<(int); A<B<int{}>> b;", "\"a << b\" <<"]
        {
            assert_eq!(marked(same), same);
        }
    }
}
