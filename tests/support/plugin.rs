//! Building plug-ins with the host's C++ compiler, or `CXX`.

use std::path::{Path, PathBuf};
use std::process::Command;

pub fn headers() -> PathBuf {
    super::root().join("framework/src/plugin/include")
}

/// Whether it is built. If there is no compiler, says that the test is skipped.
#[must_use]
pub fn build(source: &Path, headers: &Path, library: &Path, options: &[&str]) -> bool {
    std::fs::create_dir_all(library.parent().unwrap()).unwrap();
    let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
    compiler.args(["-std=c++17", "-shared", "-fPIC", "-pthread", "-I"]).arg(headers);
    compiler.arg(super::root().join("tests/support/no_cuda.cc"));
    let Ok(output) = compiler.arg(source).arg("-o").arg(library).args(options).output() else {
        super::skip("a C++ compiler");
        return false;
    };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    true
}
