//! What a row gives where the package has no defined result, and what its failures say.

use beamfence_correction::{Correction, CorrectionSet};

use crate::{binning, build, category, file, formula};

fn at(correction: &Correction, pt: f64, n: i64) -> Result<f64, String> {
    let mut result = [0.0];
    let outcome = correction.evaluate(&[&[pt], &[n as f64]], &mut result);
    outcome.map(|()| result[0]).map_err(|error| error.to_string())
}

#[test]
fn a_failure_names_the_correction_the_input_and_the_value() {
    let bins = build(&binning("[20, 50]", "1", "error"), "").unwrap();
    let outside = "correction `sf`: `pt` is 50.0, outside its bins from 20 to below 50";
    assert_eq!(at(&bins, 50.0, 0).unwrap_err(), outside);
    let keys = build(&category("n", &[("5", "1"), ("0", "2")]), "").unwrap();
    assert_eq!(
        at(&keys, 0.0, 4).unwrap_err(),
        "correction `sf`: `n` has no key `4`; it has `0`, `5`"
    );
}

#[test]
fn a_whole_number_is_not_rounded() {
    let constant = build("1", "").unwrap();
    for n in [0.5, f64::NAN, f64::INFINITY, -(2.0_f64.powi(53))] {
        let error = constant.evaluate(&[&[0.5; 2], &[1.0, n]], &mut [0.0; 2]).unwrap_err();
        assert!(error.to_string().contains(&format!("`n` is {n:?}, but must be a whole number")));
    }
}

#[test]
fn a_text_that_some_bins_lack_fails_only_their_rows() {
    let (light, heavy) = (("\"up\"", "1.1"), ("\"up_b\"", "1.2"));
    let (light, heavy) = (category("shift", &[light]), category("shift", &[light, heavy]));
    let data = category("n", &[("0", &light), ("5", &heavy)]);
    let up_b = build(&data, "up_b").unwrap();
    assert_eq!(at(&up_b, 0.0, 5), Ok(1.2));
    assert!(at(&up_b, 0.0, 0).unwrap_err().ends_with("`shift` has no key `up_b`; it has `up`"));
    let nowhere = "correction `sf`: `shift` has no key `Up`; it has `up`, `up_b`";
    assert_eq!(build(&data, "Up").unwrap_err().to_string(), nowhere);
}

/// The package reads outside its bins here.
#[test]
fn uniform_bins_take_nan_and_rounding_as_listed_ones_do() {
    for edges in [r#"{"n": 2, "low": -4.0, "high": 1.0}"#, "[-4.0, -1.5, 1.0]"] {
        let with = |flow, pt| at(&build(&binning(edges, "1, 2", flow), "").unwrap(), pt, 0);
        assert_eq!(with("clamp", f64::NAN), Ok(2.0));
        assert_eq!(with("error", 1.0_f64.next_down()), Ok(2.0));
        assert_eq!(with("wrap", (-4.0_f64).next_down()), Ok(2.0));
        for (flow, pt) in [("error", f64::NAN), ("wrap", f64::NAN), ("wrap", f64::INFINITY)] {
            assert!(with(flow, pt).unwrap_err().contains("outside its bins"));
        }
    }
}

#[test]
fn a_long_formula_needs_no_stack() {
    let sum = build(&formula(&vec!["x"; 100_000].join("+")), "").unwrap();
    assert_eq!(at(&sum, 2.0, 0), Ok(200_000.0));
}

#[test]
fn a_file_may_have_a_byte_order_mark_crlf_escapes_and_infinity() {
    let text = file(&binning("[-Infinity, 0, Infinity]", "1, 2", "error"));
    let text = text.replace('\n', "\r\n").replace("\"sf\"", r#""\u00b5\ud83d\ude00\/\"""#);
    let set = CorrectionSet::parse(format!("\u{feff}{text}")).unwrap();
    assert_eq!(at(&set.build("µ😀/\"", &[""]).unwrap(), 1e300, 0), Ok(2.0));
}

#[test]
fn a_default_takes_any_text() {
    let data = category("shift", &[("\"up\"", "1.1")]).replace("]}", r#"], "default": 3}"#);
    assert_eq!(at(&build(&data, "other").unwrap(), 0.0, 0), Ok(3.0));
}
