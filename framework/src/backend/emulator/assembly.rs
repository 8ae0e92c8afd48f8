//! The compiler's assembly, which tells what each kernel can reach, and is changed a little.
//!
//! Every function and variable is in a section of its own.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use super::MOST_SHARED_BYTES;
use super::preprocess::DIALECT_FOLDER;
use crate::error::{Error, Result};

/// The symbol of the dynamic shared memory.
pub(super) const DYNAMIC_SHARED: &str = "bf_dynamic_shared";

/// What dialect/language.h declares for all that cannot run.
const LACKS: &str = "bf_lacks_";

/// Goes before each variable of a checked kernel, so that an overrun does not land in the next.
const GAP: &str = "\t.zero 1024\n";

/// Goes before each variable. A GPU's compiler mostly places an array so that it can be read as
/// `float4`, and kernels count on that.
const ALIGN: &str = "\t.balign 16\n";

pub(super) fn entry(kernel: usize) -> String {
    format!("bf_entry_{kernel}")
}

/// A symbol that is there if the kernel must run from the library with hooks.
pub(super) fn needs_hooks(kernel: usize) -> String {
    format!("bf_needs_hooks_{kernel}")
}

/// A symbol that is there if the kernel cannot run: a C string that says why.
pub(super) fn refusal(kernel: usize) -> String {
    format!("bf_refusal_{kernel}")
}

/// Before which accesses the compiler calls dialect/hooks.h.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hooks {
    None,
    /// These let other threads run, so that one can wait for another.
    Volatile,
    All,
}

enum Line<'a> {
    Section(&'a str),
    Label(&'a str),
    /// An instruction or a directive, with its operands.
    Other(&'a str, &'a str),
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Self {
        let line = line.trim();
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match word {
            ".text" | ".data" | ".bss" => Self::Section(word),
            ".section" => Self::Section(rest.trim().split(',').next().unwrap_or_default()),
            _ => word.strip_suffix(':').map_or(Self::Other(word, rest.trim()), Self::Label),
        }
    }
}

fn names(operands: &str) -> impl Iterator<Item = &str> {
    let is_part = |c: char| c.is_alphanumeric() || "_.%".contains(c);
    operands.split(move |c| !is_part(c)).filter(|name| !name.is_empty())
}

/// The thread-local variable that an instruction names, on x86-64 or aarch64.
fn thread_local(operands: &str) -> Option<&str> {
    let before = |marker| names(operands.split_once(marker)?.0).last();
    let after = || names(operands.split_once(":tlsdesc:")?.1).next();
    ["@dtpoff", "@DTPOFF", "@tlsgd", "@TLSGD"].into_iter().find_map(before).or_else(after)
}

fn is_variable(section: &str, label: &str) -> bool {
    let is_data = section.starts_with(".data") && !section.starts_with(".data.rel.ro");
    (is_data || section.starts_with(".bss")) && !label.starts_with(".L")
}

/// A name, with the user's last file and line before its use.
type Use<'a> = (&'a str, Option<(&'a str, &'a str)>);

fn at(place: Option<(&str, &str)>) -> String {
    let words = place.map(|(file, line)| format!(" at {}:{line}", file.trim_start_matches("./")));
    words.unwrap_or_default()
}

#[derive(Default)]
pub(super) struct Assembly<'a> {
    text: &'a str,
    section_of: HashMap<&'a str, &'a str>,
    /// By section.
    uses: HashMap<&'a str, Vec<Use<'a>>>,
    thread_locals: BTreeSet<&'a str>,
}

