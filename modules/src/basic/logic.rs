//! Names joined by "or", "and" and "not", with brackets.

/// One step of an expression in postfix order, which needs no recursion however deep the brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Term<N> {
    Name(N),
    Not,
    And,
    Or,
}

/// What is wrong, and at which byte of the text.
pub(super) type Mistake = (String, usize);

/// A name, with its position in the text.
type Name<'t> = (&'t str, usize);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Word<'t> {
    Term(Term<&'t str>),
    Open,
    Close,
    End,
}

/// `not` binds most tightly, then `and`.
pub(super) fn parse(text: &str) -> Result<Vec<Term<Name<'_>>>, Mistake> {
    let mut terms = Vec::new();
    // Operators whose operands are not complete yet. `None` is an open bracket.
    let mut open: Vec<(Option<Term<Name<'_>>>, usize)> = Vec::new();
    let (mut rest, mut wants_operand) = (text, true);
    loop {
        rest = rest.trim_start();
        let at = text.len() - rest.len();
        let word = next_word(&mut rest).map_err(|problem| (problem, at))?;
        let mut complete = |is_tighter: fn(&Term<_>) -> bool| {
            while let Some((term, _)) = open.pop_if(|(it, _)| it.as_ref().is_some_and(is_tighter)) {
                terms.extend(term);
            }
        };
        match (wants_operand, word) {
            (true, Word::Term(Term::Name(name))) => terms.push(Term::Name((name, at))),
            (true, Word::Term(Term::Not)) => open.push((Some(Term::Not), at)),
            (true, Word::Open) => open.push((None, at)),
            (true, _) => return Err(("a path's name is missing".to_owned(), at)),
            (false, Word::Term(Term::And)) => {
                complete(|term| *term != Term::Or);
                open.push((Some(Term::And), at));
            }
            (false, Word::Term(Term::Or)) => {
                complete(|_| true);
                open.push((Some(Term::Or), at));
            }
            (false, Word::Close) => {
                complete(|_| true);
                open.pop().ok_or(("this `)` closes nothing".to_owned(), at))?;
            }
            (false, Word::End) => {
                complete(|_| true);
                let unclosed = open.pop().map(|(_, at)| ("this `(` is not closed".to_owned(), at));
                return unclosed.map_or(Ok(terms), Err);
            }
            (false, _) => return Err(("`and` or `or` is missing".to_owned(), at)),
        }
        wants_operand = !matches!(word, Word::Term(Term::Name(_)) | Word::Close);
    }
}

fn next_word<'t>(rest: &mut &'t str) -> Result<Word<'t>, String> {
    let signs = [
        ("(", Word::Open),
        (")", Word::Close),
        ("!", Word::Term(Term::Not)),
        ("&&", Word::Term(Term::And)),
        ("||", Word::Term(Term::Or)),
    ];
    for (sign, word) in signs {
        if let Some(after) = rest.strip_prefix(sign) {
            *rest = after;
            return Ok(word);
        }
    }
    let name;
    match rest.chars().next() {
        None => return Ok(Word::End),
        Some(half @ ('&' | '|')) => return Err(format!("`{half}` is written `{half}{half}`")),
        Some(quote @ ('\'' | '"')) => {
            (name, *rest) = rest[1..].split_once(quote).ok_or("this quote is not closed")?;
            return Ok(Word::Term(Term::Name(name)));
        }
        _ => {
            let length = rest.find(|c: char| c.is_whitespace() || "()!&|".contains(c));
            (name, *rest) = rest.split_at(length.unwrap_or(rest.len()));
        }
    }
    // CMSSW's expressions have these words in capitals.
    Ok(Word::Term(match name {
        "not" | "NOT" => Term::Not,
        "and" | "AND" => Term::And,
        "or" | "OR" => Term::Or,
        _ => Term::Name(name),
    }))
}

/// `stack` is only there so that its memory is used again.
pub(super) fn evaluate<N>(
    terms: &[Term<N>],
    stack: &mut Vec<bool>,
    value_of: impl Fn(&N) -> bool,
) -> bool {
    stack.clear();
    for term in terms {
        let mut operand = || stack.pop().expect("the expression was parsed");
        let value = match term {
            Term::Name(name) => value_of(name),
            Term::Not => !operand(),
            Term::And => operand() & operand(),
            Term::Or => operand() | operand(),
        };
        stack.push(value);
    }
    stack[0]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_means(text: &str, meaning: fn(bool, bool, bool) -> bool) {
        let terms = parse(text).unwrap();
        for bits in 0..8 {
            let [a, b, c] = [1, 2, 4].map(|bit| bits & bit != 0);
            let value_of = |&(name, _): &(&str, usize)| match name {
                "a" => a,
                "b" | "and" => b,
                "c" | "c (µ)" => c,
                _ => panic!("no name `{name}`"),
            };
            let value = evaluate(&terms, &mut Vec::new(), value_of);
            assert_eq!(value, meaning(a, b, c), "{text} with {a}, {b}, {c}");
        }
    }

    #[test]
    fn operators_bind_as_in_c_and_python() {
        assert_means("a or b and c", |a, b, c| a || b && c);
        assert_means("a AND b OR c", |a, b, c| a && b || c);
        assert_means("not a and b || !!c", |a, b, c| !a && b || c);
        assert_means("!(a||b)&&c", |a, b, c| !(a || b) && c);
        assert_means("a and NOT b and not(c)", |a, b, c| a && !b && !c);
        assert_means("\n (a or\t'and') and \"c (µ)\" ", |a, b, c| (a || b) && c);
        assert_means(&format!("{}a{}", "(!".repeat(100_001), ")".repeat(100_001)), |a, _, _| !a);
    }

    #[test]
    fn a_mistake_has_its_place() {
        for (text, problem, at) in [
            ("", "name is missing", 0),
            ("a or", "name is missing", 4),
            ("a and or b", "name is missing", 6),
            ("()", "name is missing", 1),
            ("a b", "`and` or `or` is missing", 2),
            ("a not b", "`and` or `or` is missing", 2),
            ("a or (b", "not closed", 5),
            ("a)", "closes nothing", 1),
            ("a & b", "`&&`", 2),
            ("a or 'b", "quote", 5),
        ] {
            let mistake = parse(text).unwrap_err();
            assert!(mistake.0.contains(problem) && mistake.1 == at, "{text}: {mistake:?}");
        }
    }
}
