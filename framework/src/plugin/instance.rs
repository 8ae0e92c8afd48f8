//! A plug-in's module or source, as the scheduler calls it.

use std::ffi::c_void;
use std::ptr::null;
use std::sync::Arc;

use super::call::{Call, Context};
use super::object::{Object, Owned, hold};
use super::ports::Module;
use super::products::{Draft, InEvent};
use super::{abi, cuda};
use crate::device::{Device, Done};
use crate::error::Result;
use crate::module::{
    Acquire, Acquired, Event, Hook, Instance, Item, Level, OWN_TYPE, Record, State, Transition,
    erase_item,
};

/// `&mut self` is what entitles a method to call the C++ instance. Others only keep it alive.
pub(super) struct PluginInstance {
    module: Arc<Module>,
    /// A bit for each hook that it has.
    hooks: u32,
    /// That of its last call, with the address of the original, which is quicker to compare.
    device: Option<(usize, Arc<Device>)>,
}

/// The handle to `device`, which `last` is made to be.
fn held<'a>(last: &'a mut Option<(usize, Arc<Device>)>, device: &Device) -> &'a Arc<Device> {
    let address = std::ptr::from_ref(device).addr();
    last.take_if(|(last, _)| *last != address);
    &last.get_or_insert_with(|| (address, hold(device))).1
}

impl PluginInstance {
    pub fn new(module: Arc<Module>, hooks: u32) -> Self {
        Self { module, hooks, device: None }
    }

    /// The module's last call in an event. Returns whether the event passes.
    fn process(
        &mut self,
        event: &mut Event<'_>,
        draft: &mut Draft,
        item: *const c_void,
    ) -> Result<bool> {
        let (module, device) = (&self.module, held(&mut self.device, event.queue.scope().device));
        let inside = InEvent::new(event, module, device, draft);
        // SAFETY: the instance is of the function's type, and so is the source that has read `item`.
        let passes = Call::record(inside, |call| unsafe {
            (module.functions.process)(module.pointer(), call, item)
        })?;
        draft.put(module, event)?;
        Ok(passes != 0)
    }
}

impl Instance for PluginInstance {
    fn hook(
        &mut self,
        Transition { level, begins, at }: Transition,
        hook: &mut Hook<'_>,
    ) -> Result {
        let (module, device, which) =
            (&self.module, hook.queue.scope().device, abi::hook(level, begins));
        // Every instance has to come here, since this is where it learns its device.
        let is_first = level == Level::Job && begins;
        if is_first {
            module.place_on(held(&mut self.device, device));
            // Left to the first event, opening the GPU would hold up the choice of streams.
            cuda::make_current(device)?;
        }
        if level == Level::Job && !begins {
            cuda::check_use_of_stream()?;
        }
        match module.functions.hook.filter(|_| self.hooks & 1 << which != 0) {
            Some(function) => {
                // SAFETY: the instance is of the function's type.
                let body = |call: &mut Call| unsafe { function(module.pointer(), call, which) };
                Call::direct(Some(device), Context::At(at, hook.stream(), &module.ports), body)
            }
            None if is_first => Ok(()),
            None => hook.do_nothing::<Self>(level, begins),
        }
    }

    fn call(&mut self, event: &mut Event<'_>, passed: &mut bool) -> Result {
        if self.module.functions.read.is_some() {
            return event.with_item(|item, event| self.unpack(item, event));
        }
        self.process(event, &mut Draft::default(), null()).map(|passes| *passed = passes)
    }

    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Acquired> {
        let (module, device) = (&self.module, held(&mut self.device, event.queue().scope().device));
        let acquire = module.functions.acquire.expect("its role has this function");
        let mut draft = Box::new(Draft::default());
        let inside = InEvent::acquiring(event, module, device, &mut draft);
        // SAFETY: the instance is of the function's type.
        Call::record(inside, |call| unsafe { acquire(module.pointer(), call) })?;
        Ok(Acquired::State(draft))
    }

    fn resume(&mut self, event: &mut Event<'_>, mut state: State, _: &Done<'_>) -> Result<bool> {
        self.process(event, state.downcast_mut().expect(OWN_TYPE), null())
    }

    fn read(&mut self) -> Result<Option<Record<Item>>> {
        let (module, mut record) = (&self.module, abi::Record::cleared());
        let read = module.functions.read.expect("its role has this function");
        // SAFETY: the instance is of the function's type.
        let body = |call: &mut Call| unsafe { read(module.pointer(), call, &mut record) };
        let device = self.device.as_ref().map(|(_, device)| device);
        let outcome = Call::direct(device.map(Arc::as_ref), Context::Nowhere, body);
        let item = Object::new(Owned::new(record.item), device, module.clone());
        outcome?;
        Ok((!item.pointer().is_null()).then(|| Record {
            item: erase_item(item),
            number: (record.has_number != 0).then_some(record.number),
            lumi: (record.has_lumi != 0).then_some(record.lumi.into()),
        }))
    }

    fn unpack(&mut self, item: &Item, event: &mut Event<'_>) -> Result {
        let item: &Object = item.downcast_ref().expect(OWN_TYPE);
        event.queue.keep(item.clone());
        self.process(event, &mut Draft::default(), item.pointer()).map(drop)
    }
}
