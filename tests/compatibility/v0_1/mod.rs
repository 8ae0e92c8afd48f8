mod api;
mod files;
mod modules;

fn folder() -> std::path::PathBuf {
    crate::support::root().join("tests/compatibility/v0_1")
}
