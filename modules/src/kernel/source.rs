//! The source of a `Kernel` module, from the files that its parameters name.

use std::io::Read;
use std::path::{Path, PathBuf};

use beamfence::device::Cuda;
use beamfence::prelude::*;

use super::Params;

/// The paths in the parameters, resolved, so that the working directory does not matter.
pub(super) struct Files {
    source: Option<PathBuf>,
    headers: Vec<PathBuf>,
    include_folders: Vec<PathBuf>,
}

impl Files {
    pub fn locate(params: &Params, setup: &Setup) -> Self {
        let folders = params.options.iter().enumerate().filter_map(|(index, option)| match option
            .strip_prefix("-I")
            .or(option.strip_prefix("--include-path"))?
        {
            "" => params.options.get(index + 1).map(String::as_str),
            folder => Some(folder.trim_start_matches(['=', ' '])),
        });
        Self {
            source: params.file.as_ref().map(|file| setup.path(file)),
            headers: params.headers.iter().map(|header| setup.path(header)).collect(),
            include_folders: params
                .include
                .iter()
                .map(PathBuf::as_path)
                .chain(folders.map(Path::new))
                .map(|folder| setup.path(folder))
                .collect(),
        }
    }

    pub fn read(&self, params: &Params) -> Result<Cuda> {
        for (_, folder) in params.include.iter().zip(&self.include_folders) {
            if !folder.is_dir() {
                return Err(Error::parameter(
                    "include",
                    format_args!("names {}, which is not a folder", folder.display()),
                ));
            }
        }
        let mut source = match (&self.source, &params.code) {
            // The compiler seeks what a file includes in the folder of that file's name.
            (Some(file), None) => Cuda::new(file.display().to_string(), read("file", file)?),
            (None, Some(code)) => Cuda::new("code.cu", code.clone()),
            (Some(_), Some(_)) => {
                return Err(Error::parameter("code", "and `file` are both given; keep one"));
            }
            (None, None) => bail!("missing parameter `file`, or `code`"),
        };
        for (name, path) in params.headers.iter().zip(&self.headers) {
            let (name, text) = (name.display().to_string(), read("headers", path)?);
            let place = path.canonicalize()?.display().to_string();
            source = if place == name || place.contains(['"', '\n', '\r']) {
                source.header(name, text)
            } else {
                source.header(name, format!("#include \"{place}\"\n")).header(place, text)
            };
        }
        for (name, value) in &params.defines {
            source = source
                .define(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
        // The options follow as they were written, so a folder in the working directory comes last.
        let folders = self.include_folders.iter().map(|folder| format!("-I{}", folder.display()));
        Ok(folders.chain(params.options.iter().cloned()).fold(source, Cuda::option))
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    const MAX_MIB: u64 = 64;
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_MIB << 20, "it is larger than the limit of {MAX_MIB} MiB");
    Ok(bytes)
}

fn read(key: &str, path: &Path) -> Result<String> {
    let bytes = read_file(path).map_err(|error| {
        Error::parameter(key, format_args!("cannot be read: {}: {error}", path.display()))
    })?;
    // Editors add a byte-order mark, and comments come in any encoding.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
