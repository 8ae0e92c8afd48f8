//! Compiles a file as an ONNX model, for a few numbers of columns, and runs it on three events.

use beamfence_onnx::{Columns, Interface, Model, Program, Request, Rows};

pub fn run(input: &[u8]) {
    std::fs::write("net.onnx", input).unwrap();
    let Ok(model) = Model::read("net.onnx".as_ref()) else { return };
    for (inputs, outputs, pad) in [(6, 1, None), (24, 24, None), (24, 4, None), (4, 24, Some(0.0))]
    {
        let request =
            Request { inputs: Columns::InOrder(inputs), outputs: Columns::InOrder(outputs), pad };
        let Ok(interface) = Interface::new(&model, &request) else { continue };
        if let Ok(program) = Program::compile(&model, &interface) {
            let values = Vec::from_iter((0..5 * inputs).map(|at| at as f32 / 7.0 - 3.0));
            _ = program.run(Rows { values: &values, counts: &[0, 1, 4] });
        }
    }
}
