//! Every statement that a store runs. `P1`, `P2` and so on are a statement's parameters.

mod asks;
mod blobs;
mod candidates;
mod catalog;
mod children;
pub mod copying;
mod credentials;
mod history;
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
pub use self::history::*;
pub use self::journal::*;
pub use self::listing::*;
pub use self::published::*;
pub use self::relays::*;
pub use self::runs::*;
pub use self::schedules::*;
pub use self::tasks::*;
pub use self::throttles::*;
use crate::store::statement::{Form, Name, P2, Range};

/// Defines a constant with the name of each statement, and the function `forms`, which builds their forms.
macro_rules! statements {
    ($($name:ident = $form:expr;)*) => {
        $(pub const $name: Name = Name(stringify!($name), "");)*

        pub(super) fn forms() -> Vec<(Name, Form)> {
            vec![$(($name, $form.into())),*]
        }
    };
}
use statements;

/// Deletes the first `P2` rows and a few more, if there are more than that.
fn shrink(rows: Range, column: &'static str) -> Form {
    rows.clone().up_to([rows.skip(P2).first(column)]).delete()
}

pub fn every_statement() -> impl Iterator<Item = (Name, Form)> {
    let groups = [
        asks::forms,
        blobs::forms,
        candidates::forms,
        catalog::forms,
        children::forms,
        copying::forms,
        credentials::forms,
        history::forms,
        journal::forms,
        listing::forms,
        published::forms,
        relays::forms,
        runs::forms,
        schedules::forms,
        tasks::forms,
        throttles::forms,
    ];
    groups.into_iter().flat_map(|build| build())
}
