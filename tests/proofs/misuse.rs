//! Each marked line of a file in cases/ fails to compile with the marked error, and no other does.
//!
//! Codes and lines are compared, and not trybuild's snapshots, whose words change with the compiler.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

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

#[test]
fn misuses_do_not_compile() {
    // SAFETY: this binary has one test, so no other thread reads the environment.
    unsafe { std::env::set_var("TRYBUILD", "overwrite") };
    let folder = tempfile::tempdir().unwrap();
    let cases = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("cases")).unwrap();
    let copy = |case: fs::DirEntry| {
        let copy = folder.path().join(case.file_name());
        fs::copy(case.path(), &copy).map(|_| copy)
    };
    let copies: Vec<_> = cases.map(|case| case.and_then(copy).unwrap()).collect();
    let builder = trybuild::TestCases::new();
    copies.iter().for_each(|copy| builder.compile_fail(copy));
    drop(builder);

    assert!(!copies.is_empty());
    for copy in copies {
        let [source, output] =
            ["rs", "stderr"].map(|it| fs::read_to_string(copy.with_extension(it)).unwrap());
        assert_eq!(reported(&output), marked(&source), "{output}");
    }
}
