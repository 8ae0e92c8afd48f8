//! Each operation, in the form that it is computed in: doubles, conditions or exact integers.

use super::Batch;
use super::frame::{Frame, Pool, Pools};
use super::rows::{NO_ROW, gather, gather_booleans, gather_integers};
use crate::error::Result;
use crate::math::{Comparison, Operand};
use crate::node::{External, Node, Op};
use crate::{Column, exact};

pub trait Lane: Copy + Default {
    /// The value of a row that is not there.
    const MISSING: Self;

    fn pool(pools: &mut Pools) -> &mut Pool<Self>;

    /// Fills `out`, which is as long as the frame.
    fn evaluate(batch: &mut Batch, node: &Node, frame: &Frame, out: &mut [Self]) -> Result;
}

impl Lane for f64 {
    const MISSING: Self = f64::NAN;

    fn pool(pools: &mut Pools) -> &mut Pool<Self> {
        &mut pools.doubles
    }

    fn evaluate(batch: &mut Batch, node: &Node, frame: &Frame, out: &mut [f64]) -> Result {
        let input = batch.input;
        match &node.op {
            Op::Constant(value) => out.fill(*value),
            Op::Column(row, column) => {
                let rows = batch.rows(row, frame)?;
                gather(input.column(row.table, *column), &rows, out);
                batch.give_rows(rows);
            }
            Op::Position(row) => {
                let (rows, ranges) = (batch.rows(row, frame)?, input.rows(row.table));
                for ((out, &row), &event) in out.iter_mut().zip(&*rows).zip(frame.events) {
                    let start = ranges[event as usize].start;
                    *out = if row == NO_ROW { f64::NAN } else { f64::from(row - start) };
                }
                batch.give_rows(rows);
            }
            Op::Count(table) => {
                let ranges = input.rows(*table);
                for (out, &event) in out.iter_mut().zip(frame.events) {
                    *out = f64::from(ranges[event as usize].len() as u32);
                }
            }
            Op::Unary(function, inner) => {
                f64::evaluate(batch, inner, frame, out)?;
                function(out);
            }
            Op::Fold(first, rest) => {
                f64::evaluate(batch, first, frame, out)?;
                for (function, right) in rest {
                    batch.with_operand(right, frame, |right| function(out, right))?;
                }
            }
            Op::Momentum(quantity, legs) => batch.momentum(*quantity, legs, frame, out)?,
            Op::Aggregate(aggregate) => batch.aggregate(node, aggregate, frame, out)?,
            Op::Call(function, arguments) => batch.call(node, function, arguments, frame, out)?,
            Op::Unrounded(inner, convert) => batch.convert(inner, frame, out, |value| {
                convert(value).map_err(|why| node.span.fault(why))
            })?,
            Op::Choice(parts) => batch.choice(parts, frame, out)?,
            Op::Default(parts) => {
                f64::evaluate(batch, &parts[0], frame, out)?;
                batch.replace(&parts[1], frame, out, |_, value| value.is_nan())?;
            }
            Op::Whole(_) | Op::Id(_) | Op::ExactFold(..) => {
                batch.convert(node, frame, out, |value| Ok(exact::to_double(value)))?
            }
            Op::Compare(..) | Op::ExactCompare(..) | Op::All(_) | Op::Any(_) | Op::Not(_) => {
                batch.convert(node, frame, out, |holds: bool| Ok(holds.into()))?
            }
        }
        Ok(())
    }
}

impl Lane for bool {
    const MISSING: Self = false;

    fn pool(pools: &mut Pools) -> &mut Pool<Self> {
        &mut pools.conditions
    }

    fn evaluate(batch: &mut Batch, node: &Node, frame: &Frame, out: &mut [bool]) -> Result {
        let from_double = |value: f64| Ok(value.abs() > 0.0);
        match &node.op {
            Op::Column(row, column) => {
                let Column::Bool(values) = batch.input.column(row.table, *column) else {
                    return batch.convert(node, frame, out, from_double);
                };
                let rows = batch.rows(row, frame)?;
                gather_booleans(values, &rows, out);
                batch.give_rows(rows);
            }
            Op::Compare(first, rest) => {
                out.fill(true);
                batch.compare(first, rest, frame, out)?;
            }
            Op::ExactCompare(first, rest) => batch.compare_exactly(first, rest, frame, out)?,
            Op::All(parts) | Op::Any(parts) => {
                let undecided = matches!(node.op, Op::All(_));
                bool::evaluate(batch, &parts[0], frame, out)?;
                for part in &parts[1..] {
                    match &part.op {
                        Op::Compare(first, rest) if undecided && part.is_light() => {
                            batch.compare(first, rest, frame, out)?
                        }
                        _ => batch.replace(part, frame, out, |_, holds| holds == undecided)?,
                    }
                }
            }
            Op::Not(inner) => {
                bool::evaluate(batch, inner, frame, out)?;
                out.iter_mut().for_each(|holds| *holds = !*holds);
            }
            Op::Choice(parts) => batch.choice(parts, frame, out)?,
            _ => batch.convert(node, frame, out, from_double)?,
        }
        Ok(())
    }
}

impl Lane for i128 {
    const MISSING: Self = exact::MISSING;

