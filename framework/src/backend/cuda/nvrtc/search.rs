//! Finds, among the NVRTCs of a machine, one that suits its driver and a GPU.
//!
//! cudarc's loader is of no use here: it searches only the loader's path, for one major version,
//! and panics if it finds nothing.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use super::library::Library;
use crate::error::{Error, Result};

const FILES: [&str; 2] = ["libnvrtc.so.13", "libnvrtc.so.12"];
/// The toolkit's stub has this name too, so it is tried last.
const UNVERSIONED: &str = "libnvrtc.so";
const ADVICE: &str = "and set CUDA_HOME to it, or BEAMFENCE_NVRTC to libnvrtc or its folder";

/// The toolkits of the Python environment that the job runs in.
pub(crate) static ADDED_TOOLKITS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// A file that may be NVRTC. It is loaded only if those before it do not serve.
struct Candidate {
    file: PathBuf,
    library: OnceLock<Result<Library, String>>,
}

impl Candidate {
    fn open(&self) -> Result<&Library, &String> {
        self.library.get_or_init(|| Library::open(&self.file)).as_ref()
    }
}

/// The first NVRTC that knows `sm_<arch>`, and whose code a `driver` of that CUDA version loads.
pub(super) fn find(arch: Option<u32>, driver: Option<(u32, u32)>) -> Result<&'static Library> {
    static CANDIDATES: LazyLock<Vec<Candidate>> = LazyLock::new(|| {
        files().into_iter().map(|file| Candidate { file, library: OnceLock::new() }).collect()
    });
    let mut objections = Vec::new();
    for library in CANDIDATES.iter().filter_map(|candidate| candidate.open().ok()) {
        match objection(library, arch, driver) {
            None => return Ok(library),
            Some(why) if objections.contains(&why) => {}
            Some(why) => objections.push(why),
        }
    }
    Err(Error::new(match (given(), CANDIDATES[0].open()) {
        _ if !objections.is_empty() => format!("{}, {ADVICE}", objections.join("; ")),
        (Some(given), Err(_)) if CANDIDATES[0].file.is_dir() => {
            format!(
                "BEAMFENCE_NVRTC is {}, a folder that has no {UNVERSIONED}.12 or .13",
                given.display()
            )
        }
        (Some(given), Err(why)) => {
            format!("BEAMFENCE_NVRTC is {}, which is not NVRTC: {why}", given.display())
        }
        _ => {
            let (versions, package) = match driver {
                Some((12, _)) => ("12", "nvidia-cuda-nvrtc-cu12"),
                _ => ("12 or 13", "nvidia-cuda-nvrtc"),
            };
            format!(
                "NVRTC, the CUDA compiler library, was not found: install the CUDA toolkit \
                 {versions} (or only NVRTC: `pip install {package}`), {ADVICE}"
            )
        }
    }))
}

/// Why `library` does not serve, and what would.
fn objection(library: &Library, arch: Option<u32>, driver: Option<(u32, u32)>) -> Option<String> {
    let (major, minor) = library.version;
    if let Some((supported, its_minor)) = driver.filter(|driver| driver.0 < major) {
        return Some(format!(
            "NVRTC {major}.{minor} needs a newer driver than this one, which supports CUDA \
             {supported}.{its_minor}: update the driver or install NVRTC {supported}"
        ));
    }
    let arch = arch.filter(|arch| !library.archs.contains(arch))?;
    let (oldest, newest) = (library.archs.first()?, library.archs.last()?);
    let age = if arch < *oldest { "an older" } else { "a newer" };
    Some(format!(
        "NVRTC {major}.{minor} does not know sm_{arch}, only some from sm_{oldest} to sm_{newest}: \
         install {age} NVRTC"
    ))
}

fn given() -> Option<PathBuf> {
    env::var_os("BEAMFENCE_NVRTC").filter(|given| !given.is_empty()).map(PathBuf::from)
}

