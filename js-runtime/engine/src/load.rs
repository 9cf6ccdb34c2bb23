//! The functions that the builder calls, in this order. The core module exports them, and the component does not.

use std::cell::Cell;

use rquickjs::{Coerced, Context, Ctx, Error, Promise, Result, Runtime, Value, qjs};

use crate::{CONTEXT, RUN, allocator, context, http, json, names, patched, system, task};

/// Deeper calls throw a `RangeError`. The stack has 4 MiB, and the rest is for native code, which does not check it.
const STACK_BYTES: usize = 3800 << 10;

thread_local! {
    static BUNDLE: Cell<&'static [u8]> = const { Cell::new(&[]) };
}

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
    names::intern(ctx)?;
    glue::declare(ctx, "stepwell:task/operations@1.0.0", task::define_operations)?;
    glue::declare(ctx, "stepwell:task/turns@1.0.0", task::define_turns)?;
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

/// Takes over the bundle's text, which ends in a zero byte. Functions point into it for their source.
#[unsafe(no_mangle)]
unsafe extern "C" fn stepwell_keep_bundle(bundle: *const u8, length: usize) {
    // SAFETY: it comes from `stepwell_allocate`, is never freed, and is given once.
    unsafe {
        let bundle = std::slice::from_raw_parts(bundle, length - 1);
        BUNDLE.set(bundle);
        context().with(|ctx| patched::keep_source(&ctx, bundle));
    }
}

/// Returns where the address and the length of the bundle's bytecode are. For bad syntax it prints that, and returns 0.
///
/// The builder calls this in an instance of its own. The parser leaves a heap full of gaps, and what a run reads would
/// then be spread over many more pages.
#[unsafe(no_mangle)]
extern "C" fn stepwell_compile() -> Option<&'static [usize; 2]> {
    let bytecode = context().with(|ctx| reported(&ctx, compile(&ctx)))?;
    Some(Box::leak(Box::new(bytecode)))
}

fn compile(ctx: &Ctx<'_>) -> Result<[usize; 2]> {
    let (raw, bundle, mut length) = (ctx.as_raw().as_ptr(), BUNDLE.get(), 0);
    let flags = qjs::JS_EVAL_TYPE_MODULE | qjs::JS_EVAL_FLAG_COMPILE_ONLY;
    // SAFETY: a zero byte follows the text, and `JS_Eval` returns a reference that the caller owns.
    let bytecode = unsafe {
        let module = qjs::JS_Eval(raw, bundle.as_ptr().cast(), bundle.len() as _, c"bundle.js".as_ptr(), flags as _);
        qjs::JS_WriteObject(raw, &mut length, owned(ctx, module)?.as_raw(), qjs::JS_WRITE_OBJ_BYTECODE as _)
    };
    if bytecode.is_null() { Err(Error::Exception) } else { Ok([bytecode.addr(), length as usize]) }
}

/// Evaluates the bundle's bytecode. Returns false if it has no handler; the reason is printed.
#[unsafe(no_mangle)]
unsafe extern "C" fn stepwell_load(bytecode: *mut u8, length: usize) -> bool {
    // SAFETY: it comes from `stepwell_allocate`.
    let bytecode = unsafe { Vec::from_raw_parts(bytecode, length, length) };
    context().with(|ctx| {
        reported(&ctx, evaluate(&ctx, bytecode));
        // SAFETY: the builder loads one bundle, and the runtime stays in `CONTEXT`.
        unsafe { patched::seal_heap(&ctx) };
        RUN.with(|run| run.get().is_some())
    })
}

fn evaluate(ctx: &Ctx<'_>, mut bytecode: Vec<u8>) -> Result<()> {
    let raw = ctx.as_raw().as_ptr();
    // SAFETY: `stepwell_compile` made the bytecode, from the same text. Each call returns a reference of its own.
    let promise = unsafe {
        let module = qjs::JS_ReadObject(raw, bytecode.as_ptr(), bytecode.len() as _, qjs::JS_READ_OBJ_BYTECODE as _);
        let module = owned(ctx, module)?;
        // The snapshot leaves out zeros.
        bytecode.fill(0);
        std::hint::black_box(bytecode).leak();
        if qjs::JS_ResolveModule(raw, module.as_raw()) < 0 {
            return Err(Error::Exception);
        }
        owned(ctx, qjs::JS_EvalFunction(raw, qjs::JS_DupValue(raw, module.as_raw())))?
    };
    promise.get::<Promise>()?.finish()
}

/// Takes over a reference that QuickJS has returned.
unsafe fn owned<'js>(ctx: &Ctx<'js>, value: qjs::JSValue) -> Result<Value<'js>> {
    Some(unsafe { Value::from_raw(ctx.clone(), value) }).filter(|value| !value.is_exception()).ok_or(Error::Exception)
}

fn reported<T>(ctx: &Ctx<'_>, result: Result<T>) -> Option<T> {
    result.map_err(|error| system::print(&wasip2::cli::stderr::get_stderr(), &describe(ctx, error))).ok()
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
