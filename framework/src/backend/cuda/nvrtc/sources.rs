//! A source with the user's headers that it includes, read here and not by NVRTC.
//!
//! NVRTC does not tell which files it has read, so a cache could not know when they change. It also
//! refuses a file with a byte-order mark, and seeks what a header from memory includes in the
//! working directory. So each `#include` is resolved here, and given the name of what was found.

use std::path::{Component, Path, PathBuf};

use super::{Options, standard};
use crate::backend::kernel::Unit;

/// What the compiler is given.
#[derive(Debug)]
pub(in crate::backend) struct Sources {
    pub text: String,
    /// Names and texts. Of two with one name, the first counts.
    pub headers: Vec<(String, String)>,
    /// Whether these are all that the compiler can read, apart from the toolkit's headers.
    pub is_complete: bool,
}

impl Sources {
    pub fn of(unit: &Unit) -> Self {
        let Options { folders, pre_included, .. } = Options::of(unit);
        let mut stand_ins = standard::STAND_INS.to_vec();
        let resolved = pre_included.is_empty().then(|| Resolver::new(unit, &folders).resolve_all());
        let mut sources = resolved.flatten().unwrap_or_else(|| {
            // NVRTC seeks the headers then, and would take a stand-in before a file of the user's.
            let beside = folder_of(&unit.name).to_owned();
            let is_file = |name| folders.iter().chain([&beside]).any(|at| at.join(name).is_file());
            stand_ins.retain(|(name, _)| !is_file(*name));
            Self { text: plain(&unit.text), headers: given(unit), is_complete: false }
        });
        let standard = standard::BUILT_IN.into_iter().chain(stand_ins);
        sources.headers.extend(standard.map(|(name, text)| (name.into(), text.into())));
        let mut names = std::collections::HashSet::new();
        sources.headers.retain(|(name, _)| names.insert(name.clone()));
        sources
    }

    /// `text`, in which each `#include` of one of the headers names the `file` for its index.
    pub fn with_includes(&self, text: &str, file: impl Fn(usize) -> String) -> String {
        let redirect = |line: &str| {
            let include = Include::parse(line)?;
            let index = self.headers.iter().position(|header| header.0 == include.name)?;
            Some(format!("#include <{}>{}", file(index), include.rest))
        };
        text.split_inclusive('\n').map(|line| redirect(line).unwrap_or(line.to_owned())).collect()
    }
}

/// Without a byte-order mark, and with Unix line ends. To NVRTC, a lone `\r` does not end a comment.
fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

fn given(unit: &Unit) -> Vec<(String, String)> {
    unit.headers.iter().map(|(name, text)| (name.to_string(), plain(text))).collect()
}

struct Resolver<'a> {
    unit: &'a Unit,
    folders: &'a [PathBuf],
    /// Those that were given with the source, and then those from disk, by their absolute paths.
    headers: Vec<(String, String)>,
}

impl<'a> Resolver<'a> {
    fn new(unit: &'a Unit, folders: &'a [PathBuf]) -> Self {
        Self { unit, folders, headers: given(unit) }
    }

    /// `None` if it takes a preprocessor to know what is included.
    fn resolve_all(mut self) -> Option<Sources> {
        let unit = self.unit;
        let text = self.resolve(&unit.name, &plain(&unit.text))?;
        let mut done = 0;
        while let Some((name, text)) = self.headers.get(done).cloned() {
            self.headers[done].1 = self.resolve(&name, &text)?;
            done += 1;
        }
        Some(Sources { text, headers: self.headers, is_complete: true })
    }

    /// The `text` of `file`, with each header of the user's under its name in `headers`.
    fn resolve(&mut self, file: &str, text: &str) -> Option<String> {
        let (mut resolved, mut understood) = (String::with_capacity(text.len()), 0);
        for line in text.split_inclusive('\n') {
            let include = Include::parse(line);
            understood += usize::from(include.is_some());
            match include.and_then(|include| Some((self.find(file, &include)?, include.rest))) {
                Some((found, rest)) => {
                    resolved += &format!("#include \"{}\"{rest}", self.add(found)?)
                }
                None => resolved += line,
            }
        }
        let joined = text.replace("\\\n", "");
        (joined.lines().filter(|line| may_include(line)).count() == understood).then_some(resolved)
    }

