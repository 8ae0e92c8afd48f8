//! Tables in memory, as a scope and as an input.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use beamfence_expression::*;

#[derive(Clone, Debug)]
pub enum Values {
    Bool(Vec<bool>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    U64(Vec<u64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: &'static str,
    pub length: Length,
    pub rows: Vec<Range<u32>>,
    pub columns: Vec<(&'static str, Values)>,
}

#[derive(Clone, Debug, Default)]
pub struct Tables {
    pub tables: Vec<Table>,
    pub event_numbers: Vec<u64>,
    /// The columns that were asked for, as `table.column`.
    pub used: BTreeSet<String>,
}

/// `sf(x, "up")` is 2x and `sf(x, "nominal")` is x. Both fail below 15.
struct Factor(f64);

impl Function for Factor {
    fn call(&self, numbers: &[&[f64]], out: &mut [f64]) -> Result<(), String> {
        for (out, &x) in out.iter_mut().zip(numbers[0]) {
            if x < 15.0 {
                return Err(format!("{x} is below the first bin"));
            }
            *out = self.0 * x;
        }
        Ok(())
    }
}

impl Scope for Tables {
    fn table(&mut self, name: &str) -> Result<Option<usize>, String> {
        Ok(self.tables.iter().position(|table| table.name == name))
    }

    fn table_names(&self) -> Vec<String> {
        self.tables.iter().map(|table| table.name.into()).collect()
    }

    fn length(&self, table: usize) -> Length {
        self.tables[table].length
    }

    fn column_names(&self, table: usize) -> Vec<String> {
        self.tables[table].columns.iter().map(|(name, _)| name.to_string()).collect()
    }

    fn use_table(&mut self, _: usize) -> Result<(), String> {
        Ok(())
    }

    fn use_column(&mut self, table: usize, name: &str) -> Result<(usize, Type), String> {
        let table = &self.tables[table];
        self.used.insert(format!("{}.{name}", table.name));
        let column = table.columns.iter().position(|(known, _)| *known == name).unwrap();
        let of = match table.columns[column].1 {
            Values::Bool(_) => Type::Bool,
            Values::I32(_) => Type::I32,
            Values::I64(_) => Type::I64,
            Values::U64(_) => Type::U64,
            Values::F32(_) => Type::F32,
            Values::F64(_) => Type::F64,
        };
        Ok((column, of))
    }

    fn function(
        &mut self,
        name: &str,
        arguments: &[Argument],
    ) -> Result<Option<Arc<dyn Function>>, String> {
        match (name, arguments) {
            ("sf", [Argument::Number, Argument::Text("nominal")]) => {
                Ok(Some(Arc::new(Factor(1.0))))
            }
            ("sf", [Argument::Number, Argument::Text("up")]) => Ok(Some(Arc::new(Factor(2.0)))),
            ("sf", _) => Err("`sf` takes a number and a variation".into()),
            _ => Ok(None),
        }
    }

    fn function_names(&self) -> Vec<String> {
        vec!["sf".into()]
    }
}

impl Input for Tables {
    fn rows(&self, table: usize) -> &[Range<u32>] {
        &self.tables[table].rows
    }

    fn column(&self, table: usize, column: usize) -> Column<'_> {
        match &self.tables[table].columns[column].1 {
            Values::Bool(values) => values[..].into(),
            Values::I32(values) => values[..].into(),
            Values::I64(values) => values[..].into(),
            Values::U64(values) => values[..].into(),
            Values::F32(values) => values[..].into(),
            Values::F64(values) => values[..].into(),
        }
    }

    fn id(&self, event: usize, id: Id) -> u64 {
        match id {
            Id::Run => 7,
            Id::LuminosityBlock => 11,
            Id::Event => self.event_numbers[event],
        }
    }
}

pub const JET: usize = 0;
/// Each jet, under the name `jet` too.
pub const EACH_JET: Context = Context { rows: &[("jet", JET)], bare: Bare::Row(0) };

/// One event. Each table's rows begin with one that belongs to another event.
pub fn event() -> Tables {
    use Length::{List, One, Unknown};
    use Values::*;
    let table = |name, length, count: u32, columns| Table {
        name,
        length,
        rows: std::iter::once(1..1 + count).collect(),
        columns,
    };
    let jets = vec![
        ("pt", F32(vec![999.0, 50.0, 40.0, 10.0])),
        ("eta", F32(vec![9.0, 0.5, -1.0, 0.1])),
        ("phi", F32(vec![9.0, 3.0, 0.25, -2.0])),
        ("mass", F32(vec![9.0, 5.0, 4.0, 1.0])),
        ("jetId", I32(vec![9, 6, 2, 0])),
        ("good", Bool(vec![true, true, false, true])),
        ("score", F64(vec![9.0, 1.0, f64::NAN, 3.0])),
        ("bits", U64(vec![9, u64::MAX, (1 << 63) + 1, 1 << 53])),
        ("odd name", I64(vec![9, i64::MIN + 1, -13, 13])),
    ];
    let muons = vec![
        ("pt", F64(vec![999.0, 30.0, 20.0])),
        ("eta", F64(vec![9.0, 0.5, 2.0])),
        ("phi", F64(vec![9.0, -3.0, 1.0])),
        ("jetIdx", I32(vec![0, 1, -1])),
    ];
    let pair = |value: f64| F64(vec![9.0, value]);
    let cartesian =
        vec![("px", pair(3.0)), ("py", pair(4.0)), ("pz", pair(12.0)), ("E", pair(85.0))];
    let clustered =
        vec![("pt", pair(3.0)), ("rapidity", pair(0.5)), ("phi", pair(1.0)), ("mass", pair(4.0))];
    let tables = vec![
        table("Jet", List, 3, jets.clone()),
        table("Muon", List, 2, muons.clone()),
        table("Tau", List, 0, jets),
        table("MET", One, 1, vec![("pt", pair(25.0)), ("phi", pair(0.0))]),
        table("HLT", One, 1, vec![("Iso_Mu24", Bool(vec![false, true]))]),
        table("event", One, 1, vec![("genWeight", pair(-2.0))]),
        table("PSWeight", List, 1, vec![("PSWeight", pair(1.5))]),
        table("Info_weights", List, 1, vec![("weights", pair(2.5))]),
        table("leptons", Unknown, 2, muons),
        table("absent", Unknown, 0, vec![("x", Bool(vec![]))]),
        table("particle", Unknown, 1, cartesian),
        table("clustered", Unknown, 1, clustered),
    ];
    Tables { tables, event_numbers: vec![(1 << 60) + 1], ..Tables::default() }
}

/// The values for the first event, or for each row in it of the context's one table.
pub fn evaluate(mut tables: Tables, text: &str, context: Context) -> Result<Vec<f64>, Error> {
    let expression = Expression::compile(text, context, &mut tables)?;
    let rows =
        Vec::from_iter(context.rows.first().map_or(0..1, |row| tables.rows(row.1)[0].clone()));
    let entries =
        Entries { events: &vec![0; rows.len()], rows: &[&rows[..]][..context.rows.len()] };
    let mut out = Vec::new();
    Evaluator::default().begin(&tables).numbers(&expression, entries, &mut out)?;
    Ok(out)
}
