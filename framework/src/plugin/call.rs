//! One call into a plug-in, and how errors get across in both directions.

use std::ffi::{CString, c_char};

use super::ports::{Making, Ports};
use super::products::{InCondition, InEvent};
use super::{abi, cuda};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::id::LumiId;
use crate::module::ModuleType;

/// What a plug-in can reach during a call.
pub(super) enum Context<'a, 'e> {
    Listing(&'a mut Vec<ModuleType>),
    Making(Making<'a, 'e>),
    Event(InEvent<'a, 'e>),
    Condition(InCondition<'a>),
    /// A hook or a question about an interval, with the instance's stream.
    At(LumiId, Option<usize>, &'a Ports),
    Nowhere,
}

/// `bf_call`.
pub(super) struct Call<'a, 'e> {
    pub context: Context<'a, 'e>,
    outcome: Result,
    /// The last error that the plug-in was told of, and the text that it got.
    told: Option<(CString, Error)>,
}

impl<'a, 'e> Call<'a, 'e> {
    /// Makes a call outside any event. `body` calls the plug-in.
    pub fn direct<R>(
        device: Option<&Device>,
        context: Context<'a, 'e>,
        body: impl FnOnce(&mut Self) -> R,
    ) -> Result<R> {
        cuda::direct(device, || Self::run(context, body))
    }

    /// Makes a call in an event.
    pub fn record<R>(event: InEvent<'a, 'e>, body: impl FnOnce(&mut Self) -> R) -> Result<R> {
        // SAFETY: `event` has the queue for this call, and reaches it only through the same pointer.
        unsafe { cuda::record(event.queue_pointer(), || Self::run(Context::Event(event), body)) }
    }

    fn run<R>(context: Context<'a, 'e>, body: impl FnOnce(&mut Self) -> R) -> Result<R> {
        let mut call = Self { context, outcome: Ok(()), told: None };
        let returned = body(&mut call);
        call.outcome.map(|()| returned)
    }

    /// Does what the plug-in has asked for. Returns a `bf_failure`.
    #[inline]
    pub fn serve(&mut self, work: impl FnOnce(&mut Context<'a, 'e>) -> Result) -> *const c_char {
        match Error::catch(|| work(&mut self.context)) {
            Ok(()) => std::ptr::null(),
            Err(error) => self.tell(error),
        }
    }

    #[cold]
    fn tell(&mut self, error: Error) -> *const c_char {
        let text = CString::new(error.to_string().replace('\0', "")).unwrap_or_default();
        self.told.insert((text, error)).0.as_ptr()
    }

    /// An error of the host's own that comes back unchanged keeps its kind and its place.
    pub fn fail(&mut self, parameter: abi::Text<'_>, problem: abi::Text<'_>) {
        self.outcome = Err(match self.told.take_if(|(text, _)| text.as_bytes() == problem.get()) {
            Some((_, error)) => error,
            None if parameter.get().is_empty() => Error::new(problem.text()),
            None => Error::parameter(&parameter.text(), problem.text()),
        });
    }
}

impl<'a, 'e> Context<'a, 'e> {
    pub fn making(&mut self) -> Result<&mut Making<'a, 'e>> {
        if let Self::Making(making) = self { Ok(making) } else { Err(only_in("a constructor")) }
    }

    #[inline]
    pub fn event(&mut self) -> Result<&mut InEvent<'a, 'e>> {
        if let Self::Event(event) = self { Ok(event) } else { Err(only_in("an event")) }
    }

    #[inline]
    pub fn ports(&self) -> Result<&Ports> {
        match self {
            Self::Making(making) => Ok(making.ports),
            Self::Event(inside) => Ok(&inside.module.ports),
            Self::Condition(condition) => Ok(&condition.module.ports),
            Self::At(.., ports) => Ok(ports),
            Self::Listing(_) | Self::Nowhere => Err(only_in("a call of an instance")),
        }
    }

    pub fn position(&mut self) -> abi::Position {
        match self {
            Self::Event(inside) => {
                let event = inside.event();
                abi::Position::new(event.id().lumi_id(), event.id().event, Some(event.stream()))
            }
            Self::Condition(condition) => abi::Position::new(condition.at, 0, None),
            Self::At(at, stream, _) => abi::Position::new(*at, 0, *stream),
            _ => abi::Position::new(LumiId::default(), 0, None),
        }
    }
}

#[cold]
pub(super) fn only_in(place: &str) -> Error {
    Error::new(format_args!("it has asked for something that can be done only in {place}"))
}
