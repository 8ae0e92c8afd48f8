use beamfence::prelude::*;

pub(super) struct Add {
    terms: Option<[Token<u64>; 2]>,
    expect: Option<u64>,
    out: PutToken<u64>,
}

/// Puts the sum of two integers: the module of the `grid100` workload.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The two integers. Without them it puts the event number.
    inputs: Option<[Tag; 2]>,
    /// Fails unless the sum is this multiple of the event number.
    expect: Option<u64>,
}

impl Module for Add {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let terms =
            params.inputs.as_ref().map(|tags| tags.each_ref().map(|tag| setup.consumes(tag)));
        Ok(Self { terms, expect: params.expect, out: setup.produces() })
    }
}

impl Producer for Add {
    fn produce(&mut self, event: &mut Event) -> Result {
        let sum = match &self.terms {
            Some([a, b]) => event.get(a)?.wrapping_add(*event.get(b)?),
            None => event.id().event,
        };
        match self.expect {
            Some(factor) if sum != factor.wrapping_mul(event.id().event) => Err(wrong(sum, factor)),
            _ => event.put(&self.out, sum),
        }
    }
}

#[cold]
fn wrong(sum: u64, factor: u64) -> Error {
    Error::new(format_args!("the sum is {sum}, not {factor} times the event number"))
}
