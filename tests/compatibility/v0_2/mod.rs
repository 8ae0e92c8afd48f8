#[allow(dead_code, unused)]
mod api;
mod files;
