//! Opening a plug-in's file, and saying what is wrong with one that cannot be used.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

use super::call::{Call, Context};
use super::{abi, cuda, host};
use crate::error::{Error, Result};
use crate::module::ModuleType;

/// It is never unloaded: threads and destructors of its own may outlive any job.
#[derive(Clone, Copy)]
pub(super) struct Library(&'static abi::Plugin);

impl PartialEq for Library {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Library {
    pub fn open(path: &Path) -> Result<Self> {
        check_file(path)?;
        // The loader would search its own folders for a bare name.
        let path = std::path::absolute(path)?;
        // SAFETY: this runs the library's initializers, and the user has asked for its code to be run.
        let open = || Ok(unsafe { unix::Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) }?);
        let library = cuda::direct(None, open).map_err(|error| explain(&error, &path))?;
        let library = std::mem::ManuallyDrop::new(library);
        // SAFETY: a function of this name has this type in every version of the interface.
        let entry =
            unsafe { library.get::<extern "C" fn() -> Option<&'static u32>>("beamfence_plugin") };
        let Some(version) = cuda::direct(None, || Ok(entry.ok().and_then(|entry| entry())))? else {
            crate::bail!(
                "it is no plug-in: none of its sources has `BEAMFENCE_PLUGIN`, or that is not exported"
            )
        };
        let (ours, release) = (abi::INTERFACE, env!("CARGO_PKG_VERSION"));
        crate::ensure!(
            *version == ours,
            "it was built for version {version} of the plug-in interface, and beamfence {release} \
             has version {ours}; build it again with this release's headers"
        );
        let address = std::ptr::from_ref(version).expose_provenance();
        // SAFETY: in this version the number is the first member of a `bf_plugin`, which is static.
        let plugin = unsafe { &*std::ptr::with_exposed_provenance::<abi::Plugin>(address) };
        crate::ensure!(
            plugin.host_size <= size_of::<host::Host>(),
            "it was built with the headers of a later release than beamfence {release}; update \
             beamfence, or build it again with this release's headers"
        );
        Ok(Self(plugin))
    }

    pub fn types(self) -> Result<Vec<ModuleType>> {
        let (mut types, table) = (Vec::new(), std::ptr::from_ref(host::table()).cast());
        // SAFETY: the table lasts as long as the process, and is as long as the plug-in needs.
        Call::direct(None, Context::Listing(&mut types), |call| unsafe {
            (self.0.load)(table, call)
        })?;
        Ok(types)
    }
}

/// The loader waits for ever at a pipe, and crashes on a file that is cut short.
fn check_file(path: &Path) -> Result {
    let about = path.metadata().map_err(|why| Error::new(format_args!("cannot read it: {why}")))?;
    crate::ensure!(about.is_file(), "it is not a file");
    let mut header = [0; 64];
    let is_whole = File::open(path)?.read_exact(&mut header).is_ok();
    crate::ensure!(
        is_whole && header.starts_with(b"\x7fELF\x02"),
        "it is not a 64-bit shared library; name the `.so` file that the plug-in's build makes"
    );
    // The table of sections comes last in the file.
    let start: u64 = bytemuck::pod_read_unaligned(&header[40..48]);
    let [width, count]: [u16; 2] = bytemuck::pod_read_unaligned(&header[58..62]);
    let end = start.saturating_add(u64::from(width) * u64::from(count));
    crate::ensure!(end <= about.len(), "it is cut short, at {} of {end} bytes", about.len());
    Ok(())
}

fn explain(error: &Error, path: &Path) -> Error {
    let message = error.to_string();
    let cause = message.strip_prefix("dlopen failed: ").unwrap_or(&message);
    let cause = cause.strip_prefix(&format!("{}: ", path.display())).unwrap_or(cause);
    let advice = if cause.contains("undefined symbol") {
        "; link it with the source or the library that defines this (`c++filt` spells the name out)"
    } else if cause.contains("cannot open shared object") {
        "; add that library's folder to LD_LIBRARY_PATH, or to the plug-in's run path"
    } else {
        ""
    };
    Error::new(format_args!("it cannot be loaded: {cause}{advice}"))
}
