//! WASI 0.2 with nothing behind it.
//!
//! The clocks are the scheduler's, randomness is seeded, and output goes to the policy log. Every other
//! function gets the emptiest answer that its type allows, so any 0.2 release and package links.

use cugate_core::{SECOND, text};
use wasmtime::component::types::{ComponentInstance, ComponentItem};
use wasmtime::component::{ComponentType, LinkerInstance, Lower, Resource, ResourceType, Type, Val};
use wasmtime::{Engine, Result, bail, format_err};

use crate::host::{Context, Host, charge};

/// No resource has any state, so one type stands for them all.
type Handle = Resource<()>;

/// The most that one call takes or gives.
const CHUNK: u64 = 64 << 10;
/// The extra fuel of a refused call, which is dynamically typed and therefore slow.
const REFUSAL_FUEL: usize = 2000;
/// How the error types of streams, sockets, files and HTTP say no.
const DENIALS: [&str; 4] = ["closed", "access-denied", "access", "HTTP-request-denied"];

#[derive(ComponentType, Lower)]
#[component(record)]
struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "writing never fails, but its type must say how it could")]
enum StreamError {
    #[component(name = "last-operation-failed")]
    LastOperationFailed(Handle),
    #[component(name = "closed")]
    Closed,
}

/// Defines all that a component imports from `interface`, which is named without its version.
pub fn define(
    linker: &mut LinkerInstance<Host>,
    engine: &Engine,
    interface: &str,
    imported: &ComponentInstance,
) -> Result<()> {
    for (name, item) in imported.exports(engine) {
        match item.ty {
            ComponentItem::Resource(_) => {
                linker.resource(name, ResourceType::host::<()>(), |mut cx, _| charge(&mut cx, 0).map(drop))?
            }
            ComponentItem::ComponentFunc(_) => define_function(linker, interface, name)?,
            _ => {}
        }
    }
    Ok(())
}

fn define_function(linker: &mut LinkerInstance<Host>, interface: &str, name: &str) -> Result<()> {
    let datetime = |nanos| (Datetime { seconds: nanos / SECOND, nanoseconds: (nanos % SECOND) as u32 },);
    match (interface, name.strip_prefix("[method]").unwrap_or(name)) {
        // Go's runtime takes zero for a broken clock, and a policy starts at zero.
        ("wasi:clocks/monotonic-clock", "now") => {
            linker.func_wrap(name, |mut cx, ()| Ok((charge(&mut cx, 0)?.now.max(1),)))
        }
        ("wasi:clocks/monotonic-clock", "resolution") => {
            linker.func_wrap(name, |mut cx, ()| charge(&mut cx, 0).map(|_| (1u64,)))
        }
        ("wasi:clocks/wall-clock", "now") => {
            linker.func_wrap(name, move |mut cx, ()| Ok(datetime(charge(&mut cx, 0)?.now)))
        }
        ("wasi:clocks/wall-clock", "resolution") => {
            linker.func_wrap(name, move |mut cx, ()| charge(&mut cx, 0).map(|_| datetime(1)))
        }
        (_, "get-random-u64" | "get-insecure-random-u64") => {
            linker.func_wrap(name, |mut cx, ()| Ok((random(&mut cx)?,)))
        }
        (_, "insecure-seed") => linker.func_wrap(name, |mut cx, ()| Ok(((random(&mut cx)?, random(&mut cx)?),))),
        (_, "get-random-bytes" | "get-insecure-random-bytes") => linker.func_wrap(name, random_bytes),
        (_, "output-stream.check-write") => {
            linker.func_wrap(name, |mut cx, _: (Handle,)| charge(&mut cx, 0).map(|_| (Ok::<_, StreamError>(CHUNK),)))
        }
        (_, "output-stream.write" | "output-stream.blocking-write-and-flush") => {
            linker.func_wrap(name, |cx, (_, bytes): (Handle, Vec<u8>)| write(cx, &bytes))
        }
        (_, "output-stream.flush" | "output-stream.blocking-flush") => {
            linker.func_wrap(name, |cx, _: (Handle,)| write(cx, &[]))
        }
        // Time stands still within a hook, so nothing is waited for.
        ("wasi:io/poll", "pollable.ready") => {
            linker.func_wrap(name, |mut cx, _: (Handle,)| charge(&mut cx, 0).map(|_| (true,)))
        }
        ("wasi:io/poll", "poll") => linker.func_wrap(name, |mut cx, (all,): (Vec<Handle>,)| {
            charge(&mut cx, all.len() * 100)?;
            Ok(((0..all.len() as u32).collect::<Vec<_>>(),))
        }),
        ("wasi:cli/exit", _) => linker.func_new(name, |_, _, _, _| bail!("it called exit")),
        _ => define_refusal(linker, interface, name),
    }
}

