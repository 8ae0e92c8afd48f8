//! `new`: writes a crate for the user's own modules, which depends on the source of this program,
//! or a CMake project for a plug-in.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use super::Bundle;
use super::terminal::print;
use super::write::write_together;
use crate::error::{Error, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CRATES: [&str; 8] = [
    "beamfence",
    "beamfence-build",
    "beamfence-cli",
    "beamfence-correction",
    "beamfence-expression",
    "beamfence-modules",
    "beamfence-onnx",
    "beamfence-root",
];

/// `cargo package` leaves out any folder that holds a Cargo.toml, hence the `.in`.
const TEMPLATE: [(&str, &str); 11] = [
    ("Cargo.toml", include_str!("template/Cargo.toml.in")),
    (".gitignore", "/target\n"),
    ("README.md", include_str!("template/README.md")),
    ("pipeline.toml", include_str!("template/pipeline.toml")),
    ("src/main.rs", include_str!("template/main.rs.in")),
    ("src/lib.rs", include_str!("template/lib.rs.in")),
    ("src/ramp.rs", include_str!("template/ramp.rs")),
    ("src/scale.rs", include_str!("template/scale.rs")),
    ("src/scale.cu", include_str!("template/scale.cu")),
    ("src/peak.rs", include_str!("template/peak.rs")),
    ("tests/modules.rs", include_str!("template/test.rs.in")),
];

const CUDA_TEMPLATE: [(&str, &str); 10] = [
    ("CMakeLists.txt", include_str!("template/cuda/CMakeLists.txt")),
    (".gitignore", "/build\n"),
    ("README.md", include_str!("template/cuda/README.md")),
    ("cpu.toml", include_str!("template/cuda/cpu.toml")),
    ("pipeline.toml", include_str!("template/cuda/pipeline.toml")),
    ("test.cmake", include_str!("template/cuda/test.cmake")),
    ("src/plugin.cpp", include_str!("template/cuda/plugin.cpp")),
    ("src/ramp.hpp", include_str!("template/cuda/ramp.hpp")),
    ("src/scale.hpp", include_str!("template/cuda/scale.hpp")),
    ("src/scale.cu", include_str!("template/cuda/scale.cu")),
];

#[derive(clap::Args, Debug)]
pub(super) struct New {
    /// The folder to create. Its name is the crate's or the plug-in's
    dir: PathBuf,
    /// Writes a plug-in in CUDA C++, which needs no Rust
    #[arg(long, conflicts_with = "source")]
    cuda: bool,
    /// A checkout or git URL of beamfence [default: the source that this program was built from]
    #[arg(long, value_name = "PATH|URL")]
    source: Option<String>,
}

impl New {
    pub(super) fn run(self, bundle: &Bundle) -> Result {
        let dir = self.dir.display();
        if self.dir.exists()
            && !fs::read_dir(&self.dir).is_ok_and(|mut entries| entries.next().is_none())
        {
            return Err(Error::config(format_args!("{dir} exists and is not an empty folder")));
        }
        let whole = std::path::absolute(&self.dir).map_err(Error::config)?;
        let name = whole.file_name().unwrap_or_default().to_string_lossy();
        if self.cuda { self.write_plugin(&name) } else { self.write_crate(&name, bundle) }
    }

    fn write_plugin(&self, folder: &str) -> Result {
        // The name goes into CMake's code and a file's name, where other characters mean something.
        let name = folder.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        self.write(
            CUDA_TEMPLATE.into_iter().map(|(file, text)| (file, text.replace("{{name}}", &name))),
        )?;
        print(format_args!(
            "Wrote the plug-in `{name}`. Next, in {}:\n  cmake -B build && cmake --build build\n  \
             ctest --test-dir build\n  beamfence pipeline.toml\n",
            self.dir.display()
        ))
    }

    fn write_crate(&self, name: &str, bundle: &Bundle) -> Result {
        check_crate_name(name)?;
        let dir = self.dir.display();
        let built_in = Path::new(bundle.source);
        let source = match self.source.as_deref() {
            Some(url) if url.contains("://") => Source::Git { url: url.into(), rev: None },
            Some(path) => Source::in_folder(Path::new(path)).ok_or_else(|| {
                Error::config(format_args!(
                    "--source {path} is neither a URL nor a folder with beamfence's source"
                ))
            })?,
            None => Source::installed_from(built_in).ok_or_else(|| {
                let was = built_in.display();
                Error::config(format_args!(
                    "this program's source is no longer in {was}; give --source PATH|URL"
                ))
            })?,
        };
        let fill = |text: &str| {
            let text = text.replace("{{name}}", name).replace("{{crate}}", &name.replace('-', "_"));
            text.replace("{{dependencies}}\n", &source.dependencies())
                .replace("{{patches}}\n", &source.patches())
        };
        // The lock file gives the crate the versions that beamfence was tested with.
        let lock = fs::read_to_string(source.folder().unwrap_or(built_in).join("Cargo.lock")).ok();
        let files = TEMPLATE.into_iter().map(|(file, text)| (file, fill(text)));
        self.write(files.chain(lock.map(|lock| ("Cargo.lock", lock))))?;
        print(format_args!(
            "Wrote the crate `{name}`. Next:\n  cd {dir}\n  cargo test\n  cargo run --release -- pipeline.toml\n"
        ))
    }

    fn write(&self, texts: impl Iterator<Item = (&'static str, String)>) -> Result {
        let texts: Vec<_> = texts.collect();
        let files = texts.iter().map(|(file, text)| (self.dir.join(file), text.as_bytes()));
        write_together(&files.collect::<Vec<_>>(), false)
    }
}

fn check_crate_name(name: &str) -> Result {
    const TAKEN: &str = "alloc as async await box break build const continue core crate deps do dyn else enum \
        examples extern false final fn for gen if impl in incremental let loop macro match mod move mut pub ref \
        return schemars self serde static std struct super test trait true try type unsafe use where while yield";
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !is_valid {
        Err(Error::config(format_args!(
            "`{name}` cannot name a crate: use a letter, then letters, digits, `-` or `_`"
        )))
    } else if TAKEN.split(' ').chain(CRATES).any(|taken| taken == name.replace('_', "-")) {
        Err(Error::config(format_args!(
            "`{name}` is taken by Rust or by a dependency; try `my-{name}`"
        )))
    } else {
        Ok(())
    }
}

/// Where cargo is to find beamfence.
#[derive(Debug, PartialEq)]
enum Source {
    Checkout(PathBuf),
    Git {
        url: String,
        rev: Option<String>,
    },
    /// A folder that holds the output of `cargo package`, unpacked.
    Packages(PathBuf),
    Registry,
}

impl Source {
    /// From the folder in which the root package was built.
    fn installed_from(folder: &Path) -> Option<Self> {
        let registry = folder.parent()?.file_name().unwrap_or_default();
        if registry.to_string_lossy().starts_with("index.crates.io-") {
            return Some(Self::Registry);
        }
        Self::behind_cargo_checkout(folder).or_else(|| Self::in_folder(folder))
    }

    /// `cargo install --git` builds in git/checkouts/NAME/REV, which cargo cleans out in time. The URL
    /// is in the clone that it keeps in git/db/NAME.
    fn behind_cargo_checkout(folder: &Path) -> Option<Self> {
        let (name, checkouts) = (folder.parent()?.file_name()?, folder.parent()?.parent()?);
        let clone = checkouts
            .ends_with("git/checkouts")
            .then(|| checkouts.with_file_name("db").join(name))?;
        let fetched = fs::read_to_string(clone.join("FETCH_HEAD")).ok()?;
        let origin = fetched.lines().next()?.rsplit('\t').next()?;
        let url = origin.rsplit_once("' of ").map_or(origin, |(_, url)| url);
        let rev = Some(folder.file_name()?.to_str()?.to_owned());
        url.contains("://").then(|| Self::Git { url: url.into(), rev })
    }

    fn in_folder(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().ok()?;
        if folder.join("framework/Cargo.toml").is_file() {
            return Some(Self::Checkout(folder));
        }
        let has_all = |folder: &&Path| CRATES.iter().all(|name| package(folder, name).is_dir());
        folder.ancestors().take(2).find(has_all).map(|folder| Self::Packages(folder.into()))
    }

    fn folder(&self) -> Option<&Path> {
        if let Self::Checkout(folder) = self { Some(folder) } else { None }
    }

    fn dependencies(&self) -> String {
        let line = |name: &str, member: &str| match self {
            Self::Checkout(root) => format!(
                "{name} = {{ path = {} }}\n",
                quoted(root.join(member).components().as_path())
            ),
            Self::Git { url, rev } => {
                let rev =
                    rev.as_ref().map(|rev| format!(", rev = {}", quoted(rev))).unwrap_or_default();
                format!("{name} = {{ git = {}{rev} }}\n", quoted(url))
            }
            Self::Packages(_) | Self::Registry => format!("{name} = \"{VERSION}\"\n"),
        };
        line("beamfence", "framework")
            + &line("beamfence-cli", "")
            + &line("beamfence-modules", "modules")
    }

    /// Packages name each other by version, so each needs to be pointed at its folder.
    fn patches(&self) -> String {
        let Self::Packages(folder) = self else { return String::new() };
        CRATES.iter().fold("\n[patch.crates-io]\n".to_owned(), |mut text, name| {
            _ = writeln!(text, "{name} = {{ path = {} }}", quoted(package(folder, name)));
            text
        })
    }
}

fn package(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}-{VERSION}"))
}

fn quoted(text: impl AsRef<Path>) -> toml::Value {
    text.as_ref().to_string_lossy().as_ref().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_installing_leads_back_to_its_source() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        let write = |file: &Path, text: &str| {
            fs::create_dir_all(file.parent().unwrap())
                .and_then(|()| fs::write(file, text))
                .unwrap();
        };
        let checkout = home.join("git/checkouts/bf-12/abc1234");
        assert_eq!(Source::installed_from(&checkout), None);
        write(&checkout.join("framework/Cargo.toml"), "");
        assert_eq!(Source::installed_from(&checkout), Some(Source::Checkout(checkout.clone())));
        for origin in ["file:///src/bf", "branch 'main' of file:///src/bf"] {
            write(&home.join("git/db/bf-12/FETCH_HEAD"), &format!("abc1234ff\t\t{origin}\n"));
            let dependencies = Source::installed_from(&checkout).unwrap().dependencies();
            assert!(
                dependencies
                    .starts_with("beamfence = { git = \"file:///src/bf\", rev = \"abc1234\" }\n")
            );
        }
        CRATES.iter().for_each(|name| write(&package(&home, name).join("Cargo.toml"), ""));
        let patches = Source::installed_from(&package(&home, "beamfence-cli")).unwrap().patches();
        assert_eq!(
            patches.parse::<toml::Table>().unwrap()["patch"]["crates-io"].as_table().unwrap().len(),
            8
        );
        assert_eq!(
            Source::installed_from(&home.join("index.crates.io-19/cli")),
            Some(Source::Registry)
        );
    }
}
