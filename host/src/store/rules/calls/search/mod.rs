//! Lists and counts the runs that match a query, with no index that exists for each combination of filters.
//!
//! A search goes down the keys, from new runs to old. Each move settles every key down to some point, and the next move
//! starts there, so no run is seen twice. There are three moves:
//!
//! - Walk a stretch of a [`Source`], which is an index in the order of the keys. The sparsest one is chosen each time.
//! - Merge the indexes of two labels, if both are common.
//! - Take the greatest keys of a [`Cover`], which is a set that takes some work to put in that order.
//!
//! A move only proposes runs. The statement that reads them checks every condition, so a poor choice costs only time.

mod covers;
mod results;
mod sources;

use std::collections::BTreeSet;
use std::ops::Range;

use self::covers::{Cover, regions};
use self::results::{Listing, Results};
use self::sources::Source;
use super::{LONG, first};
use crate::model::rows::{RunKey, RunRow, Status};
use crate::store::backend::Backend;
use crate::store::rules::statement;
use crate::store::rules::statements::{self, BETWEEN_LABEL};
use crate::store::statement::Name;
use crate::store::statement::Statement;
use crate::store::statement::value::Value;
use crate::store::{Result, RunQuery, RunTally};

type Keys = Range<RunKey>;
type Label = (String, String);

/// How many entries of each source are read to see how sparse it is.
const SAMPLE: usize = 256;
/// The first stretch is short, so that a cover gets its turn soon if few runs match.
const SHORTEST_STRETCH: usize = 4096;
/// Bounds one statement to some tens of milliseconds, after which other readers get their turn.
const LONGEST_STRETCH: usize = 16_384;
/// A cover may be read in full each time, so most are asked only twice: for about a page, and then for many keys.
const COVER_TAKES: [usize; 2] = [1024, LONGEST_STRETCH];
/// Looking a run up costs about as much as merging this many entries of a label's index.
const MERGED_PER_LOOKUP: u64 = 64;

pub async fn list(backend: &impl Backend, query: &RunQuery, limit: usize) -> Result<Vec<RunRow>> {
    Ok(search(backend, query, Listing { rows: Vec::new(), limit }).await?.rows)
}

pub async fn count(backend: &impl Backend, query: &RunQuery) -> Result<RunTally> {
    search(backend, query, RunTally::default()).await
}

async fn search<R: Results>(backend: &impl Backend, query: &RunQuery, results: R) -> Result<R> {
    if is_impossible(query) {
        return Ok(results);
    }
    let stretch = results.wanted().min(LONGEST_STRETCH);
    let mut search = Search { backend, query, sources: Source::all_of(query), results, stretch };
    for (keys, covers) in regions(query) {
        search.region(keys, &covers).await?;
    }
    Ok(search.results)
}

fn is_impossible(query: &RunQuery) -> bool {
    let RunQuery { labels, status, .. } = query;
    // No stored label has a NUL, which PostgreSQL's text cannot hold.
    let is_impossible = |(name, value): &Label| {
        name.contains(BETWEEN_LABEL)
            || name.contains('\0')
            || value.contains('\0')
            || labels.iter().any(|other| other.0 == *name && other.1 != *value)
    };
    let needs_open = query.needs_open() || status.is_some_and(|status| !status.has_ended());
    let needs_ended = query.needs_ended() || status.is_some_and(Status::has_ended);
    labels.iter().any(is_impossible) || (needs_open && needs_ended)
}

struct Search<'a, B, R> {
    backend: &'a B,
    query: &'a RunQuery,
    sources: Vec<Source<'a>>,
    results: R,
    /// How many runs the next walk or merge may propose. It grows while too few of them match.
    stretch: usize,
}

impl<'a, B: Backend, R: Results> Search<'a, B, R> {
    async fn region(&mut self, mut keys: Keys, covers: &[Cover]) -> Result<()> {
        let is_done = |search: &Self, keys: &Keys| keys.is_empty() || search.results.wanted() == 0;
        for take in COVER_TAKES {
            for &cover in covers {
                if !is_done(self, &keys) && !cover.is_usually_small() {
                    keys.end = self.walk(&keys).await?;
                }
                if !is_done(self, &keys) {
                    keys.end = self.take(cover, take, &keys).await?;
                }
            }
        }
        // This cover reads no more than it returns, so it can be asked again and again. A walk alone might pass over
        // every run that has ended.
        while covers.contains(&Cover::Open) && !is_done(self, &keys) {
            keys.end = self.walk(&keys).await?;
            if !is_done(self, &keys) {
                keys.end = self.take(Cover::Open, LONGEST_STRETCH, &keys).await?;
            }
        }
        while !is_done(self, &keys) {
            keys.end = match self.sources[..] {
                // With nothing to choose between, a page is one statement.
                [only] if R::STOPS_EARLY => self.read(only, &keys).await?,
                _ => self.walk(&keys).await?,
            };
        }
        Ok(())
    }

