//! Bad files.

use beamfence_correction::CorrectionSet;

use crate::{binning, build, category, file, formula};

#[track_caller]
fn assert_refused(text: String, name: &str, part: &str) {
    let built = CorrectionSet::parse(text).and_then(|set| set.build(name, &["up"]));
    let error = built.unwrap_err().to_string();
    assert!(error.contains(part), "{error}");
}

#[test]
fn an_error_names_the_correction_and_the_place() {
    let data = category("n", &[("1", &binning("[1.0, 3.0,\n 2.0]", "1, 2", "clamp"))]);
    assert_eq!(
        build(&data, "").unwrap_err().to_string(),
        "correction `sf`: edges must rise, but 2 follows 3, \
         at corrections[0].data.content[0].value.edges[2] (line 5, column 2)"
    );
}

#[test]
fn bad_files() {
    let good = file("1.0");
    let twice =
        good.replace("}]}", r#"}, {"name": "sf", "inputs": [], "output": {"type": "real"}}]}"#);
    for (text, part) in [
        (String::new(), "not JSON: expected a value, at line 1, column 1, where the file ends"),
        ("pt,sf\n1,2".into(), "not JSON"),
        (format!("{good}{good}"), "expected the end"),
        (good.replace("1.0}", "1.0,}"), "expected a key in double quotes, at line 4, column 13"),
        (good.replace("\"sf\"", r#""\ud83d""#), "valid escapes"),
        ("[]".into(), "no `schema_version`"),
        (good.replace("n\": 2", "n\": 1"), "this is schema 1"),
        ("[".repeat(1_000_000), "nested more than 200 deep, at line 1, column 201"),
        (twice, "two corrections are called `sf`"),
        (good.replace("\"n\"", "\"pt\""), "two inputs are called `pt`"),
        (good.replace("\"int\"", "\"long\""), "`long` is none of `real`, `int`, `string`"),
        (good.replace("\"sf\"", r#""s\u001bf""#), r"no correction `sf`, only `s\u{1b}f`"),
    ] {
        assert_refused(text, "sf", part);
    }
}

#[test]
fn bad_nodes() {
    let uniform = |n: &str, high: &str| format!(r#"{{"n": {n}, "low": 0, "high": {high}}}"#);
    let grid = |edges: &str| {
        format!(
            r#"{{"nodetype": "multibinning", "inputs": ["pt", "n"], "edges": [{edges}], "content": [], "flow": 1}}"#
        )
    };
    let huge = uniform("4294967296", "1");
    for (data, part) in [
        ("1e999".into(), "too large"),
        ("\"1\"".into(), "expected a number"),
        (r#"{"nodetype": "spline"}"#.into(), "`spline` is none of `binning`"),
        (binning("[1]", "", "clamp"), "at least two edges"),
        (binning("[NaN, 1]", "1", "clamp"), "NaN"),
        (binning("[1, 1]", "1", "clamp"), "must rise"),
        (binning("[0, 1, 2]", "1", "clamp"), "2 bins have 1 entries"),
        (binning("[0, 1]", "1", "clip"), "`clip` is none of"),
        (binning("[0, 1]", "1", "clamp").replace("pt", "eta"), "`eta` is none of the inputs `pt`"),
        (binning("[0, 1]", "1", "clamp").replace("pt", "shift"), "`shift`, text, cannot be used"),
        (binning(&uniform("0", "1"), "", "clamp"), "at least 1"),
        (binning(&uniform("1", "0"), "1", "clamp"), "must rise"),
        (grid(&format!("{huge}, {huge}")), "bins have 0 entries"),
        (grid("[0, 1]"), "2 inputs have 1 sets of edges"),
        (category("n", &[("1", "1"), ("1", "2")]), "`1` is there twice"),
        (category("n", &[("1.5", "1")]), "expected a whole number"),
        (category("pt", &[]), "cannot be used"),
        (category("shift", &[("\"up\"", "1"), ("\"down\"", "{}")]), "`nodetype` is missing"),
        (formula("x + y"), "at character 5 of the formula, `y`: this is beyond the 1 `variables`"),
        (formula("[0] * x"), "uses [0], but there are 0 parameters"),
        (formula("TMath::Log(x)"), "`TMath` is no variable or function"),
        (formula("pow(x)"), "expected `,`"),
        (formula("2 x"), "expected an operator"),
        (formula("1.2.3"), "expected a number"),
        (formula(&"(".repeat(100_000)), "nested more than 200 deep"),
        (formula(&"x^".repeat(100_000)), "nested more than 200 deep"),
        (formula("x").replace("TFormula", "numexpr"), "`numexpr` is none of"),
        (r#"{"nodetype": "formularef", "index": 0}"#.into(), "have no index 0"),
    ] {
        assert_refused(file(&data), "sf", part);
    }
}

#[test]
fn bad_compounds() {
    let with = |stack: &str, inputs: &str| {
        let compound = format!(
            r#"], "compound_corrections": [{{"name": "all", "stack": [{stack}],
            "inputs": [{inputs} {{"name": "shift", "type": "string"}}], "output": {{"type": "real"}},
            "inputs_update": ["n"], "input_op": "*", "output_op": "*"}}]}}"#
        );
        file("1.0").replace("]}", &compound)
    };
    let inputs = r#"{"name": "n", "type": "int"}, {"name": "pt", "type": "real"},"#;
    assert_refused(with("\"all\"", inputs), "all", "there is no correction `all`");
    assert_refused(with("\"sf\"", ""), "all", "lacks the input `pt` (number), which `sf` takes");
    assert_refused(with("\"sf\"", inputs), "all", "`n`, whole number, cannot be used");
    assert_refused(with(&["\"sf\""; 101].join(","), inputs), "all", "more than 100");
    assert_refused(with("", inputs).replace("all", "sf"), "sf", "is both");
}

#[test]
fn no_cut_or_changed_byte_causes_a_panic() {
    let bins = binning(r#"[0.5e1, "inf"]"#, &formula("max(-x[0],2.5e-1)^2"), "wrap");
    let good = file(&category("shift", &[(r#""\u0075p""#, &bins)]));
    let builds = |text| CorrectionSet::parse(text).and_then(|set| set.build("sf", &["up"])).is_ok();
    assert!(builds(good.clone()));
    for at in 0..good.len() {
        assert!(!builds(good[..at].to_owned()));
        for other in ["", "\"", "\\", "é", "[", "}", "-", "e", "9", "\n"] {
            builds(format!("{}{other}{}", &good[..at], &good[at + 1..]));
        }
    }
}