impl<'a> Assembly<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut this = Self { text, ..Self::default() };
        let (mut section, mut place, mut files) = ("", None, HashMap::new());
        for line in text.lines() {
            let (word, operands) = match Line::parse(line) {
                Line::Section(name) => {
                    section = name;
                    continue;
                }
                Line::Label(label) => {
                    this.section_of.insert(label, section);
                    continue;
                }
                Line::Other(word, operands) => (word, operands),
            };
            let mut words = names(operands);
            match word {
                ".file" => drop(files.insert(words.next(), operands.rsplit('"').nth(1))),
                ".loc" => {
                    let file = files.get(&words.next()).copied().flatten();
                    place =
                        file.filter(|it| !it.contains(DIALECT_FOLDER)).zip(words.next()).or(place);
                }
                ".set" => {
                    let alias = words.next().unwrap_or_default();
                    this.section_of.insert(alias, alias);
                    this.uses.entry(alias).or_default().extend(words.map(|name| (name, None)));
                }
                _ if word.starts_with(['.', '#', '/']) && ![".quad", ".xword"].contains(&word) => {}
                _ => {
                    this.thread_locals.extend(thread_local(operands));
                    this.uses.entry(section).or_default().extend(words.map(|name| (name, place)));
                }
            }
        }
        this
    }

    /// Initializers run as the library is loaded, when there is no thread and nothing to catch a fault.
    pub fn check_initializers(&self) -> Result {
        let needs_thread = |name: &str| {
            let starts = ["bf_own_thread", "bf_own_block", "__tsan_", "__ubsan_", LACKS];
            let is_harmless = name == "__tsan_init" || name.contains("type_mismatch");
            starts.iter().any(|start| name.starts_with(start)) && !is_harmless
        };
        let lists = self.uses.keys().copied().filter(|section| section.starts_with(".init_array"));
        match self.reach(lists).into_iter().find(|(name, _)| needs_thread(name)) {
            Some((_, place)) => Err(Error::new(format_args!(
                "a variable outside the functions{} is not initialized with a constant, which a GPU \
                 does not allow either",
                at(place)
            ))),
            None => Ok(()),
        }
    }

    /// The names that the code in these sections can get to, each with a file and line where it is used.
    fn reach(&self, sections: impl IntoIterator<Item = &'a str>) -> Vec<Use<'a>> {
        let mut left = Vec::from_iter(sections);
        let (mut seen, mut reached) = (HashSet::new(), Vec::new());
        while let Some(section) = left.pop() {
            for &(name, place) in
                self.uses.get(section).filter(|_| seen.insert(section)).into_iter().flatten()
            {
                reached.push((name, place));
                left.extend(self.section_of.get(name));
            }
        }
        reached
    }

    /// The text to assemble, for a source with this many kernels.
    pub fn finish(&self, kernels: usize, hooks: Hooks) -> String {
        let mut text = self.edit(hooks);
        self.place_dynamic_shared(&mut text);
        text += "\t.section .rodata.bf_facts,\"a\",%progbits\n";
        let of_kernel = |kernel| self.reach(self.section_of.get(&*entry(kernel)).copied());
        let reaches: Vec<_> = (0..kernels).map(of_kernel).collect();
        let is_volatile_hook =
            |name: &str| name.starts_with("__tsan_") && name.contains("volatile");
        let has_volatile = reaches.iter().flatten().any(|(name, _)| is_volatile_hook(name));
        for (kernel, reached) in reaches.iter().enumerate() {
            let mut export = |symbol: String, value: &str| {
                let bytes: String = value.bytes().map(|byte| format!("{byte},")).collect();
                _ = writeln!(text, "\t.globl {symbol}\n{symbol}:\n\t.byte {bytes}0");
            };
            // Each library has its own `__device__` variables, so all their users must run from one.
            let is_tied =
                |name: &str| self.section_of.get(name).is_some_and(|it| is_variable(it, name));
            if has_volatile
                && reached.iter().any(|(name, _)| is_volatile_hook(name) || is_tied(name))
            {
                export(needs_hooks(kernel), "");
            }
            if let Some((name, place)) = reached.iter().find(|(name, _)| name.starts_with(LACKS)) {
                let what = name[LACKS.len()..].replace('_', " ");
                export(refusal(kernel), &format!("it uses {what}{}", at(*place)));
            }
        }
        // A kernel that could call one of these is never launched.
        let all_names = self.uses.values().flatten().map(|(name, _)| *name);
        text += "\t.text\n\t.balign 4\n";
        for name in all_names.filter(|name| name.starts_with(LACKS)).collect::<BTreeSet<_>>() {
            _ = writeln!(text, "{name}:");
        }
        text + "\tnop\n"
    }

    fn edit(&self, hooks: Hooks) -> String {
        let (mut text, mut section) = (String::with_capacity(self.text.len()), "");
        for line in self.text.split_inclusive('\n') {
            match Line::parse(line) {
                Line::Section(name) => section = name,
                Line::Label(label)
                    if is_variable(section, label) || section.starts_with(".tbss") =>
                {
                    text += ALIGN;
                    text += if hooks == Hooks::All { GAP } else { "" };
                }
                Line::Other("call" | "callq" | "jmp" | "bl" | "b", operands) => {
                    let callee = names(operands).next().unwrap_or_default();
                    let is_plain_hook =
                        ["read", "write", "unaligned_read", "unaligned_write", "vptr"].iter().any(
                            |kind| {
                                callee
                                    .strip_prefix("__tsan_")
                                    .is_some_and(|it| it.starts_with(kind))
                            },
                        );
                    let renamed = match callee {
                        "memcpy" | "memmove" | "memset" if hooks == Hooks::All => {
                            Some(format!("__tsan_{callee}"))
                        }
                        _ => callee.strip_prefix("bf_real_").map(str::to_owned),
                    };
                    if let Some(renamed) = renamed {
                        text += &line.replacen(callee, &renamed, 1);
                        continue;
                    }
                    // No flag asks for volatile accesses alone. The compiler makes no tail calls here.
                    if hooks == Hooks::Volatile && is_plain_hook {
                        continue;
                    }
                }
                _ => {}
            }
            text += line;
        }
        text
    }

    /// Every `extern __shared__` array is left undefined, and they all begin at one address.
    fn place_dynamic_shared(&self, text: &mut String) {
        let is_undefined =
            |name: &&&str| !self.section_of.contains_key(**name) && **name != "_TLS_MODULE_BASE_";
        let arrays: Vec<_> = self.thread_locals.iter().filter(is_undefined).collect();
        if arrays.is_empty() {
            return;
        }
        *text += "\t.section .tbss.bf_dynamic,\"awT\",%nobits\n\t.balign 128\n";
        *text += GAP;
        for name in arrays {
            _ = writeln!(text, "\t.hidden {name}\n{name}:");
        }
        let bytes = MOST_SHARED_BYTES;
        _ = writeln!(text, "{DYNAMIC_SHARED}:\n\t.zero {bytes}\n\t.size {DYNAMIC_SHARED}, {bytes}");
    }
}
