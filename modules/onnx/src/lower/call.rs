//! One operator with its inputs and attributes. It notes which were read, so that none is ignored.

use std::cell::Cell;

use super::tensor::{Sort, Tensor};
use crate::error::{refuse, require};
use crate::graph::Lowered;
use crate::proto::{Attribute, Node};

pub struct Call<'m> {
    node: &'m Node,
    pub operator_set: i64,
    /// Each with whether nothing else takes it.
    inputs: Vec<Option<(Tensor, bool)>>,
    has_read_input: Vec<Cell<bool>>,
    has_read_attribute: Vec<Cell<bool>>,
}

impl<'m> Call<'m> {
    pub fn new(node: &'m Node, operator_set: i64, inputs: Vec<Option<(Tensor, bool)>>) -> Self {
        let has_read_input = inputs.iter().map(|it| it.is_none().into()).collect();
        let has_read_attribute = node.attributes.iter().map(|_| false.into()).collect();
        Self { node, operator_set, inputs, has_read_input, has_read_attribute }
    }

    pub fn operator(&self) -> &'m str {
        &self.node.operator
    }

    pub fn output_count(&self) -> usize {
        self.node.outputs.len()
    }

    pub fn optional(&self, index: usize) -> Option<&Tensor> {
        self.has_read_input.get(index)?.set(true);
        self.inputs[index].as_ref().map(|it| &it.0)
    }

    pub fn input(&self, index: usize) -> Lowered<&Tensor> {
        let Some(input) = self.optional(index) else { refuse!("lacks input {}", index + 1) };
        Ok(input)
    }

    /// At least one.
    pub fn inputs(&self) -> Lowered<Vec<&Tensor>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    pub fn floats(&self, index: usize) -> Lowered<&Tensor> {
        let input = self.input(index)?;
        require!(input.sort == Sort::Float, "has a kernel for floats alone");
        Ok(input)
    }

    pub fn optional_floats(&self, index: usize) -> Lowered<Option<&Tensor>> {
        self.optional(index).map(|_| self.floats(index)).transpose()
    }

    pub fn is_only_use_of(&self, index: usize) -> bool {
        matches!(self.inputs.get(index), Some(Some((_, true))))
    }

    /// One of another kind stays unread.
    pub fn attribute(&self, name: &str, kind: i32) -> Option<&'m Attribute> {
        let attributes = &self.node.attributes;
        let index = attributes.iter().position(|it| it.name == name && it.kind == kind)?;
        self.has_read_attribute[index].set(true);
        Some(&attributes[index])
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name, Attribute::INT).map(|it| it.int)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name).is_some_and(|it| it != 0)
    }

    pub fn ints(&self, name: &str) -> Option<&'m [i64]> {
        self.attribute(name, Attribute::INTS).map(|it| &it.ints[..])
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.attribute(name, Attribute::FLOAT).map_or(default, |it| it.float)
    }

    pub fn text(&self, name: &str, default: &'m str) -> std::borrow::Cow<'m, str> {
        let attribute = self.attribute(name, Attribute::TEXT);
        attribute.map_or(default.into(), |it| String::from_utf8_lossy(&it.text))
    }

    /// For attributes that do not change what a trained model gives.
    pub fn ignore(&self, names: &[&str]) {
        for (attribute, has_read) in self.node.attributes.iter().zip(&self.has_read_attribute) {
            has_read.set(has_read.get() || names.contains(&&*attribute.name));
        }
    }

    pub fn check_all_read(&self) -> Lowered<()> {
        let unread = |flags: &[Cell<bool>]| flags.iter().position(|it| !it.get());
        if let Some(index) = unread(&self.has_read_attribute) {
            refuse!(
                "has no kernel with the attribute `{}`",
                self.node.attributes[index].name.escape_debug()
            );
        }
        if let Some(index) = unread(&self.has_read_input) {
            refuse!("has no kernel with input {}", index + 1);
        }
        Ok(())
    }
}
