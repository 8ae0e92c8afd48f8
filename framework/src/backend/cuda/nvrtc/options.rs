//! What a source's NVRTC options mean, for the host's compiler too.

use std::path::PathBuf;

use crate::backend::kernel::Unit;

#[derive(Debug, Default)]
pub(in crate::backend) struct Options {
    /// A `#define` or `#undef` line for each macro but `NDEBUG`. As options, macros with names such
    /// as `T` or `N` would break the compiler's built-in header.
    pub macros: String,
    /// All that `macros` does not stand for.
    pub rest: Vec<String>,
    pub folders: Vec<PathBuf>,
    pub pre_included: Vec<String>,
    /// Such as `c++17`.
    pub standard: String,
    asserts: Option<bool>,
}

/// The value of `option` if it has one of the two names. It may be the next option.
fn value<'a>(
    option: &'a str,
    [short, long]: [&str; 2],
    next: Option<&'a String>,
) -> Option<&'a str> {
    match option.strip_prefix(long).or(option.strip_prefix(short))? {
        "" => Some(next.map_or("", String::as_str)),
        value => Some(value.trim_start_matches(['=', ' '])),
    }
}

impl Options {
    pub fn of(unit: &Unit) -> Self {
        let mut this = Self { standard: "c++17".into(), ..Self::default() };
        let mut options = unit.options.iter().peekable();
        while let Some(option) = options.next() {
            let next = options.peek().copied();
            let value = |names| value(option, names, next);
            this.folders.extend(value(["-I", "--include-path"]).map(PathBuf::from));
            this.pre_included.extend(value(["-include", "--pre-include"]).map(str::to_owned));
            // The dialect of the CPU needs C++17.
            if let Some(standard @ ("c++20" | "c++23")) = value(["-std", "--std"]) {
                this.standard = standard.into();
            }
            let names = [["-D", "--define-macro"], ["-U", "--undefine-macro"]];
            match names.map(value) {
                [Some("NDEBUG"), _] => this.asserts = Some(false),
                [_, Some("NDEBUG")] => this.asserts = Some(true),
                [Some(define), _] => {
                    let (name, value) = define.split_once('=').unwrap_or((define, "1"));
                    this.macros += &format!("#define {name} {value}\n");
                }
                [_, Some(name)] => this.macros += &format!("#undef {name}\n"),
                [None, None] => {
                    this.rest.push(option.clone());
                    continue;
                }
            }
            if names.as_flattened().contains(&option.as_str()) {
                options.next();
            }
        }
        this
    }

    pub fn has_asserts(&self, debug: bool) -> bool {
        self.asserts.unwrap_or(debug)
    }
}