    /// `None` leaves the header to NVRTC: a standard one, one of the toolkit, or one that is missing.
    fn find(&self, file: &str, include: &Include) -> Option<Found> {
        let (name, given) = (include.name, &self.unit.headers);
        let given_as = |path: &Path| {
            let header = given.iter().find(|header| normal(Path::new(&*header.0)) == normal(path));
            header.map(|header| Found::Given(header.0.to_string()))
        };
        let on_disk = |path: PathBuf| path.is_file().then_some(Found::File(path));
        let beside = include.is_quoted.then(|| folder_of(file).join(name));
        let given_beside = beside.as_deref().and_then(given_as);
        let (given_by_name, file_beside) = (given_as(Path::new(name)), beside.and_then(on_disk));
        // What was given stands in for the source's neighbours, but not for those of another file.
        let is_other_file = Path::new(file).is_absolute() && file != self.unit.name;
        let nearest = if is_other_file {
            file_beside.or(given_by_name)
        } else {
            given_by_name.or(file_beside)
        };
        given_beside.or(nearest).or_else(|| {
            if standard::BUILT_IN.iter().any(|header| header.0 == name) {
                return None;
            }
            // An absolute name needs no folder.
            let anywhere = Path::new(name).is_absolute().then(PathBuf::new);
            self.folders.iter().chain(&anywhere).find_map(|folder| on_disk(folder.join(name)))
        })
    }

    /// The header's name in `headers`, or `None` if it cannot be read or named in a directive.
    fn add(&mut self, found: Found) -> Option<String> {
        let name = match found {
            Found::Given(name) => name,
            Found::File(path) => {
                // One name however it was reached, for `#pragma once`. A link to a file is not
                // followed, since what the file includes is sought beside the link.
                let folder = Path::new(".").join(path.parent()?).canonicalize().ok()?;
                let name = folder.join(path.file_name()?).into_os_string().into_string().ok()?;
                if self.headers.iter().all(|header| header.0 != name) {
                    let bytes = std::fs::read(path).ok()?;
                    self.headers.push((name.clone(), plain(&encoding_rs::UTF_8.decode(&bytes).0)));
                }
                name
            }
        };
        (!name.contains(['"', '\n', '\r'])).then_some(name)
    }
}

enum Found {
    /// With the source, under this name.
    Given(String),
    File(PathBuf),
}

/// A line that is plainly `#include "name"` or `#include <name>`.
struct Include<'a> {
    name: &'a str,
    is_quoted: bool,
    /// What follows the name, with the line's end.
    rest: &'a str,
}

impl<'a> Include<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let directive = line.trim_start().strip_prefix('#')?.trim_start();
        let operand = directive.strip_prefix("include")?.trim_start();
        let is_quoted = operand.starts_with('"');
        let (open, close) = if is_quoted { ('"', '"') } else { ('<', '>') };
        let (name, rest) = operand.strip_prefix(open)?.split_once(close)?;
        Some(Self { name, is_quoted, rest })
    }
}

/// Whether a line could make the compiler look for a file, in whatever spelling.
fn may_include(line: &str) -> bool {
    let is_directive = |(at, _): (usize, &str)| {
        let before = line[..at].trim_end();
        ["#", "%:", "*/", "__has_"].iter().any(|start| before.ends_with(start))
    };
    !line.trim_start().starts_with("//") && line.match_indices("include").any(is_directive)
}

fn folder_of(file: &str) -> &Path {
    Path::new(file).parent().unwrap_or(Path::new(""))
}

/// `path` without `.`, and without each `..` that undoes a name.
fn normal(path: &Path) -> Vec<Component<'_>> {
    let mut parts = Vec::new();
    for part in path.components() {
        match (part, parts.last()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts
}
