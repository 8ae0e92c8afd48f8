//! Each spelling, and each stated result.

use std::f64::consts::{PI, TAU};

use beamfence_expression::*;

use crate::tables::{EACH_JET, JET, Table, Tables, Values, evaluate, event};

const NAN: f64 = f64::NAN;

#[track_caller]
fn gives(text: &str, context: Context, expected: &[f64]) {
    let found = evaluate(event(), text, context).unwrap_or_else(|error| panic!("{error}"));
    let agree =
        |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan() || (a / b - 1.0).abs() < 1e-13;
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(agree),
        "{text}: {found:?}, not {expected:?}"
    );
}

#[track_caller]
fn give(cases: &[(&str, f64)]) {
    for (text, expected) in cases {
        gives(text, Context::default(), &[*expected]);
    }
}

/// Each line is a condition.
#[track_caller]
fn hold(lines: &str) {
    for line in lines.lines() {
        gives(&format!("{line} ? 1 : 0"), Context::default(), &[1.0]);
    }
}

#[test]
fn operators_bind_as_stated() {
    hold(
        "1 + 2 * 3 == 7 && 10 - 3 - 2 == 5 && 1 / 2 == 0.5 && 24 / 4 * 2 == 12
        -2^2 == -4 && 2**3**2 == 512 && 2^-1 == .5 && 2 * 3^2 == 18 && +1 - -1 == 2
        -7 % 3 == -1 && 7.5 % 2 == 1.5 && fmod(7, -3) == 1
        1 << 2 + 1 == 8 && (6 & 3 | 8) == 10 && 0xFF >> 4 == 0b1111 && (~5 & 7) == 2 && 1ULL << 3u == 8
        10 < MET.pt <= 25 < 30 && !(10 < MET.pt < 25) && 30 > MET.pt >= 25
        true || false && false
        not MET.pt > 30 and not false or false
        (MET.pt > 1) & ~(MET.pt > 30) | false
        (false ? 1 : true ? 2 : 3) == 2 && 3 * (MET.pt > 1) == 3
        1.5f == 1.5 && 1.f == 1 && 1e-3 == 0.001 && 0.1f != 0.1",
    );
    give(&[("\u{feff}1 +\r\n\t2\u{a0}* 3\n", 7.0)]);
}

#[test]
fn functions_have_their_usual_names() {
    give(&[
        ("std::abs(-2) + TMath::Abs(-3) + fabs(-4)", 9.0),
        ("TMath::Pi() + pi + M_PI + pi()", 4.0 * PI),
        ("log(TMath::E()) + log10(1000) + TMath::Power(2, 3) + hypot(3, 4)", 17.0),
        ("TMath::ATan2(1, -1)", 0.75 * PI),
        ("floor(-1.5) + 10 * ceil(1.2) + 100 * round(2.5) + 1000 * int(-1.7)", -682.0),
        ("min(3, MET.pt, 2) + max(1, MET.pt, 2) + clamp(MET.pt, 0, 10)", 37.0),
        ("sign(-3) + 10 * sign(0) + TMath::Sign(100, -1)", -101.0),
        ("erf(0.5)", 0.520_499_877_813_046_5),
        ("isnan(0 / 0) + isinf(1 / 0) + isfinite(1) + isfinite(nan)", 3.0),
        ("sf(MET.pt, 'up') + sf(20, \"nominal\")", 70.0),
    ]);
}

