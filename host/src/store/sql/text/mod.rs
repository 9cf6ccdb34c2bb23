//! The text of every statement that both stores run. The tests check the query plan of each, on both databases.
//!
//! A statement has one text where the databases agree, and two where they differ:
//!
//! - SQLite is told which index to use, with `INDEXED BY`. PostgreSQL takes no hints, so its plan test checks that it
//!   picks the index that SQLite's text names.
//! - `CROSS JOIN` fixes which table SQLite walks. A lateral subquery with `OFFSET 0` does the same for PostgreSQL.
//! - The functions that build JSON have different names.
//! - SQLite's reader stops when it has a [budget](super::Reading::budget) of bytes. PostgreSQL sends all rows at once,
//!   so its text takes the budget as one more parameter.
//!
//! Parameters are `$1`, `$2` and so on, and a statement must use every number up to its last.

mod asks;
mod blobs;
mod candidates;
mod catalog;
mod children;
mod credentials;
mod journal;
mod listing;
mod published;
mod relays;
mod runs;
mod schedules;
mod tasks;
mod throttles;

pub use self::asks::*;
pub use self::blobs::*;
pub use self::candidates::*;
pub use self::catalog::*;
pub use self::children::*;
pub use self::credentials::*;
pub use self::journal::*;
pub use self::listing::*;
pub use self::published::*;
pub use self::relays::*;
pub use self::runs::*;
pub use self::schedules::*;
pub use self::tasks::*;
pub use self::throttles::*;

/// One statement, in the dialect of each database.
#[derive(Clone, Copy, Debug)]
pub struct Sql {
    pub sqlite: &'static str,
    pub postgres: &'static str,
}

/// Defines a constant for each statement, and `ALL` with the whole list.
macro_rules! statements {
    ($($name:ident = $($shared:literal)? $({ sqlite: $sqlite:expr, postgres: $postgres:expr, })?;)*) => {
        $(pub const $name: Sql = Sql {
            $(sqlite: $shared, postgres: $shared)?
            $(sqlite: $sqlite, postgres: $postgres)?
        };)*
        pub(super) const ALL: &[Sql] = &[$($name),*];
    };
}
use statements;

pub fn every_statement() -> Vec<Sql> {
    [
        asks::ALL,
        blobs::ALL,
        candidates::ALL,
        catalog::ALL,
        children::ALL,
        credentials::ALL,
        journal::ALL,
        listing::ALL,
        published::ALL,
        relays::ALL,
        runs::ALL,
        schedules::ALL,
        tasks::ALL,
        throttles::ALL,
    ]
    .concat()
}
