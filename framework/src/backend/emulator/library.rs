//! A compiled library in this process.

use std::process::Command;

use super::compiler::{self, Compiler, Scratch};
use super::preprocess::DIALECT_FOLDER;
use super::symbols::{self, Storage, Symbol};
use crate::error::{Error, Result};

pub(super) struct Library {
    _loaded: libloading::Library,
    /// Where offset 0 is.
    pub base: u64,
    pub symbols: Vec<Symbol>,
    /// For the source lines of a fault.
    file: Vec<u8>,
    compiler: Compiler,
}

impl Library {
    /// Each call loads a copy, so that no two jobs or devices share a `__device__` variable.
    pub fn open(file: Vec<u8>, compiler: &Compiler) -> Result<Self> {
        let unreadable = || Error::new("the C++ compiler made a library without symbols");
        let symbols = symbols::list(&file).ok_or_else(unreadable)?;
        let scratch = Scratch::new()?;
        let path = scratch.write("library.so", &file)?;
        // SAFETY: it is what the compiler made of a source that a module vouches for, or of the runtime.
        let loaded = unsafe { libloading::Library::new(&path) }.map_err(|error| {
            let why =
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Error::new(format_args!(
                "cannot load what the C++ compiler made: {why}. If programs may not run from that \
                 folder, set TMPDIR to another"
            ))
        })?;
        let base_from = |symbol: &Symbol| {
            // SAFETY: only the symbol's address is taken.
            let address = unsafe { loaded.get::<*const u8>(symbol.name.as_str()) }.ok()?;
            Some(address.expose_provenance() as u64 - symbol.offset)
        };
        let own = |symbol: &&Symbol| {
            symbol.storage == Storage::Constant && symbol.name.starts_with("bf_")
        };
        let base = symbols.iter().filter(own).find_map(base_from).ok_or_else(unreadable)?;
        Ok(Self { _loaded: loaded, base, symbols, file, compiler: compiler.clone() })
    }

    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.symbols.iter().find(|symbol| symbol.name == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.symbol(name).is_some()
    }

    /// Of a function or a constant.
    pub fn address(&self, name: &str) -> Result<*const u8> {
        let symbol = self
            .symbol(name)
            .ok_or_else(|| Error::new(format_args!("its library has no `{name}`")))?;
        Ok(std::ptr::with_exposed_provenance((self.base + symbol.offset) as usize))
    }

    /// The file and line of the user's for an address in the code.
    pub fn line_of(&self, address: u64) -> String {
        let find = || {
            let scratch = Scratch::new()?;
            let offset = format!("{:#x}", address.wrapping_sub(self.base));
            let mut command = Command::new(self.compiler.line_finder());
            compiler::output(
                command.args(["-i", &offset, "-e"]).arg(scratch.write("library.so", &self.file)?),
            )
        };
        let lines = match find() {
            Ok(lines) => lines,
            Err(why) => {
                return format!("a line that addr2line (of binutils) could not find ({why})");
            }
        };
        // The innermost function comes first, and then those that it was inlined into.
        let is_users = |line: &&str| !line.contains(DIALECT_FOLDER) && !line.starts_with("??");
        let line = lines.lines().find(is_users).unwrap_or("an unknown line");
        let line = line.split(" (discriminator").next().unwrap_or(line);
        line.trim_start_matches("./").to_owned()
    }
}