#[test]
fn names_have_the_spellings_of_cmssw_and_nanoaod() {
    hold(
        "MET.pt == 25 && MET_pt == 25 && MET.pt() == 25 && HLT.Iso_Mu24 && HLT_Iso_Mu24
        Muon_pt[1] == 20 && Muon.pt[1] == 20 && Muon[1].pt == 20 && Muon.at(1).pt() == 20
        Jet_good.size() == 3 && size(Jet.jetId) == 3 && count(Jet_pt) == 3
        nMuon == 2 && Muon.size() == 2 && Muon_pt.size() == 2 && genWeight == -2 && event.genWeight == -2
        run == 7 && lumi == 11 && luminosityBlock == 11
        PSWeight[0] == 1.5 && sum(PSWeight) == 1.5 && count(PSWeight) == 1
        Info_weights[0] == 2.5 && sum(Info_weights) == 2.5 && Length$(Info_weights) == 1
        Jet[2].`odd name` == 13 && index(Jet[2]) == 2 && particle.px == 3",
    );
    for text in
        ["pt", "pt()", "jet.pt", "this.pt", "Jet.pt", "Jet_pt", "Jet[index()].pt", "p4().Pt()"]
    {
        gives(text, EACH_JET, &[50.0, 40.0, 10.0]);
    }
    gives("sum(pt[good]) + pt[1]", Context { rows: &[], bare: Bare::Table(JET) }, &[100.0]);
}

#[test]
fn aggregates_go_over_one_table() {
    hold(
        "sum(Jet.pt) == 100 && Sum(Jet_pt > 20) == 2 && Sum$(Jet_pt) == 100 && mean(Muon.pt) == 25
        count(Jet) == 3 && count(Jet.pt > MET.pt) == 2 && count(Jet.good) == 2 && count(Jet.jetId & 4) == 1
        Any(Jet.pt > 45) && !All(Jet.pt > 45) && Min(Jet.pt) == 10 && ROOT::VecOps::Max(Jet.pt) == 50
        sum(Jet.pt[Jet.pt > 30]) == 90 && count(Jet[Jet.good]) == 2 && Jet_pt[Jet_jetId & 2].size() == 2
        sum(Jet.pt[Jet.good] * Jet.mass[Jet.good]) == 260 && mean(Jet.pt[Jet.good]) == 30
        argmin(Jet.eta) == 1 && Jet[argmax(Jet.eta[Jet.pt < 45])].pt == 10 && count(MET) == 1
        count(Jet.pt > mean(Jet.pt)) == 2 && count(Jet.good[Muon.jetIdx]) == 0
        sum(Jet.pt[!any(deltaR(Jet, leptons) < 0.4)]) == 50
        sum(!any(deltaR(Jet, leptons) < 0.4) ? Jet.pt : 0) == 50",
    );
    for text in ["any(deltaR(jet, leptons) < 0.4)", "any(deltaR(Jet, Muon) < 0.4)"] {
        gives(text, EACH_JET, &[1.0, 0.0, 0.0]);
    }
    gives("count(Jet.pt > pt)", EACH_JET, &[0.0, 1.0, 2.0]);
    gives("pt / sum(Jet.pt)", EACH_JET, &[0.5, 0.4, 0.1]);
}

#[test]
fn what_is_missing_has_one_result() {
    give(&[
        ("MET.pt / 0", f64::INFINITY),
        ("-MET.pt / 0", f64::NEG_INFINITY),
        ("count(Tau) / 0", NAN),
        ("MET.pt % 0", NAN),
        ("event % 0", NAN),
        ("min(nan, 1)", NAN),
        ("max(1, Tau[0].pt)", NAN),
        ("pow(Tau[0].pt, 0)", NAN),
        ("max(Jet.score)", NAN),
        ("min(Jet.score)", NAN),
        ("sum(Jet.score)", NAN),
        ("argmax(Jet.score)", NAN),
        ("max(Jet.score[!isnan(Jet.score)])", 3.0),
        ("sum(Tau.pt) + count(Tau) + any(Tau.good) + mass(sum(Tau))", 0.0),
        ("all(Tau.good)", 1.0),
        ("min(Tau.pt)", NAN),
        ("max(Tau.pt)", NAN),
        ("mean(Tau.pt)", NAN),
        ("Jet[3].pt", NAN),
        ("Jet[1e12].pt", NAN),
        ("Jet[Tau[0].jetId].pt", NAN),
        ("Jet[Muon[0].jetIdx].pt", 40.0),
        ("Jet[Muon[1].jetIdx].pt", NAN),
        ("Jet[3].good + 0", NAN),
        ("Jet[3].bits & 1", NAN),
        ("mass(Muon[0], Muon[2])", NAN),
        ("mass(Muon[2])", NAN),
        ("absent.x + 0", NAN),
        ("default(Jet[3].pt, -1) + default(Jet[0].pt, -1) + Jet.pt.at(7, 100)", 149.0),
    ]);
    hold(
        "!(Tau[0].pt < 1 || Tau[0].pt >= 1 || Tau[0].pt == 1 || Tau[0].pt != 1)
        !(Tau[0].bits == 1 || Tau[0].bits != 1 || test_bit(Tau[0].bits, 0) || Tau[0].bits & 1)
        !Tau[0].good && !(Tau[0].good == false) && default(Tau[0].good, true) && !absent.x",
    );
}

