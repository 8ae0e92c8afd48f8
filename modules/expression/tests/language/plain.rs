//! A plain evaluator: one entry at a time, by recursion, with nothing of the crate's.

use std::f64::consts::{PI, TAU};

use crate::tables::{Tables, Values};

/// Conditions are 0 and 1, or NaN for a missing row's boolean.
#[derive(Debug)]
pub enum Tree {
    Constant(f64),
    Event,
    Column(Row, &'static str),
    Index(Row),
    /// A function or an operator, by its name.
    Apply(&'static str, Vec<Tree>),
    OfRows(&'static str, Vec<Row>),
    /// The function, the table, the body and the mask.
    Over(&'static str, usize, Box<Tree>, Option<Box<Tree>>),
}

#[derive(Debug)]
pub struct Row {
    pub table: usize,
    pub which: Which,
}

#[derive(Debug)]
pub enum Which {
    Bound(usize),
    Iterated,
    Only,
    At(Box<Tree>),
}

#[derive(Clone)]
pub struct Entry<'a> {
    pub tables: &'a Tables,
    pub event: usize,
    pub bound: [u32; 2],
    /// By table.
    pub iterated: [u32; 3],
}

fn holds(value: f64) -> bool {
    value == 1.0
}

fn extreme(name: &str, values: &[f64]) -> f64 {
    if values.iter().any(|value| value.is_nan()) {
        return f64::NAN;
    }
    let is_better = |new: f64, old: f64| if name.ends_with("min") { new < old } else { new > old };
    let best =
        values.iter().copied().reduce(|old, new| if is_better(new, old) { new } else { old });
    best.unwrap_or(f64::NAN)
}

/// Each method gives `None` if the event fails.
impl Entry<'_> {
    pub fn value(&self, tree: &Tree) -> Option<f64> {
        Some(match tree {
            Tree::Constant(value) => *value,
            Tree::Event => self.tables.event_numbers[self.event] as f64,
            Tree::Column(row, name) => self.read(row.table, self.row(row)?, name),
            Tree::Index(row) => {
                let start = self.tables.tables[row.table].rows[self.event].start;
                self.row(row)?.map_or(f64::NAN, |row| f64::from(row - start))
            }
            Tree::Apply(name, arguments) => self.guarded(name, arguments)?,
            Tree::OfRows(name, rows) => self.of_rows(name, rows)?,
            Tree::Over(name, table, body, mask) => {
                self.over(name, *table, body, mask.as_deref())?
            }
        })
    }

    fn row(&self, row: &Row) -> Option<Option<u32>> {
        let mut range = self.tables.tables[row.table].rows[self.event].clone();
        Some(match &row.which {
            Which::Bound(slot) => Some(self.bound[*slot]),
            Which::Iterated => Some(self.iterated[row.table]),
            Which::Only => range.next(),
            Which::At(index) => match self.value(index)? {
                at if !(0.0..range.len() as f64).contains(&at) => None,
                at if at.fract() != 0.0 => return None,
                at => range.nth(at as usize),
            },
        })
    }

    fn read(&self, table: usize, row: Option<u32>, name: &str) -> f64 {
        let column = self.tables.tables[table].columns.iter().find(|column| column.0 == name);
        row.map_or(f64::NAN, |row| match &column.unwrap().1 {
            Values::Bool(values) => values[row as usize].into(),
            Values::I32(values) => values[row as usize].into(),
            Values::I64(values) => values[row as usize] as f64,
            Values::U64(values) => values[row as usize] as f64,
            Values::F32(values) => values[row as usize].into(),
            Values::F64(values) => values[row as usize],
        })
    }

    fn guarded(&self, name: &str, arguments: &[Tree]) -> Option<f64> {
        let value = |at: usize| self.value(&arguments[at]);
        match name {
            "&&" => Some((holds(value(0)?) && holds(value(1)?)).into()),
            "||" => Some((holds(value(0)?) || holds(value(1)?)).into()),
            "?" => value(if holds(value(0)?) { 1 } else { 2 }),
            "default" => {
                value(0).and_then(|first| if first.is_nan() { value(1) } else { Some(first) })
            }
            _ => apply(name, &(0..arguments.len()).map(value).collect::<Option<Vec<_>>>()?),
        }
    }

    fn of_rows(&self, name: &str, rows: &[Row]) -> Option<f64> {
        let mut parts = Vec::new();
        for row in rows {
            let found = self.row(row)?;
            let columns = ["pt", "eta", "phi", "mass", "x", "y", "z"];
            parts.push(columns.map(|name| self.read(row.table, found, name)));
        }
        let vectors = parts
            .iter()
            .map(|&[.., mass, x, y, z]| [x, y, z, (x * x + y * y + z * z + mass * mass).sqrt()]);
        let [x, y, z, e] = vectors.reduce(|a, b| std::array::from_fn(|k| a[k] + b[k]))?;
        let (a, b) = (parts[0], parts[1]);
        let turn = (a[2] - b[2] + PI).rem_euclid(TAU) - PI;
        Some(match name {
            "mass" => extreme("max", &[e * e - x * x - y * y - z * z, 0.0]).sqrt(),
            "pt" => (x * x + y * y).sqrt(),
            "pz" => z,
            "phi" => y.atan2(x),
            "deltaPhi" => turn,
            "deltaR" => ((a[1] - b[1]) * (a[1] - b[1]) + turn * turn).sqrt(),
            "mt" => (2.0 * a[0] * b[0] * (1.0 - (a[2] - b[2]).cos())).sqrt(),
            _ => unreachable!("{name}"),
        })
    }

    fn over(&self, name: &str, table: usize, body: &Tree, mask: Option<&Tree>) -> Option<f64> {
        let (mut positions, mut values) = (Vec::new(), Vec::new());
        for (position, row) in self.tables.tables[table].rows[self.event].clone().enumerate() {
            let mut inner = self.clone();
            inner.iterated[table] = row;
            if mask.map_or(Some(1.0), |mask| inner.value(mask)).map(holds)? {
                positions.push(position as f64);
                values.push(inner.value(body)?);
            }
        }
        let sum = values.iter().fold(0.0, |sum, value| sum + value);
        let count = values.iter().filter(|value| holds(**value)).count();
        let best = extreme(name, &values);
        Some(match name {
            "sum" => sum,
            "product" => values.iter().product(),
            "mean" => sum / values.len() as f64,
            "count" => count as f64,
            "any" => (count > 0).into(),
            "all" => (count == values.len()).into(),
            "min" | "max" => best,
            _ => {
                values.iter().position(|value| *value == best).map_or(f64::NAN, |at| positions[at])
            }
        })
    }
}

fn apply(name: &str, values: &[f64]) -> Option<f64> {
    let has_nan = values.iter().any(|value| value.is_nan());
    Some(match (name, values) {
        ("!", &[a]) => (!holds(a)).into(),
        ("isnan", _) => has_nan.into(),
        ("<" | "<=" | ">" | ">=" | "==" | "!=" | "test_bit", _) if has_nan => 0.0,
        ("<", _) => values.is_sorted_by(|a, b| a < b).into(),
        ("<=", _) => values.is_sorted_by(|a, b| a <= b).into(),
        (">", _) => values.is_sorted_by(|a, b| a > b).into(),
        (">=", _) => values.is_sorted_by(|a, b| a >= b).into(),
        ("==", &[a, b]) => (a == b).into(),
        ("!=", &[a, b]) => (a != b).into(),
        ("test_bit", &[a, b]) => (a as i64 >> b as i64 & 1) as f64,
        _ if has_nan => f64::NAN,
        ("-", &[a]) => -a,
        ("abs", &[a]) => a.abs(),
        ("sqrt", &[a]) => a.sqrt(),
        ("floor", &[a]) => a.floor(),
        ("log", &[a]) => a.ln(),
        ("sf", &[a]) => (a >= 15.0).then_some(2.0 * a)?,
        ("+", &[a, b]) => a + b,
        ("-", &[a, b]) => a - b,
        ("*", &[a, b]) => a * b,
        ("/", &[a, b]) => a / b,
        ("%", &[a, b]) => a % b,
        ("^", &[a, 2.0]) => a * a,
        ("^", &[a, b]) => a.powf(b),
        ("&", &[a, b]) => (a as i64 & b as i64) as f64,
        ("|", &[a, b]) => (a as i64 | b as i64) as f64,
        ("min" | "max", _) => extreme(name, values),
        _ => unreachable!("{name}"),
    })
}
