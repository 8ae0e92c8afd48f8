//! The C++ objects that the host owns.

use std::any::Any;
use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use super::abi;
use super::call::{Call, Context};
use crate::device::{Device, Queue};
use crate::error::{Error, Result};
use crate::product::{Forms, Product, Upload};

/// A device that stays open for as long as a destructor may need it, which can be longer than its job.
pub(super) fn hold(device: &Device) -> Arc<Device> {
    Arc::new(Device::new(device.memory.clone(), Vec::new()))
}

/// A module, a product, an item or a shared object.
pub(super) struct Owned {
    raw: abi::Object,
    device: OnceLock<Arc<Device>>,
}

// SAFETY: a plug-in's objects may be used and destroyed on any thread, as its manual says.
unsafe impl Send for Owned {}
// SAFETY: it gives out only the pointer. What may be called at once is up to whoever calls.
unsafe impl Sync for Owned {}

impl Owned {
    /// `raw` is null, or has just been handed over by the plug-in.
    pub fn new(raw: abi::Object) -> Self {
        Self { raw, device: OnceLock::new() }
    }

    pub fn pointer(&self) -> *mut c_void {
        self.raw.pointer
    }

    /// Its destructor runs on the first device that is given here.
    pub fn place_on(&self, device: &Arc<Device>) {
        self.device.get_or_init(|| device.clone());
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let abi::Object { pointer, destroy: Some(destroy) } = self.raw else { return };
        let device = self.device.get().map(Arc::as_ref);
        // SAFETY: the plug-in gave this function for this object, which is not used again.
        let call =
            || Call::direct(device, Context::Nowhere, |call| unsafe { destroy(pointer, call) });
        if let Err(error) = Error::catch(call) {
            tracing::error!("a destructor in a plug-in failed: {error}");
        }
    }
}

/// A product or a source's item. The plan knows its C++ type.
#[derive(Clone)]
pub(super) struct Object(Arc<(Owned, Arc<dyn Any + Send + Sync>)>);

impl Object {
    /// It keeps the module that made it, whose members its destructor may use.
    pub fn new(
        owned: Owned,
        device: Option<&Arc<Device>>,
        maker: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        device.into_iter().for_each(|device| owned.place_on(device));
        Self(Arc::new((owned, maker)))
    }

    pub fn pointer(&self) -> *mut c_void {
        self.0.0.pointer()
    }
}

impl Product for Object {
    fn forms(forms: &mut Forms<Self>) {
        forms.upload::<Recipe>();
    }
}

/// The host form of a condition's object. Its "upload" makes the object, which so happens once for
/// each interval and device.
pub(super) struct Recipe(pub Box<MakeOnDevice>);

type MakeOnDevice = dyn Fn(&Device) -> Result<Object> + Send + Sync;

impl Product for Recipe {}

impl Upload<Recipe> for Object {
    fn upload(Recipe(make): &Recipe, queue: &mut Queue<'_>) -> Result<Self> {
        make(queue.scope().device)
    }
}
