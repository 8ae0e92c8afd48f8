//! Reads configuration files as editors really save them, and follows their includes.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use toml::de::DeTable;

use super::limits::{self, MAX_FILES, MAX_INCLUDE_DEPTH, MAX_MIB};
use super::tree::{self, Table};
use super::variations;
use crate::error::{Error, Origin, Place, Result};

#[derive(Default)]
pub(super) struct Loader {
    /// The files being read, outermost first: as named, and with links resolved.
    open: Vec<(PathBuf, PathBuf)>,
    files: usize,
    bytes: u64,
    tokens: usize,
    /// Every file so far, with links resolved.
    pub loaded: Vec<PathBuf>,
}

impl Loader {
    pub fn load(&mut self, path: &Path) -> Result<Table> {
        let name = path.display().to_string();
        // A pipe has no resolved name, but can be read all the same.
        let identity = path.canonicalize().unwrap_or_else(|_| path.into());
        if let Some(first) = self.open.iter().position(|open| open.1 == identity) {
            let chain: String =
                self.open[first..].iter().map(|open| format!("{} -> ", open.0.display())).collect();
            return Err(Error::config(format_args!("the includes form a cycle: {chain}{name}")));
        }
        self.files += 1;
        if self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(Error::config(format_args!(
                "includes are nested more than {MAX_INCLUDE_DEPTH} deep"
            )));
        } else if self.files > MAX_FILES {
            return Err(Error::config(format_args!("more than {MAX_FILES} files are included")));
        }
        let text = self
            .read(path)
            .map_err(|why| Error::config(format_args!("cannot read {name}: {why}")))?;
        let folder = path.parent().filter(|_| identity.is_file() && !path.starts_with("/dev"));
        self.loaded.push(identity.clone());
        self.open.push((path.into(), identity));
        let table = self.parse(&name, &text, folder.unwrap_or(Path::new("")));
        self.open.pop();
        table
    }

    fn read(&mut self, path: &Path) -> Result<String> {
        let (mut bytes, limit) = (Vec::new(), MAX_MIB << 20);
        self.bytes +=
            File::open(path)?.take(limit + 1 - self.bytes).read_to_end(&mut bytes)? as u64;
        crate::ensure!(self.bytes <= limit, "a configuration may hold at most {MAX_MIB} MiB");
        let text = decode(&bytes)?;
        crate::ensure!(!text.trim_end_matches('\0').contains('\0'), "it is not a text file");
        Ok(text)
    }

    pub fn parse(&mut self, name: &str, text: &str, directory: &Path) -> Result<Table> {
        let (name, text, directory) = (name.into(), tidy(text), directory.into());
        let origin = Arc::new(Origin { name, text, directory, is_file: true });
        limits::check_text(&origin, &mut self.tokens)?;
        let parsed = DeTable::parse(&origin.text).map_err(|error| syntax_error(&error, &origin))?;
        let mut own = tree::from_parsed(parsed.into_inner(), &origin)?;
        variations::unfold_keys(&mut own, false)?;
        // TOML lets no table be opened twice, so text that is pasted into a file needs one of its own.
        if let Some(node) = own.shift_remove("override") {
            let mut overrides = node.table("override")?.clone();
            variations::unfold_keys(&mut overrides, false)?;
            tree::merge(&mut own, overrides);
        }
        let Some(includes) = own.shift_remove("include") else { return Ok(own) };
        let mut merged = Table::new();
        for include in includes.strings("include")? {
            let included = self.load(&origin.directory.join(&include.text));
            tree::merge(&mut merged, included.map_err(|error| error.at(&include.place))?);
        }
        tree::merge(&mut merged, own);
        Ok(merged)
    }
}

/// A byte-order mark overrides the choice made here. Configurations of format 1 may also be UTF-16
/// without one, or Latin-1, and must keep their meaning.
fn decode(bytes: &[u8]) -> Result<String> {
    let unmarked = match bytes {
        [1..=127, 0, ..] => UTF_16LE,
        [0, 1..=127, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    let (text, encoding, is_damaged) = unmarked.decode(bytes);
    crate::ensure!(!is_damaged, "it is cut short or damaged {}; save it as UTF-8", encoding.name());
    Ok(text.into_owned())
}

/// Evens out line ends, marks at the ends of the file, and the spaces that pasted text brings.
fn tidy(text: &str) -> String {
    let text = text.trim_end_matches(['\0', '\u{1a}']).replace("\r\r\n", "\n");
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut tidied = String::with_capacity(text.len());
    // The delimiter of the string that we are in. A comment is a string that a line break ends.
    let (mut closer, mut rest) = (None, text.as_str());
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        match closer {
            None if c.is_whitespace() && !c.is_ascii() || matches!(c, '\u{feff}' | '\u{200b}') => {
                tidied.extend(c.is_whitespace().then_some(' '));
                rest = &rest[length..];
                continue;
            }
            None if c == '#' => closer = Some("\n"),
            None => {
                closer =
                    ["\"\"\"", "'''", "\"", "'"].into_iter().find(|open| rest.starts_with(open));
                length = closer.map_or(length, str::len);
            }
            // A string between three quotes may end in quotes of its own.
            Some(end @ ("\"\"\"" | "'''"))
                if rest.starts_with(end) && rest[1..].starts_with(end) => {}
            Some(end) if rest.starts_with(end) => (closer, length) = (None, end.len()),
            Some("\"" | "\"\"\"") if rest.starts_with("\\\"") || rest.starts_with("\\\\") => {
                length = 2
            }
            Some(_) => {}
        }
        tidied.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    tidied
}

fn syntax_error(error: &toml::de::Error, origin: &Arc<Origin>) -> Error {
    let span = error.span().unwrap_or_default();
    let (before, after) = origin.text.split_at_checked(span.start).unwrap_or_default();
    let (before, after) = (before.rsplit('\n').next(), after.lines().next());
    let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
    let digit = |c: char| c.is_ascii_digit();
    let hint = if error.message().contains("recursion") {
        "; brackets may nest 80 deep, and a key may have 80 parts"
    } else if [before, after].iter().any(|part| part.contains(['“', '”', '‘', '’', '„']))
    {
        "; this line has curly quotes, and TOML needs straight ones"
    } else if before.ends_with(digit)
        && after.strip_prefix(',').is_some_and(|s| s.starts_with(digit))
    {
        "; write numbers with a decimal point and no commas"
    } else if before.contains('\\') {
        "; write paths with `/`, or in single quotes"
    } else {
        ""
    };
    Error::config(format_args!("invalid TOML: {}{hint}", error.message().trim_end()))
        .at(&Place { origin: Some(origin.clone()), span })
}