/// The likeliest first, and never none.
fn files() -> Vec<PathBuf> {
    let within = |folders: &[PathBuf]| -> Vec<PathBuf> {
        let versioned = folders.iter().flat_map(|folder| FILES.map(|file| folder.join(file)));
        versioned.chain(folders.iter().map(|folder| folder.join(UNVERSIONED))).collect()
    };
    if let Some(given) = given() {
        let mut files = within(std::slice::from_ref(&given));
        files.retain(|file| file.is_file());
        return if files.is_empty() { vec![given] } else { files };
    }
    // An empty folder leaves the search to the loader. That stops at the first file of a name, so
    // the folders of its path follow, for another release of the same major version.
    let mut folders = vec![PathBuf::new()];
    folders.extend(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
    folders.extend(toolkits().iter().flat_map(|home| [home.join("lib64"), home.join("lib")]));
    within(&folders)
}

/// The folders that may hold a CUDA toolkit, the likeliest first.
pub(super) fn toolkits() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let named = named.filter(|home| !home.is_empty()).map(PathBuf::from);
    let added = ADDED_TOOLKITS.get().into_iter().flatten().cloned();
    named.chain(added).chain(installed_in(Path::new("/usr/local"))).collect()
}

/// The folder of headers of the first of `toolkits` that has this `major` version, or else of the
/// first that has any. NVRTC 12 cannot compile all of CUDA 13's.
pub(super) fn headers_for(major: u32, toolkits: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    let mut first = None;
    for folder in toolkits.map(|home| home.join("include")) {
        if !folder.join("cooperative_groups.h").is_file() {
            continue;
        }
        if major_of_headers(&folder) == Some(major) {
            return Some(folder);
        }
        first.get_or_insert(folder);
    }
    first
}

fn major_of_headers(folder: &Path) -> Option<u32> {
    let text = std::fs::read_to_string(folder.join("cuda_runtime_api.h")).ok()?;
    let (_, rest) = text.split_once("#define CUDART_VERSION")?;
    Some(rest.split_whitespace().next()?.parse::<u32>().ok()? / 1000)
}

/// NVIDIA's packages put releases side by side, as `cuda-12.4`, and link `cuda` to one of them.
fn installed_in(folder: &Path) -> Vec<PathBuf> {
    let version = |entry: std::fs::DirEntry| {
        let name = entry.file_name();
        let numbers = name.to_str()?.strip_prefix("cuda-")?.split('.').map(|n| n.parse().ok());
        Some((numbers.collect::<Option<Vec<u32>>>()?, entry.path()))
    };
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut releases: Vec<_> = entries.filter_map(version).collect();
    releases.sort();
    let newest_first = releases.into_iter().rev().map(|(_, home)| home);
    [folder.join("cuda")].into_iter().chain(newest_first).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_of_the_compilers_own_major_version_come_first() {
        let folder = tempfile::tempdir().unwrap();
        let homes = ["none", "13000", "12040"].map(|name| folder.path().join(name));
        for (home, version) in homes[1..].iter().zip([13000, 12040]) {
            let (include, text) =
                (home.join("include"), format!("#define CUDART_VERSION  {version}\n"));
            std::fs::create_dir_all(&include).unwrap();
            std::fs::write(include.join("cooperative_groups.h"), "").unwrap();
            std::fs::write(include.join("cuda_runtime_api.h"), text).unwrap();
        }
        for (major, expected) in [(12, 2), (13, 1), (14, 1)] {
            let found = headers_for(major, homes.iter().cloned());
            assert_eq!(found, Some(homes[expected].join("include")));
        }
    }

    #[test]
    fn the_default_toolkit_comes_first_and_then_the_newest() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["cuda-12.10", "cuda-13.0", "cuda-12.4", "cuda-samples", "bin"] {
            std::fs::create_dir(folder.path().join(name)).unwrap();
        }
        let expected = ["cuda", "cuda-13.0", "cuda-12.10", "cuda-12.4"];
        assert_eq!(installed_in(folder.path()), expected.map(|name| folder.path().join(name)));
    }
}
