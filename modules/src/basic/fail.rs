use beamfence::prelude::*;

use super::Inputs;

/// Fails in one event, to try out error handling. In the others it puts the event number.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// Products of any type to wait for.
    #[serde(default)]
    inputs: Vec<Tag>,
    /// The number of the event that fails.
    event: u64,
    /// How it fails.
    #[serde(default)]
    how: How,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum How {
    /// Returns an error.
    #[default]
    Error,
    /// Panics.
    Panic,
    /// Never returns.
    Hang,
    /// Launches a kernel that faults.
    Device,
}

pub(super) struct Fail {
    inputs: Inputs,
    event: u64,
    how: How,
    kernel: Option<Kernel<(bool,)>>,
    out: PutToken<u64>,
}

fn fault(now: bool) {
    assert!(!now, "the kernel faulted, as configured");
}

impl Module for Fail {
    type Params = Params;

    fn new(&Params { ref inputs, event, how }: &Params, setup: &mut Setup) -> Result<Self> {
        // SAFETY: the kernel touches no memory.
        let declare = || unsafe { setup.kernel(cuda!("fail.cu"), "fault", fault) };
        let kernel = (how == How::Device).then(declare);
        Ok(Self { inputs: Inputs::new(inputs, setup), event, how, kernel, out: setup.produces() })
    }
}

impl Producer for Fail {
    fn produce(&mut self, event: &mut Event) -> Result {
        self.inputs.require(|token| event.get(token))?;
        let now = event.id().event == self.event;
        // Every event launches, so that the fault also happens inside graphs and batches.
        if let Some(kernel) = &self.kernel {
            event.queue().launch(kernel, Grid::new(1, 1), (now,))?;
        }
        match self.how {
            How::Error if now => bail!("an error, as configured"),
            How::Panic if now => panic!("a panic, as configured"),
            How::Hang if now => loop {
                std::thread::park();
            },
            _ => event.put(&self.out, event.id().event),
        }
    }
}