    fn pool(pools: &mut Pools) -> &mut Pool<Self> {
        &mut pools.integers
    }

    fn evaluate(batch: &mut Batch, node: &Node, frame: &Frame, out: &mut [i128]) -> Result {
        let input = batch.input;
        let from_double = |value| exact::from_double(value).map_err(|why| node.span.fault(why));
        match &node.op {
            Op::Whole(value) => out.fill(*value),
            Op::Id(id) => {
                for (out, &event) in out.iter_mut().zip(frame.events) {
                    *out = input.id(event as usize, *id).into();
                }
            }
            Op::Column(row, column) => {
                let column = input.column(row.table, *column);
                if matches!(column, Column::F32(_) | Column::F64(_)) {
                    return batch.convert(node, frame, out, from_double);
                }
                let rows = batch.rows(row, frame)?;
                gather_integers(column, &rows, out);
                batch.give_rows(rows);
            }
            Op::ExactFold(first, rest) => {
                i128::evaluate(batch, first, frame, out)?;
                for (operation, right) in rest {
                    batch.with(right, frame, |_, values| {
                        operation.apply_to_all(out, values).map_err(|why| right.span.fault(why))
                    })?;
                }
            }
            Op::Choice(parts) => batch.choice(parts, frame, out)?,
            Op::Default(parts) => {
                i128::evaluate(batch, &parts[0], frame, out)?;
                batch.replace(&parts[1], frame, out, |_, value| value == exact::MISSING)?;
            }
            _ => batch.convert(node, frame, out, from_double)?,
        }
        Ok(())
    }
}

impl Batch<'_> {
    #[inline]
    fn convert<From: Lane, To>(
        &mut self,
        node: &Node,
        frame: &Frame,
        out: &mut [To],
        convert: impl Fn(From) -> Result<To>,
    ) -> Result {
        self.with(node, frame, |_, values| {
            for (out, &value) in out.iter_mut().zip(values) {
                *out = convert(value)?;
            }
            Ok(())
        })
    }

    fn with_operand(&mut self, node: &Node, frame: &Frame, then: impl FnOnce(Operand)) -> Result {
        if let Some(constant) = node.constant() {
            then(Operand::Constant(constant));
            return Ok(());
        }
        self.with(node, frame, |_, values| {
            then(Operand::Each(values));
            Ok(())
        })
    }

    fn choice<T: Lane>(&mut self, parts: &[Node; 3], frame: &Frame, out: &mut [T]) -> Result {
        let [condition, yes, no] = parts;
        self.with(condition, frame, |batch, holds: &[bool]| {
            batch.replace(yes, frame, out, |entry, _| holds[entry])?;
            batch.replace(no, frame, out, |entry, _| !holds[entry])
        })
    }

    /// Clears `holds` where a chain of comparisons fails.
    fn compare(
        &mut self,
        first: &Node,
        rest: &[(Comparison, Node)],
        frame: &Frame,
        holds: &mut [bool],
    ) -> Result {
        let (mut left, mut right) = (self.pools.doubles.take(), self.pools.doubles.take());
        let count = holds.len();
        f64::evaluate(self, first, frame, &mut left[..count])?;
        for (link, (comparison, node)) in rest.iter().enumerate() {
            if let (Some(constant), true) = (node.constant(), link + 1 == rest.len()) {
                comparison.narrow(&left, Operand::Constant(constant), holds);
            } else {
                f64::evaluate(self, node, frame, &mut right[..count])?;
                comparison.narrow(&left, Operand::Each(&right), holds);
                std::mem::swap(&mut left, &mut right);
            }
        }
        self.pools.doubles.give(left);
        self.pools.doubles.give(right);
        Ok(())
    }

    fn compare_exactly(
        &mut self,
        first: &Node,
        rest: &[(Comparison, Node)],
        frame: &Frame,
        out: &mut [bool],
    ) -> Result {
        let mut left = self.pools.integers.take();
        i128::evaluate(self, first, frame, &mut left[..out.len()])?;
        out.fill(true);
        for (comparison, node) in rest {
            self.with(node, frame, |_, right: &[i128]| {
                for ((holds, a), &b) in out.iter_mut().zip(&mut left).zip(right) {
                    let are_there = (*a != exact::MISSING) & (b != exact::MISSING);
                    *holds &= are_there & comparison.holds((*a).cmp(&b));
                    *a = b;
                }
                Ok(())
            })?;
        }
        self.pools.integers.give(left);
        Ok(())
    }

    fn call(
        &mut self,
        node: &Node,
        External(function): &External,
        arguments: &[Node],
        frame: &Frame,
        out: &mut [f64],
    ) -> Result {
        let mut buffers = Vec::with_capacity(arguments.len());
        for argument in arguments {
            let mut buffer = self.pools.doubles.take();
            f64::evaluate(self, argument, frame, &mut buffer[..out.len()])?;
            buffers.push(buffer);
        }
        let numbers: Vec<&[f64]> = buffers.iter().map(|buffer| &buffer[..out.len()]).collect();
        function.call(&numbers, out).map_err(|why| node.span.fault(why))?;
        buffers.into_iter().for_each(|buffer| self.pools.doubles.give(buffer));
        Ok(())
    }
}
