//! The table of functions that plug-ins call. Their references and lifetimes are the promises of beamfence.h.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use super::abi::{self, Text};
use super::call::{Call, Context, only_in};
use super::object::Owned;
use super::products::Columns;
use super::{cuda, types};
use crate::error::Error;
use crate::module::Promise;

/// Not under `beamfence::`, so that the command line adds the module and the event to its lines.
const LOG_TARGET: &str = "plugin";

type Failure = *const c_char;
type Out<'a, T> = &'a mut MaybeUninit<T>;

/// Declares `bf_host` and its functions, in its order. Later releases may only append.
macro_rules! table {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {
        #[repr(C)]
        pub(super) struct Host {
            size: usize,
            cuda: *const c_void,
            $($name: extern "C" fn($($type),*) $(-> $result)?,)*
        }

        $(extern "C" fn $name($($argument: $type),*) $(-> $result)? $body)*

        pub(super) fn table() -> &'static Host {
            static TABLE: LazyLock<Host> =
                LazyLock::new(|| Host { size: size_of::<Host>(), cuda: cuda::calls(), $($name),* });
            &TABLE
        }
    };
}

// SAFETY: it is never written, and `cuda` points to a table that is not either.
unsafe impl Sync for Host {}
// SAFETY: it owns nothing.
unsafe impl Send for Host {}

table! {
    fn log(level: u32, message: Text) {
        let message = message.text();
        let message = message.trim_end();
        // A subscriber's panic has nobody to go to.
        _ = Error::catch_panic(|| match level {
            0 => tracing::debug!(target: LOG_TARGET, "{message}"),
            1 => tracing::info!(target: LOG_TARGET, "{message}"),
            2 => tracing::warn!(target: LOG_TARGET, "{message}"),
            _ => tracing::error!(target: LOG_TARGET, "{message}"),
        });
    }

    fn settle(promise: Box<Promise<()>>, problem: Option<&Text>) {
        _ = Error::catch_panic(|| match problem {
            Some(problem) => promise.fail(Error::new(problem.text())),
            None => promise.fulfil(()),
        });
    }

    fn fail(call: &mut Call, parameter: Text, problem: Text) {
        call.fail(parameter, problem);
    }

    fn position(call: &mut Call, position: Out<abi::Position>) -> Failure {
        answer(call, position, |context| Ok(context.position()))
    }

    fn add_type(call: &mut Call, kind: &abi::Type) -> Failure {
        call.serve(|context| {
            let Context::Listing(types) = context else { return Err(only_in("its entry")) };
            types.push(types::module_type(kind)?);
            Ok(())
        })
    }

    fn label(call: &mut Call, label: Out<Text<'static>>) -> Failure {
        answer(call, label, |context| Ok(context.making()?.label()))
    }

    fn backend(call: &mut Call, name: Out<Text<'static>>) -> Failure {
        answer(call, name, |context| Ok(context.making()?.backend()))
    }

    fn seed(call: &mut Call, seed: Out<u64>) -> Failure {
        answer(call, seed, |context| Ok(context.making()?.seed()))
    }

    fn path(call: &mut Call, written: Text, resolved: Out<Text<'static>>) -> Failure {
        answer(call, resolved, |context| Ok(context.making()?.path(written)))
    }

    fn consumes(call: &mut Call, tag: Text, product: &abi::Product, token: Out<u64>) -> Failure {
        answer(call, token, |context| context.making()?.consumes(&(*tag.text()).into(), product))
    }

    fn produces(call: &mut Call, instance: Text, product: &abi::Product, token: Out<u64>) -> Failure {
        answer(call, token, |context| context.making()?.produces(&instance.text(), product))
    }

    fn counter(call: &mut Call, name: Text, number: Out<*mut u64>) -> Failure {
        answer(call, number, |context| Ok(context.making()?.counter(&name.text())))
    }

    fn find_shared(call: &mut Call, kind: &abi::ObjectType, pointer: Out<*mut c_void>) -> Failure {
        answer(call, pointer, |context| context.making()?.find_shared(&kind.foreign()))
    }

    fn share(call: &mut Call, kind: &abi::ObjectType, object: abi::Object) -> Failure {
        call.serve(|context| context.making()?.share(kind.foreign(), Owned::new(object)))
    }

    fn rng_key(call: &mut Call, key: Out<u64>) -> Failure {
        answer(call, key, |context| Ok(context.event()?.event().rng().key()))
    }

    fn has(call: &mut Call, token: u64, is_there: Out<u32>) -> Failure {
        answer(call, is_there, |context| context.event()?.has(token).map(u32::from))
    }

    fn get_object(call: &mut Call, token: u64, pointer: Out<*mut c_void>) -> Failure {
        answer(call, pointer, |context| context.event()?.get_object(token))
    }

    fn get_table(call: &mut Call, token: u64, rows: Out<abi::Rows>, columns: Columns) -> Failure {
        answer(call, rows, |context| context.event()?.get_table(token, columns))
    }

    fn put_object(call: &mut Call, token: u64, object: abi::Object) -> Failure {
        let object = Owned::new(object);
        call.serve(|context| match context {
            Context::Condition(condition) => condition.put_object(token, object),
            _ => context.event()?.put_object(token, object),
        })
    }

    fn make_table(call: &mut Call, token: u64, is_counted: u32, rows: &mut abi::Rows, columns: Columns) -> Failure {
        call.serve(|context| match context {
            Context::Condition(condition) => condition.make_table(token, rows.capacity, columns),
            _ => context.event()?.make_table(token, is_counted != 0, rows, columns),
        })
    }

    fn promise(call: &mut Call, promise: Out<Box<Promise<()>>>) -> Failure {
        answer(call, promise, |context| context.event()?.promise().map(Box::new))
    }

    fn stream(call: &mut Call, stream: Out<usize>) -> Failure {
        answer(call, stream, |context| Ok(context.ports()?.stream()))
    }
}

#[inline]
fn answer<'a, 'e, T>(
    call: &mut Call<'a, 'e>,
    out: Out<'_, T>,
    work: impl FnOnce(&mut Context<'a, 'e>) -> crate::Result<T>,
) -> Failure {
    call.serve(|context| work(context).map(|value| _ = out.write(value)))
}
