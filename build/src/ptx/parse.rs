//! Groups tokens into a module's items, and a function's statements.

use std::iter::Peekable;

use super::tokens::{directives, is_name, span, tokens};
use super::{Function, Kind, Module, Statement, Variable};

/// The directives that end without a `;` or a block.
const UNTERMINATED: [&str; 5] = [".version", ".target", ".address_size", ".file", ".loc"];

/// What is cut off by the end of the text is left out.
pub(super) fn module(text: &str) -> Module<'_> {
    let mut parser = Parser { text, tokens: tokens(text).peekable() };
    let mut module = Module::default();
    while parser.item(&mut module).is_some() {}
    module
}

/// The names in a declaration or a head that are outside all brackets.
pub(super) fn outer_names<'a>(tokens: &[&'a str]) -> Vec<(usize, &'a str)> {
    let (mut names, mut depth) = (Vec::new(), 0);
    for (index, &token) in tokens.iter().enumerate() {
        match token {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            "=" => break,
            _ if depth == 0 && is_name(token) => names.push((index, token)),
            _ => {}
        }
    }
    names
}

struct Parser<'a, I: Iterator<Item = &'a str>> {
    text: &'a str,
    tokens: Peekable<I>,
}

impl<'a, I: Iterator<Item = &'a str>> Parser<'a, I> {
    fn item(&mut self, module: &mut Module<'a>) -> Option<()> {
        let first = self.tokens.next()?;
        if UNTERMINATED.contains(&first) {
            self.unterminated(first);
            return Some(());
        }
        if first == ".section" {
            return self.tokens.find(|token| *token == "}").map(drop);
        }
        let mut head = vec![first];
        loop {
            // A pragma between a kernel's parameters and its body has a `;` of its own.
            let in_pragma = first != ".pragma" && head[head.len() - 1].starts_with('"');
            match self.tokens.next()? {
                ";" if !in_pragma => break self.variables(&head, None, module),
                "=" => {
                    let value = self.rest_of_statement(Vec::new())?;
                    break self.variables(&head, Some(span(self.text, &value)), module);
                }
                "{" => {
                    let body = self.body()?;
                    break module.functions.extend(self.function(&head, body));
                }
                token => head.push(token),
            }
        }
        Some(())
    }

    fn unterminated(&mut self, first: &'a str) -> &'a str {
        let mut last = first;
        while let Some(token) = self.tokens.next_if(|token| {
            matches!(last, "," | ".target" | "function_name")
                || token.starts_with(|c: char| c.is_ascii_digit() || "\",+".contains(c))
        }) {
            last = token;
        }
        span(self.text, &[first, last])
    }

    /// `tokens`, and those up to the next `;`.
    fn rest_of_statement(&mut self, mut tokens: Vec<&'a str>) -> Option<Vec<&'a str>> {
        loop {
            match self.tokens.next()? {
                ";" => return Some(tokens),
                token => tokens.push(token),
            }
        }
    }

    fn variables(&self, head: &[&'a str], initializer: Option<&'a str>, module: &mut Module<'a>) {
        let declaration = span(self.text, head);
        if directives(declaration).any(|word| matches!(word, "entry" | "func")) {
            return;
        }
        let is_space = |word: &&str| matches!(*word, "global" | "const" | "shared");
        let Some(space) = directives(declaration).find(is_space) else { return };
        for (_, name) in outer_names(head) {
            module.variables.insert(name, Variable { space, declaration, initializer });
        }
    }

    fn function(
        &self,
        head: &[&'a str],
        statements: Vec<Statement<'a>>,
    ) -> Option<(&'a str, Function<'a>)> {
        let keyword = head.iter().position(|token| matches!(*token, ".entry" | ".func"))?;
        let (at, name) = outer_names(head).first().copied().filter(|(at, _)| *at > keyword)?;
        let (params, rest) = match &head[at + 1..] {
            ["(", rest @ ..] => {
                let end = rest.iter().position(|token| *token == ")")?;
                (&rest[..end], &rest[end + 1..])
            }
            rest => (&[][..], rest),
        };
        let params = params.split(|token| *token == ",").filter(|param| !param.is_empty());
        let function = Function {
            is_entry: head[keyword] == ".entry",
            linkage: span(self.text, &head[..keyword]),
            result: span(self.text, &head[keyword + 1..at]),
            params: params.map(|param| span(self.text, param)).collect(),
            directives: span(self.text, rest),
            head: span(self.text, head),
            statements,
            mentioned: Vec::new(),
        };
        Some((name, function))
    }

    /// The statements up to the `}` that closes a function.
    fn body(&mut self) -> Option<Vec<Statement<'a>>> {
        let (mut statements, mut depth) = (Vec::new(), 0);
        loop {
            let plain = |kind, text| Statement { kind, text, operation: "", operands: "" };
            let statement = match self.tokens.next()? {
                "}" if depth == 0 => return Some(statements),
                brace @ ("{" | "}") => {
                    depth += if brace == "{" { 1 } else { -1 };
                    plain(Kind::Brace, brace)
                }
                first if UNTERMINATED.contains(&first) => {
                    plain(Kind::Place, self.unterminated(first))
                }
                ";" => continue,
                label if self.tokens.next_if_eq(&":").is_some() => plain(Kind::Label, label),
                first => self.statement(first)?,
            };
            statements.push(statement);
        }
    }

    fn statement(&mut self, first: &'a str) -> Option<Statement<'a>> {
        let all = self.rest_of_statement(vec![first])?;
        let unguarded = match &all[..] {
            ["@", "!", _, rest @ ..] | ["@", _, rest @ ..] => rest,
            rest => rest,
        };
        let (&operation, operands) = unguarded.split_first()?;
        let kind = if operation.starts_with('.') { Kind::Directive } else { Kind::Instruction };
        let (text, operands) = (span(self.text, &all), span(self.text, operands));
        Some(Statement { kind, text, operation, operands })
    }
}
