//! Random trees with their texts, and random events.

use beamfence_expression::Length;
use proptest::prelude::Rng;
use proptest::test_runner::TestRng;

use crate::plain::{Row, Tree, Which};
use crate::tables::{Table, Tables, Values};

/// Two lists and a table of one row.
const TABLES: [&str; 3] = ["Jet", "Muon", "MET"];
/// The names and the tables of the rows that may be bound.
pub const BOUND: [(&str, usize); 2] = [("a", 0), ("b", 0)];

pub struct Generator {
    pub random: TestRng,
    /// How many of [`BOUND`] are.
    pub bound: usize,
    /// The tables of the aggregates around what is being made.
    pub around: Vec<usize>,
    /// Those of them that can be named here.
    pub loops: Vec<usize>,
}

impl Generator {
    pub fn below(&mut self, end: usize) -> usize {
        self.random.next_u32() as usize % end
    }

    fn one_of<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.below(all.len())]
    }

    fn several(
        &mut self,
        count: usize,
        depth: usize,
        make: fn(&mut Self, usize) -> Tree,
    ) -> Vec<Tree> {
        (0..count).map(|_| make(self, depth)).collect()
    }

    fn row(&mut self, depth: usize) -> Row {
        let (table, which) = match self.below(6) {
            0..3 if !self.loops.is_empty() => (self.one_of(&self.loops.clone()), Which::Iterated),
            0..4 if self.bound > 0 => (0, Which::Bound(self.below(self.bound))),
            4 => (2, Which::Only),
            5 if depth > 0 => {
                let index =
                    Tree::Column(self.row(depth - 1), self.one_of(&["id", "id", "id", "eta"]));
                (self.below(2), Which::At(Box::new(index)))
            }
            _ => (self.below(2), Which::At(Box::new(Tree::Constant(self.below(3) as f64)))),
        };
        Row { table, which }
    }

    fn integer(&mut self, depth: usize) -> Tree {
        match self.below(if depth == 0 { 4 } else { 5 }) {
            0 => Tree::Constant(self.below(8) as f64),
            1 => Tree::Event,
            2 => Tree::Index(self.row(depth)),
            3 => Tree::Column(self.row(depth), "id"),
            _ => Tree::Apply(
                self.one_of(&["&", "|", "*", "-", "%"]),
                self.several(2, depth - 1, Self::integer),
            ),
        }
    }

    fn apply(&mut self, names: &[&'static str], count: usize, depth: usize) -> Tree {
        Tree::Apply(self.one_of(names), self.several(count, depth - 1, Self::number))
    }

    pub fn number(&mut self, depth: usize) -> Tree {
        match self.below(if depth == 0 { 3 } else { 16 }) {
            0 => Tree::Constant(self.one_of(&[0.0, 0.5, 1.0, 2.0, 20.0, 0.1])),
            1 | 2 => Tree::Column(self.row(depth), self.one_of(&["pt", "eta", "mass"])),
            3..6 => self.apply(&["+", "-", "*", "+", "-", "*", "/", "%", "^"], 2, depth),
            6 => self.apply(&["-", "abs", "sqrt", "floor", "log", "sf"], 1, depth),
            7 => self.apply(&["min", "max"], 3, depth),
            8 => self.apply(&["default"], 2, depth),
            9 => as_double(self.integer(depth - 1)),
            10 => {
                let mut parts = vec![self.condition(depth - 1)];
                parts.extend(self.several(2, depth - 1, Self::number));
                Tree::Apply("?", parts)
            }
            11 => {
                let rows = (0..2 + self.below(4)).map(|_| self.row(depth - 1)).collect();
                Tree::OfRows(self.one_of(&["mass", "pt", "pz", "phi"]), rows)
            }
            12 => {
                let rows = vec![self.row(depth - 1), self.row(depth - 1)];
                Tree::OfRows(self.one_of(&["deltaPhi", "deltaR", "mt"]), rows)
            }
            13 => as_double(self.over(&["count"], true, depth)),
            _ => self.over(
                &["sum", "sum", "product", "mean", "min", "max", "argmin", "argmax"],
                false,
                depth,
            ),
        }
    }

    pub fn condition(&mut self, depth: usize) -> Tree {
        match self.below(if depth == 0 { 1 } else { 12 }) {
            0 => Tree::Column(self.row(depth), "good"),
            1..4 => self.apply(&["<", "<=", ">", ">=", "==", "!="], 2, depth),
            4 => self.apply(&["<", "<=", ">", ">="], 3, depth),
            5 => self.apply(&["isnan"], 1, depth),
            6 => {
                let bit = Tree::Constant(self.below(4) as f64);
                Tree::Apply("test_bit", vec![self.integer(depth - 1), bit])
            }
            7 => Tree::Apply("!", vec![self.condition(depth - 1)]),
            8 => self.over(&["any", "all"], true, depth),
            _ => {
                Tree::Apply(self.one_of(&["&&", "||"]), self.several(2, depth - 1, Self::condition))
            }
        }
    }

    fn over(&mut self, names: &[&'static str], of_condition: bool, depth: usize) -> Tree {
        if self.around.len() == 3 {
            return if names[0] == "any" { self.condition(0) } else { self.number(0) };
        }
        let table = self.below(2);
        // An aggregate over a table that is gone over outside too can name no other list.
        let is_again = self.around.contains(&table);
        self.around.push(table);
        let outer = self.loops.clone();
        self.loops.retain(|&other| !is_again || other == table);
        self.loops.push(table);
        let own = |column| Tree::Column(Row { table, which: Which::Iterated }, column);
        let body = match of_condition {
            true => Tree::Apply(
                self.one_of(&["&&", "||"]),
                vec![self.condition(depth - 1), own("good")],
            ),
            false => Tree::Apply("+", vec![self.number(depth - 1), own("pt")]),
        };
        let has_mask = self.below(3) == 0;
        let mask = has_mask.then(|| Tree::Apply(">", vec![own("pt"), self.number(depth - 1)]));
        self.loops = outer;
        self.around.pop();
        Tree::Over(self.one_of(names), table, Box::new(body), mask.map(Box::new))
    }

    /// Events with no rows, a few and many, which lie in any order and with gaps.
    pub fn events(&mut self, count: usize) -> Tables {
        let event_numbers = (0..count).map(|_| self.below(50) as u64).collect();
        let is_in_order = self.below(2) == 0;
        let tables = TABLES.map(|name| {
            let (mut rows, mut end) = (Vec::new(), 0);
            for event in 0..count {
                let lengths: &[u32] =
                    if name == "MET" { &[1, 1, 1, 0] } else { &[0, 1, 2, 3, 3, 4, 8, 11] };
                let start = end + self.one_of(&[0, 0, 3]);
                end = start + self.one_of(lengths);
                rows.insert(if is_in_order { event } else { self.below(event + 1) }, start..end);
            }
            let mut floats = |low: f64, high: f64| {
                Vec::from_iter((0..end).map(|_| match self.below(60) {
                    0 => self.one_of(&[f64::NAN, f64::INFINITY, 0.0, -20.0, 20.0]),
                    _ => low + (high - low) * self.below(1000) as f64 / 1000.0,
                }))
            };
            let single =
                |values: Vec<f64>| Values::F32(values.iter().map(|&value| value as f32).collect());
            let columns = vec![
                ("pt", single(floats(14.0, 80.0))),
                ("eta", Values::F64(floats(-2.5, 2.5))),
                ("phi", single(floats(-3.2, 3.2))),
                ("mass", Values::F64(floats(0.0, 200.0))),
                ("id", Values::I32((0..end).map(|_| self.below(7) as i32 - 1).collect())),
                ("good", Values::Bool((0..end).map(|_| self.below(2) == 0).collect())),
            ];
            Table {
                name,
                length: if name == "MET" { Length::One } else { Length::List },
                rows,
                columns,
            }
        });
        Tables { tables: tables.into(), event_numbers, ..Tables::default() }
    }
}

/// Adding 0 makes -0 into 0. The plain evaluator's integers are doubles, and exact ones have no -0.
fn as_double(integer: Tree) -> Tree {
    Tree::Apply("+", vec![Tree::Apply("floor", vec![integer]), Tree::Constant(0.0)])
}

/// How tightly the top of a tree binds, as the manual has it.
fn level(tree: &Tree) -> usize {
    let levels = ["?", "||", "&&", "< <= > >= == !=", "|", "&", "+ -", "* / %", "!", "^"];
    match tree {
        Tree::Apply("-", arguments) if arguments.len() == 1 => 8,
        Tree::Apply(name, _) => levels
            .iter()
            .position(|level| level.split(' ').any(|known| known == *name))
            .unwrap_or(10),
        _ => 10,
    }
}

fn row_text(row: &Row) -> String {
    match &row.which {
        Which::Bound(slot) => BOUND[*slot].0.into(),
        Which::Iterated | Which::Only => TABLES[row.table].into(),
        Which::At(index) => format!("{}[{}]", TABLES[row.table], text(index)),
    }
}

/// With no more brackets than it needs.
pub fn text(tree: &Tree) -> String {
    let at_least =
        |lowest, tree| if level(tree) < lowest { format!("({})", text(tree)) } else { text(tree) };
    match tree {
        Tree::Constant(value) => value.to_string(),
        Tree::Event => "event".into(),
        Tree::Column(row, name) => format!("{}.{name}", row_text(row)),
        Tree::Index(row) => format!("index({})", row_text(row)),
        Tree::OfRows(name, rows) => {
            format!("{name}({})", Vec::from_iter(rows.iter().map(row_text)).join(", "))
        }
        Tree::Over(name, _, body, None) => format!("{name}({})", text(body)),
        Tree::Over(name, _, body, Some(mask)) => {
            format!("{name}(({})[{}])", text(body), text(mask))
        }
        Tree::Apply(name, parts) => match (level(tree), &parts[..]) {
            (10, [one]) if *name == "sf" => format!("sf({}, 'up')", text(one)),
            (10, _) => format!("{name}({})", Vec::from_iter(parts.iter().map(text)).join(", ")),
            (0, [test, yes, no]) => format!("{} ? {} : {}", at_least(1, test), text(yes), text(no)),
            (3, _) => Vec::from_iter(parts.iter().map(|part| at_least(6, part)))
                .join(&format!(" {name} ")),
            (8, [one]) => format!("{name}{}", at_least(8, one)),
            (9, [a, b]) => format!("{} ^ {}", at_least(10, a), at_least(8, b)),
            (own, [a, b]) => format!("{} {name} {}", at_least(own, a), at_least(own + 1, b)),
            _ => unreachable!("{tree:?}"),
        },
    }
}
