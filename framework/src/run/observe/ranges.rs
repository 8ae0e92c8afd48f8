//! The NVTX ranges of a job that runs under a tool.

use super::nvtx::{Name, Nvtx, Pushed, Started};
use super::timeline::{Call, Phase};
use crate::id::EventId;
use crate::plan::Plan;

pub(super) struct Ranges {
    tool: &'static Nvtx,
    event: Name,
    /// For each module: the name of its `acquire`, and of its other calls.
    modules: Vec<[Name; 2]>,
}

impl Ranges {
    pub fn new(plan: &Plan) -> Option<Self> {
        let tool = Nvtx::attached()?;
        let labels = plan.modules.iter().map(|module| module.full_label()).enumerate();
        let names = |(index, label)| {
            [format!("{label} (acquire)"), label].map(|name| Name::new(&name, index))
        };
        Some(Self { tool, event: Name::new("event", 0), modules: labels.map(names).collect() })
    }

    pub fn event(&self, id: EventId) -> Started {
        self.tool.start(&self.event, id.event)
    }

    pub fn call(&self, call: &Call) -> Pushed {
        let [acquire, other] = &self.modules[call.module as usize];
        self.tool.push(if call.phase == Phase::Acquire { acquire } else { other }, call.event.event)
    }
}
