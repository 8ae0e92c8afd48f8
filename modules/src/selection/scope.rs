//! What the names in a module's expressions mean in its job.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use beamfence::ColumnPicker;
use beamfence::prelude::*;
use beamfence::table::{ColumnType, Schema};
use beamfence_expression::{
    self as expression, Argument, Context, Expression, Function, Length, Plain, Scope, Type,
};

use super::corrections::{Chosen, Corrections};
use super::formula::{Definition, Formula, Reads};
use super::inputs::{Home, Inputs, Needs, TableNeeds};
use super::values;

const SOURCE: &str = "source";

/// Has `compile` check a module's expressions, for its first instance only, and declares the tables
/// and columns that they name as this instance's inputs.
pub(crate) fn bind<T: Send + Sync + 'static>(
    setup: &mut Setup,
    compile: impl FnOnce(&mut Names) -> Result<T>,
) -> Result<(Arc<T>, Inputs)> {
    // What `shared` runs cannot use `setup`.
    let shared = setup.shared(|| Ok(OnceLock::<(Arc<T>, Arc<Needs>)>::new()))?;
    let (compiled, needs) = match shared.get() {
        Some(made) => made,
        None => {
            let mut names = Names::new(setup);
            let compiled = compile(&mut names)?;
            shared.get_or_init(|| (compiled.into(), names.into_needs().into()))
        }
    };
    Ok((compiled.clone(), Inputs::new(needs, setup)))
}

/// The tables that one module has looked up, by the numbers that its expressions know them by.
pub(crate) struct Names<'a, 's> {
    setup: &'a mut Setup<'s>,
    tables: Vec<Known>,
    definitions: Vec<Definition>,
    corrections: Vec<Chosen>,
    /// Of the expression that is being compiled.
    reads: Reads,
}

struct Known {
    /// `None` for the rows that the module makes itself.
    input: Option<(Tag, ColumnPicker)>,
    length: Length,
    is_used: bool,
    /// By number. A later column hides an earlier one of its name.
    columns: Vec<(String, ColumnType, Home)>,
    /// The columns that the module could not give it, each with the reason.
    left_out: Vec<(String, String)>,
}

impl Known {
    fn new(input: Option<(Tag, ColumnPicker)>, length: Length) -> Self {
        Self { input, length, is_used: false, columns: Vec::new(), left_out: Vec::new() }
    }
}

impl<'a, 's> Names<'a, 's> {
    fn new(setup: &'a mut Setup<'s>) -> Self {
        Self {
            setup,
            tables: Vec::new(),
            definitions: Vec::new(),
            corrections: Vec::new(),
            reads: Reads::default(),
        }
    }

    /// Lets the expressions call what the parameter `corrections` names.
    pub fn with(&mut self, corrections: &Corrections) -> Result<&mut Self> {
        self.corrections = corrections.load(self.setup)?;
        Ok(self)
    }

    /// Consumes the table that a parameter such as `src` names, and gives its number.
    pub fn input(&mut self, tag: &Tag) -> Result<usize> {
        let table = self.look_up(tag)?;
        self.tables[table].is_used = true;
        Ok(table)
    }

    /// The columns that a table comes with.
    pub fn schema(&self, table: usize) -> Schema {
        let input = self.tables[table].input.as_ref();
        input.map_or_else(values::no_columns, |(_, picker)| picker.schema().clone())
    }

    /// Consumes a column of numbers, and gives its number for [`View::values`](super::View::values).
    pub fn column(&mut self, table: usize, name: &str) -> Result<(usize, ColumnType)> {
        let Known { input, columns, .. } = &mut self.tables[table];
        if let Some(number) = columns.iter().rposition(|(other, ..)| other == name) {
            return Ok((number, columns[number].1));
        }
        let Some((_, picker)) = input else { bail!("there is no column `{name}`") };
        let (_, kind) = picker.schema().find(name)?;
        ensure!(values::type_of(kind).is_some(), "`{name}` has a list in each row");
        columns.push((name.to_owned(), kind, Home::Input(picker.pick(name)?.0)));
        Ok((columns.len() - 1, kind))
    }

