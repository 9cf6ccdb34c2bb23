//! Makes every panic fail its seed. The runtime swallows a task's panic, and an owner turns its own into a blocked run,
//! so the engine's assertions could otherwise fail unnoticed.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// A simulated host runs all of its tasks on the thread of its seed.
    static FIRST_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `work`, and returns the first panic on this thread as an error, even if something caught that panic.
pub fn forbid<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            FIRST_PANIC.with_borrow_mut(|first| {
                first.get_or_insert_with(|| panic.to_string());
            });
            print(panic);
        }));
    });
    FIRST_PANIC.take();
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    FIRST_PANIC.take().map_or_else(|| result.map_err(|_| "a panic".into()), Err)
}

#[test]
fn a_panic_that_a_task_swallows_is_reported() {
    let runtime = stepwell::internal::Simulated::runtime().unwrap();
    let swallow = || runtime.block_on(async { tokio::spawn(async { panic!("on purpose") }).await.is_err() });
    assert!(forbid(swallow).unwrap_err().contains("on purpose"));
    assert_eq!(forbid(|| 1), Ok(1));
}
