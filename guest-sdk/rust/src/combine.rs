//! Awaiting several operations at once. Steps that are pending together run side by side.

use std::pin::pin;

use futures_util::{StreamExt, TryFutureExt, TryStreamExt, future, stream};

use crate::{Failure, Result};

/// Which side of a [`race`] won.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Either<A, B> {
    First(A),
    Second(B),
}

/// Awaits both.
pub async fn join<A: IntoFuture, B: IntoFuture>(first: A, second: B) -> (A::Output, B::Output) {
    future::join(first.into_future(), second.into_future()).await
}

/// Awaits all, and gives their outputs in the order given.
pub async fn join_all<F: IntoFuture>(all: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    future::join_all(all.into_iter().map(F::into_future)).await
}

/// Awaits `work` for each item, at most `limit` at a time, and gives the values in the order of the items.
///
/// The first failure is the result, and abandons the rest.
pub async fn map<I, T, F>(
    items: impl IntoIterator<Item = I>,
    limit: usize,
    mut work: impl FnMut(I) -> F,
) -> Result<Vec<T>>
where
    F: IntoFuture<Output = Result<T>>,
{
    if limit == 0 {
        return Err(Failure::permanent("invalid-option", "the limit of `map` must be at least 1"));
    }
    let numbered =
        items.into_iter().enumerate().map(|(index, item)| work(item).into_future().map_ok(move |value| (index, value)));
    let mut values: Vec<_> = stream::iter(numbered).buffer_unordered(limit).try_collect().await?;
    values.sort_unstable_by_key(|&(index, _)| index);
    Ok(values.into_iter().map(|(_, value)| value).collect())
}

/// Gives the output of whichever is ready first, and abandons the other, which consumes no event.
///
/// A step that loses has its body dropped. In edition 1, the race first waits for an attempt that has started.
pub async fn race<A: IntoFuture, B: IntoFuture>(first: A, second: B) -> Either<A::Output, B::Output> {
    match future::select(pin!(first.into_future()), pin!(second.into_future())).await {
        future::Either::Left((output, _)) => Either::First(output),
        future::Either::Right((output, _)) => Either::Second(output),
    }
}

/// Like [`race`], and also gives the winner's index. Panics if there is none.
pub async fn race_all<F: IntoFuture>(all: impl IntoIterator<Item = F>) -> (usize, F::Output) {
    let (output, index, _losers) = future::select_all(all.into_iter().map(|one| Box::pin(one.into_future()))).await;
    (index, output)
}
