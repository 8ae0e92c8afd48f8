//! Seeded property tests.

use beamfence_expression::{Bare, Context, Entries, Evaluator, Expression};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::generate::{BOUND, Generator, text};
use crate::plain::{Entry, Tree};
use crate::tables::{EACH_JET, Tables, Values, evaluate, event};

/// The same cases each time. `PROPTEST_CASES` asks for more.
fn seeded(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |asked| asked.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Each event, each row or each pair of rows: the event, and the rows.
fn entries(tables: &Tables, bound: usize) -> Vec<(u32, [u32; 2])> {
    let mut entries = Vec::new();
    for (event, rows) in (0..).zip(&tables.tables[0].rows) {
        match bound {
            0 => entries.push((event, [0, 0])),
            1 => entries.extend(rows.clone().map(|a| (event, [a, 0]))),
            _ => entries
                .extend(rows.clone().flat_map(|a| (a + 1..rows.end).map(move |b| (event, [a, b])))),
        }
    }
    entries
}

/// The bits of each value, with one NaN for all, or `None` if any entry fails.
fn bits(values: impl IntoIterator<Item = Option<f64>>) -> Option<Vec<u64>> {
    let bits = |value: f64| if value.is_nan() { u64::MAX } else { value.to_bits() };
    values.into_iter().map(|value| value.map(bits)).collect()
}

/// Gives the plain evaluator each row's momentum as `x`, `y` and `z`. Its own sines could differ in
/// the last bit, and all that follows is compared exactly.
fn add_momenta(tables: &mut Tables) {
    let mut whole = tables.clone();
    for (at, table) in tables.tables.iter_mut().enumerate() {
        let end = table.rows.iter().map(|rows| rows.end).max().unwrap();
        whole.tables[at].rows = std::iter::once(0..end).collect();
        let context = Context { rows: &[("", at)], bare: Bare::Row(0) };
        let values = |text| evaluate(whole.clone(), text, context).unwrap();
        for (name, text, formula) in [
            ("x", "px", "pt * cos(phi)"),
            ("y", "py", "pt * sin(phi)"),
            ("z", "pz", "pt * sinh(eta)"),
        ] {
            for (found, expected) in values(text).into_iter().zip(values(formula)) {
                let is_near = found == expected || (found / expected - 1.0).abs() < 1e-15;
                assert!(is_near || found.is_nan() && expected.is_nan(), "{found}, not {expected}");
            }
            table.columns.push((name, Values::F64(values(text))));
        }
    }
}

/// Several expressions share the evaluator and each batch, as a module's do.
fn compare(mut generator: Generator) {
    let count = [1, 1, 3, 5, 10, 20, 20, 150][generator.below(8)];
    let mut tables = generator.events(count);
    add_momenta(&mut tables);
    let context = Context { rows: &BOUND[..generator.bound], bare: Bare::None };
    let trees = [generator.number(2), generator.condition(4), generator.number(4)];
    let compile = |tree: &Tree| Expression::compile(&text(tree), context, &mut tables);
    let expressions = trees
        .each_ref()
        .map(compile)
        .map(|result| result.unwrap_or_else(|error| panic!("{error}")));

    let mut evaluator = Evaluator::default();
    let mut check = |given: &Tables, entries: &[(u32, [u32; 2])]| {
        let events = Vec::from_iter(entries.iter().map(|entry| entry.0));
        let rows = [0, 1].map(|slot| Vec::from_iter(entries.iter().map(|entry| entry.1[slot])));
        let list =
            Entries { events: &events, rows: &[&rows[0][..], &rows[1]][..context.rows.len()] };
        let mut batch = evaluator.begin(given);
        for (tree, expression) in trees.iter().zip(&expressions) {
            let expected = entries.iter().map(|&(event, bound)| {
                Entry { tables: given, event: event as usize, bound, iterated: [0; 3] }.value(tree)
            });
            let (mut numbers, mut conditions) = (Vec::new(), Vec::new());
            let found = batch.numbers(expression, list, &mut numbers).ok();
            let found = found.and_then(|()| bits(numbers.iter().copied().map(Some)));
            assert!(found == bits(expected), "{}", expression.text());
            if found.is_some() && expression.is_condition() {
                batch.conditions(expression, list, &mut conditions).unwrap();
                assert!(conditions.into_iter().eq(numbers.iter().map(|&number| number == 1.0)));
            }
        }
    };
    let mut all = entries(&tables, generator.bound);
    check(&tables, &all);
    all.reverse();
    check(&tables, &all[..all.len().min(50)]);
    for event in 0..count.min(5) {
        let mut alone = tables.clone();
        alone.tables.iter_mut().for_each(|table| table.rows = vec![table.rows[event].clone()]);
        alone.event_numbers = vec![tables.event_numbers[event]];
        check(&alone, &entries(&alone, generator.bound));
    }
}

const PIECES: &str = "( ) ( ) [ ] , . . ? : + - * / % ^ & | ~ ! << >> < <= == != && || not ` ' \" :: $ é \n \
    0 1 2.5 1e308 0x 63 18446744073709551615 pt eta good bits jetId jet this Jet Jet Muon Tau MET absent leptons \
    particle clustered PSWeight nJet Jet_pt event p4 sum( count( any( max( argmin( mass( eta( deltaR( mt( \
    abs( default( index( test_bit( sf( 'up' .at( .size() .pt .bits [0]";

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn random_expressions_equal_the_plain_evaluator(random in Just(()).prop_perturb(|(), random| random), bound in 0..3usize) {
        compare(Generator { random, bound, around: Vec::new(), loops: Vec::new() });
    }
}

proptest! {
    #![proptest_config(seeded(10_000))]

    #[test]
    fn no_text_panics(
        pieces in prop::collection::vec(prop::sample::select(Vec::from_iter(PIECES.split(' '))), 0..9),
        noise in prop::option::weighted(0.1, any::<char>()),
        gap in prop::sample::select(&["", " "][..]),
    ) {
        let mut text = pieces.join(gap);
        text.extend(noise);
        text += &")".repeat(text.matches('(').count().saturating_sub(text.matches(')').count()));
        if let Err(error) = evaluate(event(), &text, EACH_JET) {
            prop_assert!(text.get(error.span()).is_some());
            prop_assert_eq!(error.to_string().lines().count(), 3);
        }
    }
}