fn random(context: &mut Context) -> Result<u64> {
    Ok(charge(context, 0)?.random.u64(..))
}

fn random_bytes(mut context: Context, (length,): (u64,)) -> Result<(Vec<u8>,)> {
    if length > 16 * CHUNK {
        bail!("it asked for {length} random bytes at once; the most is {}", 16 * CHUNK);
    }
    let mut bytes = vec![0; length as usize];
    charge(&mut context, bytes.len())?.random.fill(&mut bytes);
    Ok((bytes,))
}

fn write(mut context: Context, bytes: &[u8]) -> Result<(Result<(), StreamError>,)> {
    // Each byte is charged as a line of the log, which at worst it is.
    let host = charge(&mut context, bytes.len() * 32)?;
    host.log.write(host.now, bytes, &mut host.actions);
    Ok((Ok(()),))
}

fn define_refusal(linker: &mut LinkerInstance<Host>, interface: &str, name: &str) -> Result<()> {
    let full_name = format!("{}#{}", text::clip(interface, 100), text::clip(name, 100));
    linker.func_new(name, move |mut cx, function, arguments, results| {
        for argument in arguments {
            release(&mut cx, argument)?;
        }
        charge(&mut cx, REFUSAL_FUEL)?;
        for (result, ty) in results.iter_mut().zip(function.results()) {
            *result = match ty {
                Type::Own(_) => Val::Resource(Handle::new_own(0).try_into_resource_any(&mut cx)?),
                ty => nothing(&ty).ok_or_else(|| format_err!("it called {full_name}, which a policy may not use"))?,
            };
        }
        Ok(())
    })
}

/// Pays for an argument that was lifted, and drops the handles in it.
fn release(context: &mut Context, value: &Val) -> Result<()> {
    let bytes = if let Val::String(text) = value { text.len() } else { 0 };
    let left = context.get_fuel()?.saturating_sub((size_of::<Val>() + bytes) as u64);
    context.set_fuel(left)?;
    match value {
        Val::Resource(handle) => handle.resource_drop(context),
        Val::List(items) | Val::Tuple(items) => items.iter().try_for_each(|item| release(context, item)),
        Val::Record(fields) => fields.iter().try_for_each(|(_, field)| release(context, field)),
        Val::Option(Some(inner)) | Val::Variant(_, Some(inner)) | Val::Result(Ok(Some(inner)) | Err(Some(inner))) => {
            release(context, inner)
        }
        _ => Ok(()),
    }
}

/// The value of a type that says "there is none" or "denied".
fn nothing(ty: &Type) -> Option<Val> {
    Some(match ty {
        Type::List(_) => Val::List(Vec::new()),
        Type::Option(_) => Val::Option(None),
        Type::String => Val::String(String::new()),
        Type::Result(result) => Val::Result(Err(match result.err() {
            Some(error) => Some(Box::new(nothing(&error)?)),
            None => None,
        })),
        Type::Enum(cases) => Val::Enum(cases.names().find(|name| DENIALS.contains(name))?.into()),
        Type::Variant(cases) => {
            Val::Variant(cases.cases().find(|case| DENIALS.contains(&case.name))?.name.into(), None)
        }
        _ => return None,
    })
}
