//! Matrix products, all as sums over labelled axes in Einstein's manner.

use std::collections::BTreeMap;

use super::Lowering;
use super::call::Call;
use super::formula::of;
use super::tensor::{Dim, Sort, Tensor, numbers_in};
use crate::error::{refuse, require};
use crate::function::Fold;
use crate::graph::{Dense, Lowered};

pub type Label = usize;

/// Those of axes that no letter names. They count up from a tensor's last such axis.
pub fn unnamed(count: usize) -> impl Iterator<Item = Label> {
    (256..256 + count).rev()
}

fn letters(text: &str) -> impl Iterator<Item = Label> {
    text.bytes().map(Label::from)
}

/// A tensor with a label for each axis.
#[derive(Clone, Copy)]
pub struct Factor<'a>(pub &'a Tensor, pub &'a [Label]);

impl Factor<'_> {
    fn dim(&self, label: Label) -> Dim {
        self.1.iter().position(|&it| it == label).map_or(Dim::ONE, |axis| self.0.dims[axis])
    }
}

type Dims = BTreeMap<Label, Dim>;

fn dims_of(labels: &[Label], dims: &Dims) -> Vec<Dim> {
    labels.iter().map(|label| dims[label]).collect()
}

impl Lowering<'_> {
    /// With these axes, along which it is repeated if it lacks them. Those that it loses have one number.
    fn arranged(
        &mut self,
        Factor(tensor, own): Factor<'_>,
        labels: &[Label],
        dims: &Dims,
    ) -> Lowered<Tensor> {
        let places =
            Vec::from_iter(own.iter().map(|label| labels.iter().position(|it| it == label)));
        let number = |index: &[usize]| tensor.at(|axis| places[axis].map_or(0, |it| index[it]));
        self.build(dims_of(labels, dims), Sort::Float, number)
    }

    /// The product, summed over the labels that are not `kept`.
    pub(super) fn contract(
        &mut self,
        a: Factor<'_>,
        b: Factor<'_>,
        kept: &[Label],
    ) -> Lowered<Tensor> {
        let is_once =
            |labels: &[Label]| (0..labels.len()).all(|at| !labels[..at].contains(&labels[at]));
        let mut dims = Dims::new();
        for Factor(tensor, labels) in [a, b] {
            require!(labels.len() == tensor.rank(), "has an input of {} axes", tensor.rank());
            require!(is_once(labels), "has no kernel for a diagonal");
            for (&label, &dim) in labels.iter().zip(&tensor.dims) {
                dims.insert(label, dims.get(&label).map_or(Ok(dim), |it| it.broadcast(dim))?);
            }
        }
        require!(
            kept.iter().all(|it| dims.contains_key(it)) && is_once(kept),
            "has a wrong equation"
        );
        let summed = Vec::from_iter(dims.keys().copied().filter(|label| !kept.contains(label)));
        let all = [kept, &summed].concat();

        let (x, weights) = if self.is_constant(b.0) { (a, b) } else { (b, a) };
        let is_layer = self.is_constant(weights.0)
            && weights.0.rows_axis().is_none()
            && !self.is_constant(x.0)
            && dims.values().all(|dim| dim.size > 0)
            && summed.iter().all(|label| !dims[label].has_rows);
        if is_layer {
            return self.dense_layer(x, weights, (kept, &summed), &dims);
        }
        // As large as a dense layer's work, this is not absurd, but only more than the lists can hold.
        self.graph
            .reserve(dims.values().fold(1, |product, dim| dim.size.saturating_mul(product)))?;
        let (a, b) = (&self.arranged(a, &all, &dims)?, &self.arranged(b, &all, &dims)?);
        let products = self.evaluate(of(a) * b)?;
        let sums = self.fold(Fold::Sum, &products, &Vec::from_iter(kept.len()..all.len()))?;
        sums.reshaped(dims_of(kept, &dims))
    }

    fn dense_layer(
        &mut self,
        x: Factor<'_>,
        weights: Factor<'_>,
        (kept, summed): (&[Label], &[Label]),
        dims: &Dims,
    ) -> Lowered<Tensor> {
        let (mut groups, mut positions, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for &label in kept {
            match (x.dim(label).size > 1, weights.dim(label).size > 1) {
                (true, true) => groups.push(label),
                (false, true) => outputs.push(label),
                (_, false) => positions.push(label),
            }
        }
        let operands = self.arranged(x, &[&groups, &positions, summed].concat(), dims)?;
        let matrices = self.arranged(weights, &[&groups, summed, &outputs].concat(), dims)?;
        let size = |labels: &[Label]| numbers_in(&dims_of(labels, dims));
        let dense = Dense {
            groups: size(&groups)?,
            positions: size(&positions)?,
            depth: size(summed)?,
            outputs: size(&outputs)?,
            weights: self.graph.values(&matrices.scalars).expect("they are constant").into(),
            bias: None,
            has_relu: false,
        };
        let labels = [groups, positions, outputs].concat();
        let results = self.graph.dense(dense, &operands.scalars)?;
        let results = Tensor::new(dims_of(&labels, dims), Sort::Float, results.into())?;
        self.arranged(Factor(&results, &labels), kept, dims)
    }

    /// Unlike `Einsum`, the products of matrices do not broadcast the axis that they sum over.
    pub(super) fn matrix_product(
        &mut self,
        a: Factor<'_>,
        b: Factor<'_>,
        kept: &[Label],
    ) -> Lowered<Tensor> {
        let is_whole = |it: &Factor<'_>| it.1.len() == it.0.rank();
        require!(
            is_whole(&a) && is_whole(&b),
            "has inputs of {} and {} axes",
            a.0.rank(),
            b.0.rank()
        );
        for &label in a.1.iter().filter(|label| !kept.contains(label)) {
            let (given, taken) = (a.dim(label), b.dim(label));
            require!(given == taken, "multiplies an axis of {given} with one of {taken}");
        }
        self.contract(a, b, kept)
    }

    pub(super) fn gemm(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let labels = |flag, plain, transposed| {
            Vec::from_iter(letters(if call.flag(flag) { transposed } else { plain }))
        };
        let (of_a, of_b) = (labels("transA", "mk", "km"), labels("transB", "kn", "nk"));
        let (a, b) = (Factor(call.floats(0)?, &of_a), Factor(call.floats(1)?, &of_b));
        let product = self.matrix_product(a, b, &Vec::from_iter(letters("mn")))?;
        let mut times = |tensor, name| match call.float(name, 1.0) {
            1.0 => Ok(Tensor::clone(tensor)),
            factor => self.evaluate(of(tensor) * factor),
        };
        let product = times(&product, "alpha")?;
        call.ignore(&["beta"]);
        match call.optional_floats(2)?.map(|bias| times(bias, "beta")).transpose()? {
            Some(bias) => self.add_bias(&product, &bias),
            None => Ok(product),
        }
    }

    pub(super) fn matmul(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (a, b) = (call.floats(0)?, call.floats(1)?);
        let labels = |rank: usize, matrix| match rank.checked_sub(2) {
            Some(stacked) => Vec::from_iter(unnamed(stacked).chain(letters(matrix))),
            None => letters("k").collect(),
        };
        let (of_a, of_b) = (labels(a.rank(), "mk"), labels(b.rank(), "kn"));
        let free = letters("mn").filter(|label| of_a.contains(label) || of_b.contains(label));
        let kept = Vec::from_iter(unnamed(a.rank().max(b.rank()).saturating_sub(2)).chain(free));
        self.matrix_product(Factor(a, &of_a), Factor(b, &of_b), &kept)
    }

    pub(super) fn einsum(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let equation = call.text("equation", "").replace(' ', "");
        let terms =
            equation.split_once("->").and_then(|(from, to)| Some((from.split_once(',')?, to)));
        let Some(((of_a, of_b), kept)) =
            terms.filter(|((_, of_b), _)| !of_b.contains(',') && equation.len() < 256)
        else {
            refuse!("has a kernel only for two inputs, with `->`");
        };
        let (a, b) = (call.floats(0)?, call.floats(1)?);
        let dots = |term: &str, tensor: &Tensor| {
            (tensor.rank() + 3).saturating_sub(term.len()) * term.matches("...").count()
        };
        let labels = |term: &str, dots| match term.split_once("...") {
            Some((before, after)) => {
                Vec::from_iter(letters(before).chain(unnamed(dots)).chain(letters(after)))
            }
            None => letters(term).collect(),
        };
        let (dots_a, dots_b) = (dots(of_a, a), dots(of_b, b));
        let kept = labels(kept, dots_a.max(dots_b));
        self.contract(Factor(a, &labels(of_a, dots_a)), Factor(b, &labels(of_b, dots_b)), &kept)
    }
}