#[test]
fn a_float_column_is_widened() {
    hold("Jet[2].eta > 0.1 && Jet[2].eta <= 0.1f && Jet[2].eta == float(0.1)");
}

#[test]
fn integers_of_64_bits_are_exact() {
    hold(
        "event % 2 == 1 && event % 1000 == 977 && (event + 2) % 10 == 9 && event * 3 % 10 == 1
        event == 1152921504606846977 && event != 1152921504606846976 && event > 2^60 && event - 2^60 == 1
        test_bit(Jet[0].bits, 63) && test_bit(event, 0) && test_bit(event, 60) && !test_bit(event, 59) && event & 1
        Jet[0].bits == 0xFFFFFFFFFFFFFFFF && Jet[0].bits != -1 && Jet[1].bits >> 63 == 1
        -Jet[0].`odd name` == 9223372036854775807 && abs(Jet[1].`odd name`) == 13
        count(Jet.bits & 1) == 2 && (true ? event : 0) % 2 == 1 && default(Tau[0].bits, event) % 2 == 1
        (Jet[0].jetId * 4000000001 * 4000000001) % 10 == 6",
    );
    give(&[("double(event + 2)", 2f64.powi(60)), ("nJet * 1e18", 3e18)]);
}

#[test]
fn four_vectors_come_from_any_set_of_columns() {
    let (mt, pz) = (5.0, 5.0 * 0.5f64.sinh());
    // Of two massless particles, from their angles alone.
    let mass = (2.0 * 30.0 * 20.0 * (1.5f64.cosh() - 4f64.cos())).sqrt();
    for text in [
        "mass(Muon[0], Muon[1])",
        "(Muon[0] + Muon[1]).mass",
        "(Muon[0].p4() + Muon[1].p4()).M()",
        "mass(sum(Muon))",
    ] {
        give(&[(text, mass)]);
    }
    give(&[
        ("particle.pt + 100 * particle.p + 10000 * particle.mass", 841_305.0),
        ("eta(particle)", 5f64.ln()),
        ("rapidity(particle)", 0.5 * (97.0f64 / 73.0).ln()),
        ("phi(particle)", 4f64.atan2(3.0)),
        ("et(particle)", 85.0 * 5.0 / 13.0),
        ("theta(particle)", 5f64.atan2(12.0)),
        ("mass(particle, particle, particle, particle, particle)", 420.0),
        ("pt(particle + particle - particle)", 5.0),
        ("clustered.pz", pz),
        ("clustered.energy", mt * 0.5f64.cosh()),
        ("clustered.eta", (pz / 3.0).asinh()),
        ("mass(clustered, clustered)", 8.0),
        ("mass(Muon[0])", 0.0),
        ("px(MET, particle)", 28.0),
        ("mt(Muon[1], MET)", (1000.0 * (1.0 - 1f64.cos())).sqrt()),
        ("mt(20, 1, MET.pt, MET.phi) - mt(Muon[1], MET)", 0.0),
        ("deltaPhi(Jet[0], Muon[0])", 6.0 - TAU),
        ("deltaPhi(-3, 3)", TAU - 6.0),
        ("deltaPhi(100, 0)", 100.0 - 16.0 * TAU),
        ("deltaPhi(pi, 0)", -PI),
        ("deltaEta(Jet[1], Muon[1])", -3.0),
        ("Jet[1].DeltaR(Muon[1])", 3f64.hypot(0.75)),
        ("reco::deltaR(1, 0.5, 4, -1.5)", 13f64.sqrt()),
        ("deltaR2(Jet[1], 1, 1.25)", 5.0),
    ]);
}

