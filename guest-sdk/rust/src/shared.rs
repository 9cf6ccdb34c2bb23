//! State that a handler shares with its answers.

use std::future::poll_fn;
use std::task::Poll;

use crate::watched::Watched;
use crate::{Result, attempts, cancel};

/// A value that the handler and its [answers](crate::Context::on_ask) can all read and change.
///
/// The handle is `Copy`, so an `async move` closure captures it with no clone, and no borrow can be held across an
/// `.await`. In return the value is never freed, so make it once and not in a loop.
///
/// ```no_run
/// # use stepwell_sdk::{Context, Result, Shared};
/// # async fn cart(ctx: Context) -> Result<Vec<String>> {
/// let items = Shared::new(Vec::new());
/// ctx.on_ask("add", async move |item: String| {
///     items.update(|items| items.push(item));
///     Ok(items.get())
/// })?;
/// items.until(|items| items.len() >= 3).await?;
/// ctx.finish_asks().await?;
/// # Ok(items.get())
/// # }
/// ```
pub struct Shared<T: 'static>(&'static Watched<T>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Shared<T> {}

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Box::leak(Box::new(Watched::new(value))))
    }

    /// Returns a clone of the value.
    pub fn get(self) -> T
    where
        T: Clone,
    {
        self.0.read(T::clone)
    }

    /// Replaces the value. Panics in a step's body, as [`Self::update`] does.
    pub fn set(self, value: T) {
        self.update(|current| *current = value);
    }

    /// Changes the value, and returns what `change` returns.
    ///
    /// Panics if `change` uses this same handle. It also panics in a step's body, since a replay would skip the change.
    pub fn update<R>(self, change: impl FnOnce(&mut T) -> R) -> R {
        assert!(!attempts::in_body(), "a step's body cannot change a `Shared`; return the value from the step");
        self.0.update(change)
    }

    /// Waits until the value meets the condition. This is no operation, but a cancel fails it with `cancelled` as if it
    /// were one, so that the handler can clean up.
    pub async fn until(self, mut condition: impl FnMut(&T) -> bool) -> Result<()> {
        let is_interruptible = cancel::failure().is_none() && !attempts::in_body();
        poll_fn(|context| match self.0.poll_until(context, &mut condition) {
            Poll::Pending if is_interruptible => cancel::poll(context).map(Err),
            progress => progress.map(Ok),
        })
        .await
    }
}
