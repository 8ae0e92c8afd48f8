//! `Onnx`: a neural network on a table's columns.
//!
//! The crate beamfence-onnx does the networks. Here are the three ways of handing it events.

mod columns;
mod in_runtime;
mod network;
mod on_cpu;
mod on_device;
mod params;

use beamfence::prelude::*;
use beamfence::{Backend, Implementation};

use self::in_runtime::InRuntime;
use self::network::{Form, Network};
use self::on_cpu::OnCpu;
use self::on_device::OnDevice;
use self::params::{Engine, Params};

pub(crate) fn register(registry: &mut Registry) {
    registry.choice("Onnx", choose);
}

fn choose(params: &Params, setup: &mut Setup) -> Result<Implementation<Params>> {
    let network = Network::shared(params, setup)?;
    let unit = &network.unit;
    let is_on_device = match params.engine {
        Engine::Auto => setup.backend() != Backend::Cpu,
        engine => engine == Engine::Device,
    };
    let (way, implementation) = match &network.form {
        Form::Kernels(_) if is_on_device => {
            ("kernels on the device", Implementation::producer::<OnDevice>())
        }
        Form::Kernels(_) => ("kernels on the CPU", Implementation::bulk_producer::<OnCpu>()),
        Form::Runtime(session, _) if session.shares_calls() => (
            "ONNX Runtime, with several events in a call",
            Implementation::bulk_or_external_work::<InRuntime>(),
        ),
        Form::Runtime(..) => {
            ("ONNX Runtime, with one event in a call", Implementation::bulk_producer::<OnCpu>())
        }
    };
    match &network.form {
        Form::Kernels(_) => setup.explain(format_args!("a result for {unit}, from {way}")),
        Form::Runtime(_, why) => {
            setup.explain(format_args!("a result for {unit}, from {way}, since {why}"))
        }
    }
    Ok(implementation)
}
