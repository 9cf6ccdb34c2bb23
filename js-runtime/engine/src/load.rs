//! The functions that the builder calls, in this order. The core module exports them, and the component does not.

use std::ffi::CString;

use rquickjs::{Coerced, Context, Ctx, Error, Promise, Result, Runtime, Value, qjs};

use crate::{CONTEXT, RUN, allocator, context, http, json, keys, patched, system, task};

/// Deeper calls throw a `RangeError`. The stack has 4 MiB, and the rest is for native code, which does not check it.
const STACK_BYTES: usize = 3800 << 10;

/// Creates the engine, which draws the seeds of its hash tables from the host.
#[unsafe(no_mangle)]
extern "C" fn stepwell_start() {
    let runtime = Runtime::new_with_alloc(allocator::Sealable).expect("there is memory for a runtime");
    runtime.set_max_stack_size(STACK_BYTES);
    // Little of what top-level code allocates is garbage.
    runtime.set_gc_threshold(64 << 20);
    let context = Context::full(&runtime).expect("there is memory for a context");
    context.with(|ctx| declare_modules(&ctx)).expect("the native modules are valid");
    CONTEXT.with(|cell| cell.get_or_init(|| context).clone());
}

fn declare_modules(ctx: &Ctx<'_>) -> Result<()> {
    keys::intern(ctx)?;
    glue::declare(ctx, "stepwell:task/operations@1.0.0", task::define_operations)?;
    glue::declare(ctx, "stepwell:task/context@1.0.0", task::define_context)?;
    glue::declare(ctx, "stepwell:engine", system::define)?;
    glue::declare(ctx, "stepwell:engine/http", http::define)?;
    glue::declare(ctx, "stepwell:engine/json", json::define)?;
    glue::declare(ctx, "stepwell:engine/web", web::define)?;
    glue::declare(ctx, "stepwell:engine/crypto", crypto::define)?;
    glue::declare(ctx, "stepwell:engine/intl", intl::define)
}

/// Returns room for an argument of the functions below, each of which takes its arguments over.
#[unsafe(no_mangle)]
extern "C" fn stepwell_allocate(length: usize) -> *mut u8 {
    Box::leak(vec![0; length].into_boxed_slice()).as_mut_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stepwell_add_file(name: *mut u8, name_length: usize, bytes: *mut u8, length: usize) {
    // SAFETY: both come from `stepwell_allocate`, and the name is UTF-8.
    unsafe {
        let name = String::from_raw_parts(name, name_length, name_length);
        glue::files::add(name, Vec::from_raw_parts(bytes, length, length));
    }
}

/// Evaluates the bundle, which ends in a zero byte. Returns false if it has no handler; the reason is printed.
#[unsafe(no_mangle)]
unsafe extern "C" fn stepwell_load(bundle: *mut u8, length: usize) -> bool {
    // SAFETY: it comes from `stepwell_allocate`.
    let bundle = unsafe { Vec::from_raw_parts(bundle, length, length) };
    context().with(|ctx| {
        let evaluated = CString::from_vec_with_nul(bundle)
            .map_err(|error| rquickjs::Exception::throw_syntax(&ctx, &error.to_string()))
            .and_then(|bundle| evaluate(&ctx, bundle));
        if let Err(error) = evaluated {
            system::print(&wasip2::cli::stderr::get_stderr(), &describe(&ctx, error));
            return false;
        }
        // SAFETY: the builder loads one bundle, and the runtime stays in `CONTEXT`.
        unsafe { patched::seal_heap(&ctx) };
        RUN.with(|run| run.get().is_some())
    })
}

fn evaluate(ctx: &Ctx<'_>, bundle: CString) -> Result<()> {
    let bundle = Box::leak(bundle.into_boxed_c_str());
    let length = bundle.count_bytes() as _;
    // SAFETY: the text is never freed, and `JS_Eval` returns a reference that the caller owns.
    let result = unsafe {
        patched::keep_source(ctx, bundle);
        let (name, module) = (c"bundle.js".as_ptr(), qjs::JS_EVAL_TYPE_MODULE as _);
        Value::from_raw(ctx.clone(), qjs::JS_Eval(ctx.as_raw().as_ptr(), bundle.as_ptr(), length, name, module))
    };
    if result.is_exception() {
        return Err(Error::Exception);
    }
    result.get::<Promise>()?.finish()
}

/// Describes an exception that the bundle's own code has not caught.
pub fn describe(ctx: &Ctx<'_>, error: Error) -> String {
    if !error.is_exception() {
        return error.to_string();
    }
    let thrown = ctx.catch();
    let stack = thrown.as_object().and_then(|error| error.get::<_, String>("stack").ok());
    let text = thrown.get::<Coerced<String>>().map_or_else(|error| error.to_string(), |text| text.0);
    format!("{text}\n{}", stack.unwrap_or_default())
}
