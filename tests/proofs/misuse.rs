//! Each marked line of a file in cases/ fails to compile with the marked error, and no other does.
//!
//! Codes and lines are compared, and not the messages, whose words change with the compiler.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// Lines with their error codes. An error without a code counts as `error`.
type Errors = BTreeSet<(usize, String)>;

fn marked(source: &str) -> Errors {
    let mark = |(line, text): (usize, &str)| Some((line, text.split_once("//~ ")?.1.to_owned()));
    (1..).zip(source.lines()).filter_map(mark).collect()
}

fn reported(output: &str) -> Errors {
    let error = |(title, place): (&str, &str)| {
        let code =
            title.strip_prefix("error")?.strip_prefix('[').map_or("error", |rest| &rest[..5]);
        Some((place.rsplit(':').nth(1)?.parse().ok()?, code.to_owned()))
    };
    output.lines().zip(output.lines().skip(1)).filter_map(error).collect()
}

/// The framework as the workspace's tests have it, so that nothing is built a second time.
fn framework() -> PathBuf {
    let arguments = ["test", "--workspace", "--no-run", "--message-format=json"];
    let built = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let library = |message: Value| {
        let file = message["filenames"][0].as_str()?;
        (message["target"]["name"] == "beamfence" && file.ends_with(".rlib")).then(|| file.into())
    };
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter();
    messages.map(Result::unwrap).find_map(library).unwrap()
}

#[test]
fn misuses_do_not_compile() {
    let (framework, folder) = (framework(), tempfile::tempdir().unwrap());
    let cases = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("cases")).unwrap();
    let cases: Vec<_> = cases.map(|case| case.unwrap().path()).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc
            .arg(&case)
            .args(["--edition=2024", "--emit=metadata", "--out-dir"])
            .arg(folder.path());
        rustc.arg(format!("--extern=beamfence={}", framework.display()));
        let output = rustc.arg("-L").arg(framework.parent().unwrap()).output().unwrap();
        let output = String::from_utf8_lossy(&output.stderr);
        assert_eq!(reported(&output), marked(&fs::read_to_string(case).unwrap()), "{output}");
    }
}