    /// Checks the `text` of the parameter `key`, which gives a number or a condition.
    pub fn number(&mut self, key: &str, text: &str, context: Context) -> Result<Formula> {
        let compiled = Expression::compile(text, context, self);
        self.formula(key, compiled).map_err(|error| mistake(key, text, &error))
    }

    /// Checks the `text` of the parameter `key`, which must give a condition.
    pub fn condition(&mut self, key: &str, text: &str, context: Context) -> Result<Formula> {
        let compiled = Expression::condition(text, context, self);
        self.formula(key, compiled).map_err(|error| mistake(key, text, &error))
    }

    /// Checks an expression that the user has not written. The error is the reason that it is wrong.
    pub(super) fn built_in(&mut self, text: &str, context: Context) -> Result<Formula, String> {
        let compiled = Expression::compile(text, context, self);
        self.formula(text, compiled).map_err(|error| error.message().to_owned())
    }

    /// A table of rows that the module makes itself. It has only the columns that it is given.
    pub(super) fn own_table(&mut self, length: Length) -> usize {
        self.tables.push(Known::new(None, length));
        self.tables.len() - 1
    }

    /// An expression that names this column is told the reason.
    pub(super) fn leave_out(&mut self, table: usize, name: &str, reason: &str) {
        self.tables[table].left_out.push((name.to_owned(), reason.to_owned()));
    }

    /// Adds a column to the table of the current row, for later expressions too.
    pub(super) fn define(&mut self, table: usize, name: &str, formula: Formula) {
        let kind = match formula.expression.plain() {
            Some(Plain::Column { of, .. }) => values::column_type(of),
            Some(Plain::Id(expression::Id::Event)) => ColumnType::U64,
            Some(Plain::Id(_)) => ColumnType::U32,
            None if formula.expression.is_condition() => ColumnType::Bool,
            None => ColumnType::F64,
        };
        self.define_as(table, name, formula, kind);
    }

    /// The same with a given type. `I32` can stand for `F64`, if all values are whole.
    pub(super) fn define_as(
        &mut self,
        table: usize,
        name: &str,
        formula: Formula,
        kind: ColumnType,
    ) {
        let home = Home::Defined(self.definitions.len());
        self.tables[table].columns.push((name.to_owned(), kind, home));
        self.definitions.push(Definition { table, formula, kind });
    }

    fn formula(
        &mut self,
        key: &str,
        compiled: Result<Expression, expression::Error>,
    ) -> Result<Formula, expression::Error> {
        let mut reads = std::mem::take(&mut self.reads);
        let expression = compiled?;
        let earlier = reads.definitions.iter().map(|&it| &self.definitions[it].formula.reads);
        let indirect = BTreeSet::from_iter(earlier.flat_map(|it| &it.definitions).copied());
        reads.definitions.extend(indirect);
        Ok(Formula { key: key.into(), expression, reads })
    }

    fn look_up(&mut self, tag: &Tag) -> Result<usize> {
        // `muons:` is `muons`, and must not pass for another table.
        let is_same = |it: &Tag| (it.label(), it.instance()) == (tag.label(), tag.instance());
        let is_it = |known: &Known| known.input.as_ref().is_some_and(|(other, _)| is_same(other));
        if let Some(table) = self.tables.iter().position(is_it) {
            return Ok(table);
        }
        let input = Some((tag.clone(), self.setup.pick_columns(tag)?));
        let length = match self.setup.has_one_row(tag)? {
            Some(true) => Length::One,
            Some(false) => Length::List,
            None => Length::Unknown,
        };
        self.tables.push(Known::new(input, length));
        Ok(self.tables.len() - 1)
    }

    /// A module's table comes before the source's of that name, which a skim may well have.
    fn find(&mut self, name: &str) -> Result<Option<usize>> {
        for tag in [Tag::from(name), Tag::from(SOURCE).with_instance(name)] {
            if self.setup.knows_product(&tag)? {
                return self.look_up(&tag).map(Some);
            }
        }
        Ok(None)
    }

