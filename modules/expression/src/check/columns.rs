//! The columns of a row.

use super::vectors::Property;
use super::{Checker, Number, Value};
use crate::Type;
use crate::error::{Result, Span, suggest};
use crate::node::{Node, Op, Row};

impl Checker<'_> {
    pub(super) fn has_column(&self, table: usize, name: &str) -> bool {
        self.scope.column_names(table).iter().any(|column| column == name)
    }

    /// A row's column, or else a quantity of its four-vector.
    pub(super) fn column(
        &mut self,
        row: Row,
        name: &str,
        name_span: Span,
        span: Span,
    ) -> Result<Value> {
        if self.has_column(row.table, name) {
            return self.read(row, name, span);
        }
        if name == "p4" {
            return Ok(Value::Row(row));
        }
        if let Some(why) = self.scope.why_no_column(row.table, name) {
            return name_span.fail(why);
        }
        let columns = self.scope.column_names(row.table);
        let unknown = format!("{} has no column `{name}`{}", row.title(), suggest(name, &columns));
        match Property::named(name).filter(|&property| self.can_derive(&row, property)) {
            Some(property) => {
                let node = self.property(&row.into(), property, span)?;
                Ok(Value::Number(Number::real(node)))
            }
            None => name_span.fail(unknown),
        }
    }

    pub(super) fn read(&mut self, row: Row, name: &str, span: Span) -> Result<Value> {
        let (column, of) = self.scope.use_column(row.table, name).map_err(|why| span.fault(why))?;
        let node = Node::new(Op::Column(row, column), span);
        self.last_type = of;
        Ok(match of {
            Type::Bool => Value::Condition(node),
            Type::I8 | Type::U8 => Value::Number(Number::integer(node, 8)),
            Type::I16 | Type::U16 => Value::Number(Number::integer(node, 16)),
            Type::I32 | Type::U32 => Value::Number(Number::integer(node, 32)),
            Type::I64 | Type::U64 => Value::Number(Number::integer(node, 64)),
            Type::F32 | Type::F64 => Value::Number(Number::real(node)),
        })
    }

    /// A list by itself is a table of one column, whose name is the table's, as in `PSWeight`, or ends
    /// it, as in `EventInfo_mcEventWeights`.
    pub(super) fn sole_column(&mut self, value: Value, span: Span) -> Result<Value> {
        let Value::Row(row) = value else { return Ok(value) };
        let is_named_after = |column: &str| {
            row.name.strip_suffix(column).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'))
        };
        match &self.scope.column_names(row.table)[..] {
            [column] if is_named_after(column) => self.read(row, column, span),
            _ => Ok(Value::Row(row)),
        }
    }
}
