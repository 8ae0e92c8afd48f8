//! What is refused, and how that reads.

use beamfence_expression::{Context, Expression, MAX_DEPTH, MAX_LENGTH};

use crate::tables::{EACH_JET, evaluate, event};

/// Each line has a text, the part of it that is marked, and a part of the message.
#[track_caller]
fn refused(context: Context, lines: &str) {
    for line in lines.lines() {
        let [text, marked, message] = line.trim().split(" ⇒ ").collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let error = evaluate(event(), text, context).expect_err(text);
        assert!(error.message().contains(message) && &text[error.span()] == marked, "{error}");
    }
}

#[test]
fn slips_of_syntax_get_advice() {
    refused(
        EACH_JET,
        "pt = 20 ⇒ = ⇒ write `==`
        pt => 20 ⇒ => ⇒ write `>=`
        pt ≥ 20 ⇒ ≥ ⇒ write `>=`
        eta > −1 ⇒ − ⇒ typographic character; write `-`
        sf(pt, “up”) ⇒ “ ⇒ write `\"`
        sf(pt, 'up) ⇒ ' ⇒ never closed
        pt > 20GeV ⇒ 20GeV ⇒ not a number
        pt > 20 GeV ⇒ GeV ⇒ expected an operator
        pt > ⇒  ⇒ expected a value, but the expression ends
        abs(eta < 2 ⇒ ( ⇒ has no `)`
        eta) < 2 ⇒ ) ⇒ closes nothing
        good ? 1 ⇒ ? ⇒ has no `:`
        |eta| < 2 ⇒ | ⇒ `abs(x)`
        source:Jet.pt ⇒ : ⇒ backticks
        jetId & 010 ⇒ 010 ⇒ octal
        18446744073709551616 ⇒ 18446744073709551616 ⇒ more than 64 bits
        jetId & 2 == 2 ⇒ & ⇒ needs brackets
        nJet > 2 & nMuon > 1 ⇒ & ⇒ write `&&`
        1 < pt > 2 ⇒ > ⇒ must rise or fall
        jetId == 1 == 1 ⇒ == ⇒ must rise or fall",
    );
}

#[test]
fn names_and_types_are_checked_at_load() {
    refused(
        EACH_JET,
        "ptt > 20 ⇒ ptt ⇒ did you mean `pt`?
        jet.jetID ⇒ jetID ⇒ `jet` has no column `jetID`; did you mean `jetId`?
        sum(Muons.pt) ⇒ Muons ⇒ did you mean `Muon`?
        MET_ptt ⇒ MET_ptt ⇒ `MET` has no column `ptt`; did you mean `pt`?
        met_pt ⇒ met_pt ⇒ did you mean `MET_pt`?
        genweight ⇒ genweight ⇒ did you mean `genWeight`?
        count(Muon[jetIdx > 0]) ⇒ jetIdx ⇒ did you mean `Muon.jetIdx`?
        Muon[0].mass ⇒ mass ⇒ has no column `mass`
        sqr(pt) ⇒ sqr ⇒ did you mean `sqrt`?
        sqrt(pt, 2) ⇒ sqrt(pt, 2) ⇒ takes one argument
        sum(Jet.pt, good) ⇒ sum(Jet.pt, good) ⇒ to choose rows
        sf(pt) ⇒ sf(pt) ⇒ takes a number and a variation
        count(Jet.jetId) ⇒ Jet.jetId ⇒ expected a condition
        pt && good ⇒ pt ⇒ expected a condition, not a number
        !pt > 3 ⇒ pt ⇒ expected a condition
        good & jetId ⇒ & ⇒ not one of each
        pt == 'up' ⇒ 'up' ⇒ not a text
        jet > 3 ⇒ jet ⇒ not a row
        jet + jet ⇒ jet + jet ⇒ not a four-vector
        mass(jet, pt) ⇒ pt ⇒ expected a row or a four-vector
        mass(jet, MET) ⇒ MET ⇒ has no `eta`
        pt(jet, HLT) ⇒ HLT ⇒ is no four-vector
        DeltaR(eta, 0, phi, 0) ⇒ DeltaR ⇒ orders its numbers differently
        DeltaPhi(phi, 0) ⇒ DeltaPhi ⇒ two signs
        jetId & 1.5 ⇒ 1.5 ⇒ expected a whole number
        test_bit(jetId, 64) ⇒ 64 ⇒ from 0 to 63
        Jet[-1].pt ⇒ -1 ⇒ the last row is
        Jet[0.5].pt ⇒ 0.5 ⇒ a whole number",
    );
    let error = Expression::condition("pt", EACH_JET, &mut event()).unwrap_err();
    assert!(error.message().starts_with("expected a condition"));
}

#[test]
fn the_table_of_an_aggregate_is_never_guessed() {
    refused(
        EACH_JET,
        "Muon.pt > 20 ⇒ Muon ⇒ is a list
        sum(pt) ⇒ pt ⇒ needs a list
        sum(pt * genWeight) ⇒ pt * genWeight ⇒ needs a list
        sum(Muon.pt * Tau.pt) ⇒ Tau.pt ⇒ `Muon.pt` and `Tau.pt` are of two
        count(Jet.pt > particle.px) ⇒ particle.px ⇒ write `this`
        count(Muon[pt > 30]) ⇒ pt > 30 ⇒ the same for every row
        sum(Jet.pt[Jet.good] * Jet.eta[Jet.pt > 1]) ⇒ Jet.pt > 1 ⇒ one condition
        Jet.pt[Jet.pt > 30] ⇒ Jet.pt > 30 ⇒ the rows of an aggregate
        Jet.pt[Jet.pt > 30][0] ⇒ Jet.pt[Jet.pt > 30] ⇒ select them with a module
        sum(Jet.pt * sum(Jet.pt * sum(Jet.pt * sum(Jet.pt * sum(Tau.pt))))) ⇒ sum(Tau.pt) ⇒ at most 4",
    );
}

#[test]
fn an_event_fails_rather_than_give_a_wrong_number() {
    refused(
        EACH_JET,
        "leptons.pt ⇒ leptons ⇒ `leptons` has 2 rows in this event
        1 + sf(pt, 'up') ⇒ sf(pt, 'up') ⇒ 10 is below the first bin
        Jet[nJet / 2].pt ⇒ nJet / 2 ⇒ not 1.5
        eta & 1 ⇒ eta ⇒ not 0.5
        floor(event / 10) % 2 ⇒ event ⇒ would be rounded
        event + 2 ⇒ event + 2 ⇒ write `double(...)`
        abs(bits) == 1 ⇒ bits ⇒ would be rounded
        max(Jet.bits) == 1 ⇒ Jet.bits ⇒ would be rounded
        1 << jetId * 20 ⇒ jetId * 20 ⇒ this is 120",
    );
}

#[test]
fn the_caret_is_under_the_place() {
    let shown = |text: &str| {
        let error = evaluate(event(), text, EACH_JET).unwrap_err().to_string();
        error.split_once('\n').unwrap().1.to_string()
    };
    assert_eq!(shown("pt > 1 &&\r\n\tabs(etta) < 2\r\n&& good"), "   abs(etta) < 2\n       ^^^^");
    assert_eq!(shown("sf(pt, 'é中') = 1"), "  sf(pt, 'é中') = 1\n                ^");
    assert_eq!(shown("pt >\n"), "  pt >\n      ^");
    assert_eq!(shown("1 + \u{1b}[2J"), "  1 + \\u{1b}[2J\n      ^^^^^^");
    let long = shown(&format!("{0} + ptt + {0}", ["pt"; 500].join(" + ")));
    let (line, carets) = long.split_once('\n').unwrap();
    assert!(line.len() < 160 && line.find("ptt") == carets.find("^^^"), "{long}");
    let error = evaluate(event(), "`a\u{1b}\u{202e}`", EACH_JET).unwrap_err();
    assert!(error.to_string().chars().all(|shown| shown == '\n' || (' '..='~').contains(&shown)));
}

/// Up to the limit it works on a small stack, and beyond it is refused.
#[test]
fn no_nesting_overflows_the_stack() {
    let nestings = [
        ("(", "pt", ")", 1),
        ("-", "pt", "", 1),
        ("+", "pt", "", 1),
        ("!", "good", "", 1),
        ("sqrt(", "pt", ")", 1),
        ("1 ^ ", "pt", "", 1),
        ("good ? 1 : ", "pt", "", 1),
        ("good && (", "good", ")", 2),
        ("default(score, ", "pt", ")", 1),
        ("Jet.jetId[", "0", "]", 1),
        ("", "jet", ".p4", 1),
        ("(", "jetId", " * 1 + 1 >> 1 & 1 | 1)", 5),
    ];
    let check = move || {
        for (opening, core, closing, levels) in nestings {
            let nested =
                |depth| format!("{}{core}{}", opening.repeat(depth), closing.repeat(depth));
            for depth in [MAX_DEPTH / levels - 3, MAX_DEPTH, 2000] {
                let result = evaluate(event(), &nested(depth), EACH_JET);
                let is_too_deep =
                    result.is_err_and(|error| error.message().contains("levels deep"));
                assert_eq!(is_too_deep, depth >= MAX_DEPTH, "{}", nested(2));
            }
        }
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn size_is_limited() {
    let message = |text: &str| evaluate(event(), text, EACH_JET).unwrap_err().message().to_string();
    assert!(message(&"1".repeat(MAX_LENGTH + 1)).contains("can have 65536 bytes"));
    assert!(message(" \n").contains("empty"));
    let doubling = format!("{}0{}", "deltaR(jet, Jet[".repeat(40), "])".repeat(40));
    assert!(message(&doubling).contains("operations"));
    let large = format!("{}0{} > 0", "deltaR(jet, Jet[".repeat(10), "])".repeat(10));
    assert!(message(&[&*large; 300].join(" && ")).contains("operations"));
}