    /// Settles the greatest of `keys` by the sparsest source. Each move returns the lowest key that it settled.
    async fn walk(&mut self, keys: &Keys) -> Result<RunKey> {
        let stretch = self.stretch;
        self.stretch = (8 * stretch).min(LONGEST_STRETCH);
        let mut ranked = Vec::new();
        for source in self.sources.clone() {
            let spanned = match self.sources.len() {
                1 => 0,
                _ => match self.key_after(source, keys, SAMPLE).await? {
                    Some(key) => keys.end - key,
                    None => return self.read(source, keys).await,
                },
            };
            ranked.push((spanned, source));
        }
        ranked.sort_by_key(|&(spanned, _)| std::cmp::Reverse(spanned));
        let (widest, sparsest) = ranked[0];
        if let Some(one) = sparsest.label()
            && let Some((spanned, other)) =
                ranked[1..].iter().find_map(|&(spanned, source)| Some((spanned, source.label()?)))
            && spanned >= widest / MERGED_PER_LOOKUP
        {
            let merge =
                statement!(KEYS_BY_TWO_LABELS, keys.start, keys.end, stretch, &one.0, &one.1, &other.0, &other.1);
            let found = self.backend.select(merge, LONG, first).await?;
            return self.look_up(&found, stretch, keys, &[one, other]).await;
        }
        let start = self.key_after(sparsest, keys, stretch.max(SHORTEST_STRETCH)).await?.unwrap_or(keys.start);
        self.read(sparsest, &(start..keys.end)).await
    }

    /// Settles the cover's `count` greatest of `keys`.
    async fn take(&mut self, cover: Cover, count: usize, keys: &Keys) -> Result<RunKey> {
        let found = cover.greatest_keys(self.backend, self.query, keys, count).await?;
        self.look_up(&found, count, keys, &[]).await
    }

    /// Returns the key of the source's entry that follows its `skipped` greatest.
    async fn key_after(&self, source: Source<'a>, keys: &Keys, skipped: usize) -> Result<Option<RunKey>> {
        Ok(self.backend.select(source.keys(&self.query.namespace, keys, 1, skipped), LONG, first).await?.pop())
    }

    async fn read(&mut self, source: Source<'a>, keys: &Keys) -> Result<RunKey> {
        let walked = source.label();
        let label = walked.into_iter().flat_map(|(name, value)| [name.into(), value.into()]);
        self.collect(source.statements(), keys, walked.as_slice(), label.collect()).await?;
        Ok(keys.start)
    }

    /// Checks the runs that a request for the `asked` greatest of `keys` has found. They are known to have `labels`.
    async fn look_up(&mut self, found: &[RunKey], asked: usize, keys: &Keys, labels: &[&Label]) -> Result<RunKey> {
        if !found.is_empty() {
            let list = Value::List(found.chunk_by(RunKey::eq).map(|repeats| repeats[0].into()).collect());
            self.collect([statements::LIST_BY_KEYS, statements::COUNT_BY_KEYS], keys, labels, vec![list]).await?;
        }
        Ok(found.get(asked - 1).copied().unwrap_or(keys.start))
    }

    /// Runs a statement of `statements/listing.rs`, and adds its rows to the results. The rows all have the `known` labels.
    async fn collect(
        &mut self,
        statements: [Name; 2],
        keys: &Keys,
        known: &[&Label],
        more: Vec<Value<'a>>,
    ) -> Result<()> {
        let RunQuery { namespace, status, handler, version, error_code, parent, created, ended, retried, .. } =
            self.query;
        let mut labels = self.query.labels.iter().filter(|label| !known.contains(label));
        let (name, value) = labels.next().map(|(name, value)| (name, value)).unzip();
        let further = BTreeSet::from_iter(labels.map(|(name, value)| format!("{name}{BETWEEN_LABEL}{value}")));
        let count = further.len();
        let further = Value::List(further.into_iter().map(|label| Value::Text(label.into())).collect());
        let (first_id, last_id) = self.query.id_prefix.as_deref().map(covers::ids_with_prefix).unzip();
        let mut values: Vec<Value> = vec![namespace.into(), status.map(Status::as_str).into(), handler.as_ref().into()];
        values.extend([(*version).into(), error_code.as_ref().into(), (*parent).into()]);
        values.extend([keys.start, keys.end].map(Value::from));
        values.extend([created.since, created.until, ended.since, ended.until].map(Value::from));
        values.extend([first_id.into(), last_id.into(), (*retried).into()]);
        values.extend([name.into(), value.into(), further, count.into()]);
        let RunQuery { has_ended, queue, throttle, .. } = self.query;
        values.extend([(*has_ended).into(), queue.as_ref().into(), throttle.as_ref().into()]);
        values.extend(more);
        values.extend(R::STOPS_EARLY.then(|| self.results.wanted().into()));
        let rows = self.backend.select(Statement::new(R::statement(statements), values), LONG, R::READ).await?;
        self.results.add(rows);
        Ok(())
    }
}
