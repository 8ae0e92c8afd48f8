//! Reads as much of a PTX text as replay needs: its functions, their statements, and its variables.

pub(crate) mod launch;
mod parse;
pub(crate) mod tokens;

use std::collections::{BTreeMap, BTreeSet};

use tokens::{directives, stem, tokens, words};

#[derive(Default)]
pub(crate) struct Module<'a> {
    /// Those that have a body here.
    pub functions: BTreeMap<&'a str, Function<'a>>,
    pub variables: BTreeMap<&'a str, Variable<'a>>,
}

pub(crate) struct Function<'a> {
    pub is_entry: bool,
    /// `.visible`, `.weak` or nothing.
    pub linkage: &'a str,
    /// What stands between `.func` and the name.
    pub result: &'a str,
    /// The declaration of each parameter.
    pub params: Vec<&'a str>,
    /// What stands between the parameters and the body.
    pub directives: &'a str,
    /// All that stands before the body.
    pub head: &'a str,
    pub statements: Vec<Statement<'a>>,
    /// The module's functions and variables that the statements name.
    pub mentioned: Vec<&'a str>,
}

pub(crate) struct Variable<'a> {
    /// `global`, `const` or `shared`.
    pub space: &'a str,
    pub declaration: &'a str,
    pub initializer: Option<&'a str>,
}

pub(crate) struct Statement<'a> {
    pub kind: Kind,
    /// With its guard, and without the `;` or `:` at its end.
    pub text: &'a str,
    /// The first word of an instruction or a directive, after the guard.
    pub operation: &'a str,
    pub operands: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Instruction,
    /// A declaration or a pragma.
    Directive,
    /// A `.loc`.
    Place,
    Label,
    Brace,
}

/// The names that a declaration introduces.
pub(crate) fn declared_names(declaration: &str) -> impl Iterator<Item = &str> {
    parse::outer_names(&tokens(declaration).collect::<Vec<_>>()).into_iter().map(|(_, name)| name)
}

impl<'a> Module<'a> {
    pub fn parse(ptx: &'a str) -> Self {
        let mut module = parse::module(ptx);
        let names: BTreeSet<&str> =
            module.functions.keys().chain(module.variables.keys()).copied().collect();
        for function in module.functions.values_mut() {
            let known = function.words().map(stem).filter(|word| names.contains(word));
            function.mentioned = Vec::from_iter(known.collect::<BTreeSet<_>>());
        }
        module
    }

    /// `entry`, and the functions and variables that it refers to, directly or not.
    pub fn reachable(&self, entry: &'a str) -> BTreeSet<&'a str> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![entry]);
        while let Some(name) = pending.pop() {
            if let Some(function) = self.functions.get(name) {
                pending.extend(
                    found.insert(name).then_some(&function.mentioned).into_iter().flatten(),
                );
            } else if let Some(variable) = self.variables.get(name)
                && found.insert(name)
            {
                pending.extend(words(variable.initializer.unwrap_or_default()));
            }
        }
        found
    }

    /// The functions among those that are [`reachable`](Self::reachable) from `entry`.
    pub fn called(&self, entry: &'a str) -> impl Iterator<Item = &Function<'a>> {
        self.reachable(entry).into_iter().filter_map(|name| self.functions.get(name))
    }

    /// The value of a variable that is stored as bytes. PTX leaves out trailing zeros.
    pub fn bytes_of(&self, variable: &str) -> Option<Vec<u8>> {
        words(self.variables.get(variable)?.initializer?).map(|word| word.parse().ok()).collect()
    }
}

impl<'a> Function<'a> {
    /// The numbers after a directive such as `.maxntid`, if the function has it.
    pub fn directive(&self, name: &str) -> Option<Vec<u32>> {
        let mut rest = words(self.directives).skip_while(|word| *word != name);
        rest.next()?;
        Some(rest.map_while(|word| word.parse().ok()).collect())
    }

    /// The words of all operands.
    pub fn words(&self) -> impl Iterator<Item = &'a str> {
        self.statements.iter().flat_map(|statement| words(statement.operands))
    }

    /// The names that the body declares in a state space, such as `local`.
    pub fn declared(&self, space: &str) -> impl Iterator<Item = &'a str> {
        let statements = self.statements.iter().filter(move |statement| statement.declares(space));
        statements.flat_map(|statement| declared_names(statement.text))
    }
}

impl<'a> Statement<'a> {
    /// The operation without its modifiers: `ld` for `ld.global.u32`.
    pub fn opcode(&self) -> &'a str {
        stem(self.operation)
    }

    /// The first operand, which may be a `{vector}`, and the others.
    pub fn split_operands(&self) -> (&'a str, &'a str) {
        let end = if self.operands.starts_with('{') { "}" } else { "," };
        let Some(mark) = tokens(self.operands).find(|token| *token == end) else {
            return (self.operands, "");
        };
        let at = tokens::start(self.operands, mark);
        (&self.operands[..at], &self.operands[at + 1..])
    }

    pub fn declares(&self, space: &str) -> bool {
        self.kind == Kind::Directive && directives(self.text).any(|word| word == space)
    }

    /// The function or register that a `call` goes to.
    pub fn callee(&self) -> Option<&'a str> {
        (self.opcode() == "call").then(|| declared_names(self.operands).next()).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_strings_and_directives_hide_no_code() {
        for before in [
            "/* http://a.b */",
            "/* } */",
            "/* \" */",
            "/*/ ; */",
            "/*\n.loc */",
            "// /*\n",
            "// \"\n",
            ".pragma \"http://a.b }\";",
            ".pragma \"/* \\\";",
            ".loc 1 2 3",
            ".loc 1 2 3, function_name $L__info_string0+4, inlined_at 1 5 6",
            "{ again: @!p ld.shared::cta.v2.u32 {a, b}, [c]; }",
        ] {
            let text = format!(
                ".file 1 \"a//b{{;.cu\"\n.entry k() .pragma \"nounroll\"; {{\n\
                 {before} mov.u32%r1, %nctaid.x; /* %gridid */\n}}"
            );
            let module = Module::parse(&text);
            let last = module.functions["k"].statements.last().unwrap();
            assert_eq!((last.operation, last.operands), ("mov.u32", "%r1, %nctaid.x"), "{before}");
        }
    }

    #[test]
    fn a_text_that_is_cut_off_anywhere_gives_only_whole_functions() {
        let text = ".global .u64 t[1] = {f}; .func (.param .b32 r) f(.reg .b32 é) { ret; }\n\
            .entry k(.param .u64 p) { @p call (r), f, (x); ld.global.u64 a, [t]; }";
        for (end, _) in text.char_indices() {
            assert!(!Module::parse(&text[..end]).functions.contains_key("k"));
        }
        assert_eq!(Vec::from_iter(Module::parse(text).reachable("k")), ["f", "k", "t"]);
    }
}