#[test]
fn only_the_columns_that_are_needed_are_read() {
    for (text, columns) in [
        ("count(Jet)", ""),
        ("pt(sum(Jet))", "Jet.phi Jet.pt"),
        ("deltaR(Jet[0], Jet[1])", "Jet.eta Jet.phi"),
        ("eta(Jet[0], Jet[1])", "Jet.eta Jet.phi Jet.pt"),
    ] {
        let mut tables = event();
        Expression::compile(text, Context::default(), &mut tables).unwrap();
        assert_eq!(Vec::from_iter(tables.used).join(" "), columns);
    }
}

#[test]
fn a_guard_keeps_rows_from_what_would_fail() {
    gives("pt > 15 ? sf(pt, 'up') : 1", EACH_JET, &[100.0, 80.0, 1.0]);
    gives("pt > 15 && sf(pt, 'up') > 90", EACH_JET, &[1.0, 0.0, 0.0]);
    gives("pt < 15 || sf(pt, 'up') > 90", EACH_JET, &[1.0, 0.0, 1.0]);
    gives("default(score, sf(pt, 'up'))", EACH_JET, &[1.0, 80.0, 3.0]);
    give(&[
        ("sum(sf(Jet.pt, 'up')[Jet.pt > 15])", 180.0),
        ("count(leptons) == 1 && leptons.pt > 0", 0.0),
    ]);
}

#[test]
fn a_plain_name_is_recognized() {
    let plain = |text| Expression::compile(text, EACH_JET, &mut event()).unwrap().plain();
    assert_eq!(plain("(jet.jetId)"), Some(Plain::Column { row: 0, column: 4, of: Type::I32 }));
    assert_eq!(plain("good"), Some(Plain::Column { row: 0, column: 5, of: Type::Bool }));
    assert_eq!(plain("event"), Some(Plain::Id(Id::Event)));
    assert_eq!([plain("jetId + 0"), plain("Jet[0].pt"), plain("MET.pt")], [None; 3]);
}

#[test]
fn work_is_limited_only_where_rows_multiply() {
    let count = 200_000;
    let table = Table {
        name: "hits",
        length: Length::List,
        rows: std::iter::once(0..count).collect(),
        columns: vec![("x", Values::F64((0..count).map(f64::from).collect()))],
    };
    let tables = Tables { tables: vec![table], ..Tables::default() };
    let each = Context { rows: &[("", 0)], bare: Bare::Row(0) };
    let above = evaluate(tables.clone(), "x > mean(hits.x)", each).unwrap();
    assert_eq!(above.iter().sum::<f64>(), 100_000.0);
    let error = evaluate(tables, "count(hits.x > x)", each).unwrap_err();
    assert!(
        error
            .message()
            .contains("40000000000 combinations in one event, and the limit is 1000000000")
    );
}

#[test]
fn the_fuzzers_seed_is_valid() {
    evaluate(event(), include_str!("../../../../tests/fuzz/seeds/expression.txt"), EACH_JET)
        .unwrap();
}

#[test]
fn long_lists_are_not_deep() {
    let runs = Vec::from_iter((0..3000).rev().map(|run| format!("run == {run}")));
    give(&[(&runs.join(" || "), 1.0), (&["MET.pt"; 5000].join(" + "), 125_000.0)]);
    give(&[(&["run % 5"; 3000].join(" * "), 1.0)]);
}
