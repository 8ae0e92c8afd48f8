//! Takes inline PTX out of preprocessed source, before the host's assembler can see it.

use super::tokens::tokens;

/// Those that dialect/threads.h has a function for.
const REGISTERS: [&str; 10] = [
    "laneid",
    "warpid",
    "lanemask_eq",
    "lanemask_lt",
    "lanemask_le",
    "lanemask_gt",
    "lanemask_ge",
    "clock",
    "clock64",
    "globaltimer",
];

/// `source` with C++ for each `asm` statement. Its lines keep their numbers.
pub(super) fn replace(source: &str) -> String {
    let (mut replaced, mut tokens) = (String::with_capacity(source.len()), tokens(source));
    while let Some(token) = tokens.next() {
        if !["asm", "__asm", "__asm__"].contains(&token) {
            replaced += token;
            continue;
        }
        let (mut inside, mut lines, mut depth) = (Vec::new(), String::new(), 0);
        for token in tokens.by_ref() {
            depth += i32::from(token == "(") - i32::from(token == ")");
            if token == "\n" || token.starts_with('#') {
                lines += token;
            } else if depth > 0 {
                inside.push(token);
            } else if token == ")" {
                break;
            }
        }
        replaced += &translate(inside.get(1..).unwrap_or_default())
            .unwrap_or("bf_lacks_inline_PTX()".into());
        replaced += &lines;
    }
    replaced
}

/// The few statements that have a meaning on the CPU. `inside` is what their parentheses hold.
fn translate(inside: &[&str]) -> Option<String> {
    let mut parts = inside.split(|token| *token == ":");
    let literals = parts.next()?.iter().filter(|token| !token.trim().is_empty());
    let code: String =
        literals.map(|it| it.strip_prefix('"')?.strip_suffix('"')).collect::<Option<_>>()?;
    let code = code.replace("\\n", " ").replace("\\t", " ");
    match code.split([' ', ',', ';']).filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
        [] => Some("(void)0".into()),
        ["trap"] => Some("__trap()".into()),
        [instruction, "%0", register] if instruction.starts_with("mov.") => {
            let register =
                REGISTERS.iter().find(|known| **known == register.trim_start_matches('%'))?;
            let rest = &inside[inside.iter().position(|token| *token == "(")?..];
            let mut depth = 0;
            let end = rest.iter().position(|token| {
                depth += i32::from(*token == "(") - i32::from(*token == ")");
                depth == 0
            })?;
            Some(format!("{} = ::bf_cpu::register_{register}()", rest[..=end].concat()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_statements_are_replaced_and_lines_keep_their_numbers() {
        for (source, expected) in [
            (
                "asm volatile(\"mov.u32 %0, %%laneid;\"\n : \"=r\"(a[f(1)]));",
                "(a[f(1)]) = ::bf_cpu::register_laneid()\n;",
            ),
            (
                "__asm__(\"add.s32 %0, \" \"%1, (1);\" : \"=r\"(x) : \"r\"(y));",
                "bf_lacks_inline_PTX();",
            ),
            ("asm(\"\" ::: \"memory\"); asm(\"trap;\\n\");", "(void)0; __trap();"),
            ("asm(text(1)\n# 9 \"a).cu\"\n);", "bf_lacks_inline_PTX()\n# 9 \"a).cu\"\n;"),
        ] {
            assert_eq!(replace(source), expected);
        }
        for same in
            ["plasma(\"asm(\\\"\", '\"', 1'000, R\"x(\" asm())x\");", "# 1 \"asm.cu\"\né", "\"\\"]
        {
            assert_eq!(replace(same), same);
        }
    }
}