    fn into_needs(self) -> Needs {
        let needs = |Known { input, is_used, columns, .. }| TableNeeds {
            picker: input.filter(|_| is_used).map(|(_, picker)| picker),
            columns: columns.into_iter().map(|(name, _, home)| (name, home)).collect(),
        };
        Needs {
            tables: self.tables.into_iter().map(needs).collect(),
            definitions: self.definitions,
        }
    }
}

fn mistake(key: &str, text: &str, error: &expression::Error) -> Error {
    Error::parameter(key, format_args!("is wrong: {}", error.message())).marking(text, error.span())
}

impl Scope for Names<'_, '_> {
    fn table(&mut self, name: &str) -> Result<Option<usize>, String> {
        self.find(name).map_err(|error| error.message().to_owned())
    }

    fn table_names(&self) -> Vec<String> {
        // It is an error only if the source has no table.
        let of_source = self.setup.tables_matching(&["source:*".into()]).unwrap_or_default();
        let of_source = of_source.iter().map(Tag::instance).filter(|name| !name.is_empty());
        of_source.chain(self.setup.labels()).map(str::to_owned).collect()
    }

    fn length(&self, table: usize) -> Length {
        self.tables[table].length
    }

    fn column_names(&self, table: usize) -> Vec<String> {
        let (known, schema) = (&self.tables[table], self.schema(table));
        let mut names = Vec::from_iter(schema.iter().map(|(name, _)| name));
        if known.input.as_ref().is_some_and(|(tag, _)| tag.as_str() == "source:event") {
            // `nJet` has to count the rows that `Jet_pt` has, also if a module is called `Jet`.
            let labels = self.setup.labels();
            names.retain(|name| name.strip_prefix('n').is_none_or(|it| !labels.contains(&it)));
        }
        let defined = known.columns.iter().filter(|(.., home)| matches!(home, Home::Defined(_)));
        names.extend(defined.map(|(name, ..)| name.as_str()));
        names.into_iter().map(str::to_owned).collect()
    }

    fn use_table(&mut self, table: usize) -> Result<(), String> {
        self.tables[table].is_used = true;
        self.reads.tables.insert(table);
        Ok(())
    }

    fn use_column(&mut self, table: usize, name: &str) -> Result<(usize, Type), String> {
        let (column, kind) = self.column(table, name).map_err(|it| it.message().to_owned())?;
        self.tables[table].is_used = true;
        self.reads.columns.insert((table, column));
        if let (.., Home::Defined(definition)) = self.tables[table].columns[column] {
            self.reads.definitions.insert(definition);
        }
        Ok((column, values::type_of(kind).expect("it is no column of lists")))
    }

    fn function(
        &mut self,
        name: &str,
        arguments: &[Argument],
    ) -> Result<Option<Arc<dyn Function>>, String> {
        let chosen = self.corrections.iter().find(|chosen| chosen.function == name);
        chosen.map(|chosen| chosen.bind(arguments)).transpose()
    }

    fn function_names(&self) -> Vec<String> {
        self.corrections.iter().map(|chosen| chosen.function.clone()).collect()
    }

    /// Combinations are made and thinned out piece by piece, so their positions mean nothing.
    fn why_no_index(&self, table: usize) -> Option<String> {
        let Known { input, length, .. } = &self.tables[table];
        let why = "a combination has no position until it is kept; for a member's, write as in \
                   `index(a)`, or use `index()` in a later module";
        (input.is_none() && *length != Length::One).then(|| why.to_owned())
    }

    fn why_no_column(&self, table: usize, name: &str) -> Option<String> {
        let schema = self.schema(table);
        let own = self.tables[table].left_out.iter().map(|(name, reason)| (&**name, &**reason));
        // A four-vector takes `Mass` for `mass`, so it must also learn that it has lost that.
        let spellings = schema.left_out().chain(own).filter(|it| it.0.eq_ignore_ascii_case(name));
        let (name, reason) = spellings.min_by_key(|(other, _)| *other != name)?;
        Some(format!("column `{name}` is left out: {reason}"))
    }
}
