//! Lists, and the cursors that go through them.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::error::{Code, Error};

/// Which part of a list to give.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct Paging {
    /// The most items to give. A page of large items has fewer.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    pub(super) fn limit(&self) -> Result<usize, Error> {
        match self.limit.unwrap_or(100) {
            limit @ 1..=1000 => Ok(limit as usize),
            limit => Err(Error::new(Code::InvalidRequest, format!("`limit` is {limit}; give it 1 to 1000"))),
        }
    }

    pub(super) fn position(&self) -> Result<Option<u64>, Error> {
        self.cursor.as_deref().map(number_in_cursor).transpose()
    }

    /// For a list that is ordered by two numbers.
    pub(super) fn pair(&self) -> Result<(u64, u64), Error> {
        pair_in_cursor(self.cursor.as_deref())
    }
}

pub(super) fn pair_in_cursor(cursor: Option<&str>) -> Result<(u64, u64), Error> {
    let (first, second) = cursor.unwrap_or("0.0").split_once('.').unwrap_or_default();
    Ok((number_in_cursor(first)?, number_in_cursor(second)?))
}

fn number_in_cursor(text: &str) -> Result<u64, Error> {
    let number = text.parse::<i64>().ok().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| {
        Error::new(Code::InvalidRequest, "`cursor` is not one of this list's; use the last page's `next`")
    })
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct List<T> {
    pub items: Vec<T>,
    /// The cursor of the following page, if there is one.
    pub next: Option<String>,
}

impl<T> List<T> {
    /// `items` has one more than `limit` if another page follows.
    pub(super) fn by_name(mut items: Vec<T>, limit: usize, name: fn(&T) -> &String) -> Self {
        let next = (items.len() > limit).then(|| name(&items[limit - 1]).clone());
        items.truncate(limit);
        Self { items, next }
    }
}
